/** The changes that would make the fleet match a fleet file, and the results of applying them. */
import { z } from 'zod';
import { randomId } from '../../certificates/identity';
import { MAX_BYTES } from '../../limits';
import { HIDDEN_SETTINGS } from '../../proxies/setting-schemas';
import { secretLifetime, wholeNumber } from '../../values/quantities';

const kind = z.enum(['cluster', 'node', 'proxy']);

const changeView = z.object({
  kind,
  name: z.string(),
  action: z.enum(['add', 'change', 'remove']),
  fields: z.array(z.object({ field: z.string(), from: z.string().optional(), to: z.string().optional() })),
});

export const change = changeView.extend({
  /** A change starts only when every change of an earlier stage has ended or is waiting for a site. */
  stage: z.int(),
  /** A node's settings need no workflow. */
  settings: z.record(z.string(), z.unknown()).optional(),
  workflow: z.object({ type: z.string(), input: z.record(z.string(), z.unknown()) }).optional(),
});

export type Change = z.output<typeof change>;

/**
 * Things are created before whatever refers to them, and removed after it. A proxy's stage is raised by the number of
 * its ancestors in the file, so that parents come first.
 */
export const STAGES = {
  clusters: 0,
  nodes: 1,
  proxies: 2,
  prunedProxies: 100,
  prunedClusters: 101,
  prunedNodes: 102,
};

export const planView = z.object({
  changes: z.array(changeView),
  unchanged: z.int(),
  unlisted: z.array(z.object({ kind, name: z.string() })).describe('What "prune" would remove'),
  unjoined: z.array(z.string()).describe("The file's nodes that no host has joined as"),
  warnings: z.array(z.string()).default([]).describe('What is left as it is, because its record is damaged'),
});

export type PlanView = z.output<typeof planView>;

/** Twice the file's limit, because JSON escapes each line end and quote as two bytes. */
export const MAX_FLEET_FILE_BODY = 2 * MAX_BYTES.fleetFile;

export const planRequest = z.strictObject({
  file: z.string().describe("The file's text, in YAML or CSV"),
  prune: z.boolean().default(false).describe('Remove what the file does not list, of the kinds that it has'),
});

const concurrency = wholeNumber(1, 100).default(10).describe('How many entries to work on at once');

export const applyForm = planRequest.extend({
  concurrency,
  ttl: secretLifetime.default('7d').describe("How long a new node's line lasts"),
});

export const entryResult = changeView.omit({ fields: true }).extend({
  /** A `waiting` entry continues by itself when its site is online. */
  state: z.enum(['done', 'waiting', 'failed']),
  reason: z.string().optional(),
  operation: z.string().optional(),
});

export type EntryResult = z.output<typeof entryResult>;

/**
 * `plan` is the id of a plan in the store, because a plan may be too large for a workflow's input. A long apply
 * continues as a new run, and `results` carries its results so far.
 */
export const applyRequest = z.strictObject({
  plan: randomId,
  concurrency,
  results: z.array(entryResult).default([]),
});

/** Values that are too long to show, or that name a secret. */
const UNSHOWN = [...HIDDEN_SETTINGS, 'configuration'];

/** The fields whose values differ between `before` and `wanted`. */
export function differences(
  before: object | undefined,
  wanted: object,
  fields = Object.keys(wanted),
): Change['fields'] {
  return fields.flatMap((field) => {
    const [from, to] = [before, wanted].map((each) =>
      shown((each as Record<string, unknown> | undefined)?.[field]),
    );
    if (from === to) return [];
    return UNSHOWN.includes(field) ? { field } : { field, from, to };
  });
}

function shown(value: unknown): string | undefined {
  if (typeof value !== 'object' || value === null)
    return (value as string | number | boolean | null | undefined)?.toString();
  const inner = (each: unknown): string =>
    typeof each === 'object' ? JSON.stringify(each) : (shown(each) ?? '');
  const parts = Array.isArray(value)
    ? value.map(inner)
    : Object.entries(value)
        .map(([key, each]) => `${key}=${inner(each)}`)
        .sort();
  return parts.join(', ') || undefined;
}
