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

/** A request to make an uploaded snapshot the newest. */
export interface Publication extends Pick<SyncRequest, 'serverNames' | 'force' | 'trigger'> {
  snapshot: string;
  /** When the snapshot was uploaded. It never replaces a snapshot that was uploaded later. */
  at: number;
}

export const COBBLER_LOCKS = {
  /** Held while Cobbler runs a sync for us. The trigger's upload is handed to the workflow that holds this lock. */
  task: { kind: 'cobbler', name: 'task' },
  /** Held to change which snapshot is the newest, and to collect blobs. */
  tree: { kind: 'cobbler', name: 'tree' },
} as const;

const count = z.int().nonnegative();

export const publishedTree = z.object({
  format: z.literal(1),
  snapshot: sha256Hex,
  /** The snapshot before this one. Its blobs are kept for uploads and transfers that began before the change. */
  previous: sha256Hex.optional(),
  /** Older snapshots whose blobs have not been garbage-collected yet. */
  retired: z.array(sha256Hex),
  serverNames: z.array(z.string()),
  files: count,
  bytes: count,
  at: z.iso.datetime(),
  operation: z.string(),
});
export type PublishedTree = z.output<typeof publishedTree>;

export type TreeSummary = Pick<PublishedTree, 'snapshot' | 'files' | 'bytes'>;

/** What the store already has, so that an uploader can skip those blobs. */
export const storedTree = z.object({ snapshot: sha256Hex.optional(), blobs: z.array(sha256Hex) });

export const bootEnquiry = z.object({ has: sha256Hex.optional() });

/** The snapshot that the gateway tells a proxy to serve, and the limits on fetching it. */
export const bootTerms = z.object({
  snapshot: sha256Hex.optional(),
  serverNames: z.array(z.string()),
  /** The URL of the proxy's parent, then that of each server above it. */
  parents: z.array(z.url()).optional(),
  /** Set if a TLS terminator answers for the proxy, whatever HTTPS port the proxy has. */
  httpsPort: z.int().optional(),
  bandwidth: z.string().optional(),
  window: z.string().optional(),
  /** A workflow is distributing this snapshot a few proxies at a time, so the proxy should wait for its turn. */
  inTurns: z.boolean(),
});
export type BootTerms = z.output<typeof bootTerms>;

export interface BootSyncRequest {
  /** The workflow's id. Retries under the same id add up to one count of fetched files and bytes. */
  operation: string;
  now?: boolean;
}

export const bootOutcome = z.object({
  /** The snapshot that the proxy now serves. */
  snapshot: sha256Hex.optional(),
  /** What the proxy fetched. */
  files: count,
  bytes: count,
  /** When the proxy's maintenance window opens, if it has to wait for the window to finish fetching. */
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
