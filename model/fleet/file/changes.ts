/** The difference between a fleet file and the fleet, and what came of making it so. */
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
  /** No change starts until all of the stages before it have ended, or wait for a site. */
  stage: z.int(),
  /** A node's settings need no workflow. */
  settings: z.record(z.string(), z.unknown()).optional(),
  workflow: z.object({ type: z.string(), input: z.record(z.string(), z.unknown()) }).optional(),
});

export type Change = z.output<typeof change>;

/** Things come into being before what names them, and go after it. A proxy under a new one comes later still. */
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
});

export type PlanView = z.output<typeof planView>;

/** JSON spends two bytes on each line end and quote. */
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
  /** One that is `waiting` goes on by itself when its site is there. */
  state: z.enum(['done', 'waiting', 'failed']),
  reason: z.string().optional(),
  operation: z.string().optional(),
});

export type EntryResult = z.output<typeof entryResult>;

/** A plan may be larger than a workflow's input can be, so it is in the store. A long run hands its results on. */
export const applyRequest = z.strictObject({
  plan: randomId,
  concurrency,
  results: z.array(entryResult).default([]),
});

/** Values that are too long to show, or that name a secret. */
const UNSHOWN = [...HIDDEN_SETTINGS, 'configuration'];

/** The fields of `wanted` that `before` has otherwise. */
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
