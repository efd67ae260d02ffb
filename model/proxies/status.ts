/** What a proxy reports about itself, and how the server adds that up across containers and hosts. */
import { z } from 'zod';
import { randomId, sha256Hex } from '../certificates/identity';
import { MAX_CLIENTS } from '../limits';
import { MINUTE } from '../values/quantities';

export const PROXY_CHECK_IN_INTERVAL = 5 * MINUTE;

const count = z.int().nonnegative();
export const MAX_SENTENCE_LENGTH = 1000;
const sentence = z.string().max(MAX_SENTENCE_LENGTH);

/** Only requests that the cache could answer are counted. */
export const counters = z.object({ hits: count, misses: count, servedBytes: count, fetchedBytes: count });
export type Counters = z.output<typeof counters>;

export const NO_COUNTS: Counters = { hits: 0, misses: 0, servedBytes: 0, fetchedBytes: 0 };

/** A parent that is reachable and has a problem answers, but not with files. */
const parentState = z.object({ reachable: z.boolean(), problem: sentence.optional() });
export type ParentState = z.output<typeof parentState>;

/** A proxy's links upwards. It answers its node with these at its health path, so they are known even if it cannot report. */
export const proxyLinks = z.object({
  parent: parentState,
  /** Set only if a Salt master has answered at this parent before, and does not now. */
  saltProblem: sentence.optional(),
});

export type ProxyLinks = z.output<typeof proxyLinks>;

export const client = z.object({
  address: z.string().max(50),
  lastContact: z.iso.datetime(),
  /** Whether it has been seen connected as a Salt minion. */
  salt: z.boolean(),
});

export type Client = z.output<typeof client>;

const cacheReport = z.object({
  /** Identifies one series of usage counters. A new cache volume starts a new series, from zero. */
  ledger: randomId,
  counters,
  cache: z.object({ usedBytes: count, files: count }),
  parent: parentState,
  /** The clients that were seen since the last report. */
  clients: z.array(client).max(MAX_CLIENTS),
});

export type CacheReport = z.output<typeof cacheReport>;

const servedTree = z.object({ snapshot: sha256Hex, files: count, since: z.iso.datetime() });
export type ServedTree = z.output<typeof servedTree>;

/** The problems that count against a proxy's health, by what they concern. */
const faults = z.partialRecord(
  z.enum(['uyuni', 'disk', 'tls', 'salt', 'ssh', 'bootFiles', 'registry', 'other']),
  sentence,
);
export type Faults = z.output<typeof faults>;

/** Every note of the Salt broker starts with this. */
export const SALT_NOTE = 'Salt: ';

export const proxyReport = cacheReport.extend({
  bootFiles: servedTree.optional(),
  version: z.string().max(50),
  /** For people: the faults, and notes that are no fault, such as that the parent has no Salt master. */
  problems: z.array(sentence).max(10),
  faults: faults.optional(),
});

export type ProxyReport = z.output<typeof proxyReport>;

const DAYS_KEPT = 30;

const day = counters.extend({ day: z.iso.date() });
export type Day = z.output<typeof day>;

/** Stored apart from the proxy's record, because check-ins write it without taking the proxy's lock. */
export const statusRecord = proxyReport.omit({ ledger: true, counters: true }).extend({
  format: z.literal(1),
  at: z.iso.datetime(),
  totals: counters,
  /** By the UTC day on which the counts were reported. */
  days: z.array(day).default([]),
  /** The last values of each recent series of usage counters, so that a report adds only its increase. */
  ledgers: z.array(z.object({ id: randomId, counters })),
});

export type StatusRecord = z.output<typeof statusRecord>;

/** Adds a report to the record. Adding the same report twice changes no total. */
export function withReport(before: StatusRecord | undefined, report: ProxyReport, now: number): StatusRecord {
  const { ledger: id, counters: told, clients, ...rest } = report;
  const ledgers = before?.ledgers ?? [];
  const known = ledgers.find((each) => each.id === id)?.counters ?? NO_COUNTS;
  // Counters can go down, because a container that crashes loses its last few seconds of counts.
  const highest = mapCounters((name) => Math.max(known[name], told[name]));
  const grown = (counts = NO_COUNTS): Counters =>
    mapCounters((name) => Math.min(counts[name] + highest[name] - known[name], Number.MAX_SAFE_INTEGER));
  const at = new Date(now).toISOString();
  const today = at.slice(0, 10);
  const days = before?.days ?? [];
  return {
    format: 1,
    at,
    ...rest,
    totals: grown(before?.totals),
    days: [
      ...days.filter((each) => each.day !== today),
      { ...grown(days.find((each) => each.day === today)), day: today },
    ].slice(-DAYS_KEPT),
    ledgers: [{ id, counters: highest }, ...ledgers.filter((each) => each.id !== id)].slice(0, 10),
    clients: mergeClients([...(before?.clients ?? []), ...clients]),
  };
}

export const statusView = z.object({
  lastContact: z.string(),
  version: z.string(),
  parent: parentState,
  problems: z.array(z.string()),
  hits: count,
  misses: count,
  /** From 0 to 1. Absent before the first request. */
  hitRate: z.number().optional(),
  /** The bytes served to clients, minus the bytes fetched from the parent for them. */
  savedBytes: count,
  cacheBytes: count,
  cacheFiles: count,
  clients: count,
  bootFiles: servedTree.optional(),
});

export type StatusView = z.output<typeof statusView>;

/** A proxy's last report, in full. */
export const reportView = z.object({
  status: statusView.optional(),
  clients: z.array(client),
  days: z.array(day),
  newestSnapshot: sha256Hex.optional().describe('The boot files that it should have'),
});

export type ReportView = z.output<typeof reportView>;

export function viewOfStatus({
  at,
  version,
  parent,
  problems,
  totals,
  cache,
  clients,
  bootFiles,
}: StatusRecord): StatusView {
  const { hits, misses, servedBytes, fetchedBytes } = totals;
  return {
    lastContact: at,
    version,
    parent,
    problems,
    hits,
    misses,
    bootFiles,
    hitRate: hits + misses > 0 ? hits / (hits + misses) : undefined,
    savedBytes: Math.max(0, servedBytes - fetchedBytes),
    cacheBytes: cache.usedBytes,
    cacheFiles: cache.files,
    clients: clients.length,
  };
}

/** A container that reports no `faults` cannot tell a Salt master that is away from a parent that never had one. */
export function faultsOf({ faults: reported, problems }: StatusRecord): Faults {
  return reported ?? { other: problems.filter((each) => !each.startsWith(SALT_NOTE)).join(' ') || undefined };
}

/** The most recent come first. */
function mergeClients(observations: Client[]): Client[] {
  const clients = new Map<string, Client>();
  for (const seen of observations.toSorted((a, b) => Date.parse(b.lastContact) - Date.parse(a.lastContact))) {
    const later = clients.get(seen.address) ?? seen;
    clients.set(seen.address, { ...later, salt: later.salt || seen.salt });
  }
  return [...clients.values()].slice(0, MAX_CLIENTS);
}

function mapCounters(value: (name: keyof Counters) => number): Counters {
  return Object.fromEntries(counters.keyof().options.map((name) => [name, value(name)])) as Counters;
}
