/** What `cobblerSync` takes and gives, and what the server and a proxy say about boot files. */

import { z } from 'zod';
import { sha256Hex } from '../certificates/identity';
import { BeachheadError } from '../errors';
import { MAX_SERVER_NAMES, MAX_TARGETS } from '../limits';
import { caBundle } from '../proxies/settings';
import { hostName, webAddress } from '../values/addresses';
import { fqdn, secretName, type Fqdn } from '../values/names';
import { SECOND, waitingTime, wholeNumber } from '../values/quantities';
import { formatTime } from '../values/text';

export const cobblerLogin = {
  url: webAddress.optional().describe("Cobbler's API. With it, Cobbler's own sync is run first"),
  user: z.string().trim().min(1, 'must not be empty').max(200).default('cobbler'),
  passwordSecret: secretName.default('cobbler').describe("The stored secret with that user's password"),
};

export const syncRequest = z
  .strictObject({
    snapshot: sha256Hex.optional().describe('An uploaded manifest, to publish'),
    ...cobblerLogin,
    ca: caBundle.optional().describe("Cobbler's private CA, as PEM text"),
    serverNames: z
      .array(hostName)
      .max(MAX_SERVER_NAMES)
      .optional()
      .describe(
        "Further names and addresses to replace with each proxy's. They are kept until others are given",
      ),
    force: z.boolean().default(false).describe('Publish a tree that looks half-built'),
    trigger: z.boolean().default(false).describe("The snapshot comes from Cobbler's trigger"),
    fqdns: z
      .array(fqdn)
      .min(1, 'must name a proxy')
      .max(MAX_TARGETS)
      .optional()
      .describe('Those to bring it to first'),
    concurrency: wholeNumber(1, 200).default(20).describe('How many proxies fetch at once'),
    now: z.boolean().default(false).describe("Do not wait for sites' windows"),
    within: waitingTime
      .default('1h')
      .describe('When to stop waiting, and report the proxies that are behind'),
  })
  .refine(({ snapshot, url }) => snapshot === undefined || url === undefined, {
    path: ['url'],
    error: "has no use with a tree; give one of the two, since Cobbler's trigger uploads the tree",
  });
export type SyncRequest = z.output<typeof syncRequest>;

export type CobblerServer = Pick<SyncRequest, 'user' | 'passwordSecret' | 'ca'> & { url: string };

/** A snapshot on its way to being the newest. */
export interface Publication extends Pick<SyncRequest, 'serverNames' | 'force' | 'trigger'> {
  snapshot: string;
  /** When it arrived. A later one is never replaced by it. */
  at: number;
}

export const COBBLER_LOCKS = {
  /** Held while Cobbler runs a sync for us. Its holder is who the trigger's upload is for. */
  task: { kind: 'cobbler', name: 'task' },
  /** Held to change which snapshot is the newest, and to collect blobs. */
  tree: { kind: 'cobbler', name: 'tree' },
} as const;

const count = z.int().nonnegative();

export const publishedTree = z.object({
  format: z.literal(1),
  snapshot: sha256Hex,
  /** Its blobs are kept, for uploads and transfers that began before it was replaced. */
  previous: sha256Hex.optional(),
  /** Those whose blobs are yet to be collected. */
  retired: z.array(sha256Hex),
  serverNames: z.array(z.string()),
  files: count,
  bytes: count,
  at: z.iso.datetime(),
  operation: z.string(),
});
export type PublishedTree = z.output<typeof publishedTree>;

export type TreeSummary = Pick<PublishedTree, 'snapshot' | 'files' | 'bytes'>;

/** What an uploader needs to know. */
export const storedTree = z.object({ snapshot: sha256Hex.optional(), blobs: z.array(sha256Hex) });

export const bootEnquiry = z.object({ has: sha256Hex.optional() });

/** What the gateway tells a proxy to have. */
export const bootTerms = z.object({
  snapshot: sha256Hex.optional(),
  serverNames: z.array(z.string()),
  bandwidth: z.string().optional(),
  window: z.string().optional(),
  /** A workflow is handing this snapshot out, a few proxies at a time. */
  inTurns: z.boolean(),
});
export type BootTerms = z.output<typeof bootTerms>;

export interface BootOrder {
  /** Tries of one step add up to one count of what has moved. */
  operation: string;
  now?: boolean;
}

export const bootOutcome = z.object({
  /** The one that it serves. */
  snapshot: sha256Hex.optional(),
  /** What it fetched. */
  files: count,
  bytes: count,
  /** When its window opens, if it is behind. */
  resumesAt: z.int().min(0).max(1e13).optional(),
});
export type BootOutcome = z.output<typeof bootOutcome>;

export const proxySync = bootOutcome
  .omit({ resumesAt: true })
  .partial()
  .extend({
    fqdn: z.string(),
    state: z.enum(['current', 'waiting', 'offline', 'failed']),
    seconds: z.number().optional(),
    reason: z.string().optional(),
  });
export type ProxySync = z.output<typeof proxySync>;

export function outcomeFor(
  fqdn: Fqdn,
  { resumesAt, ...moved }: BootOutcome,
  milliseconds: number,
): ProxySync {
  const done = { fqdn, ...moved, seconds: milliseconds / SECOND };
  if (resumesAt === undefined) return { ...done, state: 'current' };
  return { ...done, state: 'waiting', reason: `Its window opens at ${formatTime(resumesAt)}.` };
}

export function nothingPublished(): BeachheadError {
  return new BeachheadError(
    'NotFound',
    'No boot files have been uploaded yet. Run "beachhead cobbler sync --tree DIR" on Cobbler\'s machine.',
  );
}

export function describeSync({ url, snapshot }: SyncRequest): string {
  if (url !== undefined) return `Sync Cobbler at ${new URL(url).host.slice(0, 100)}`;
  return snapshot === undefined
    ? 'Distribute the boot files again'
    : `Publish the boot files ${snapshot.slice(0, 12)}`;
}
