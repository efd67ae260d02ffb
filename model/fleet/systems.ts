/** The list of proxies, nodes and clusters, and which of them need an operator's attention. */
import { z } from 'zod';
import { healthOfCluster, type ClusterFacts } from '../health/clusters';
import type { Certified } from '../health/common-checks';
import { healthOfNode, type NodeFacts } from '../health/nodes';
import { healthOfProxy, type ProxyFacts } from '../health/proxies';
import {
  health,
  needsPerson,
  verdict,
  verdictOf,
  worstFirst,
  type Problem,
  type Verdict,
} from '../health/verdict';
import type { Labels } from '../values/labels';
import { idOf } from '../values/names';
import { wholeNumber } from '../values/quantities';
import { describeUnknown, type UnknownSite } from './restore';
import { matcherOf } from './search';

const kind = z.enum(['cluster', 'node', 'proxy'], 'must be cluster, node or proxy');

const system = z.object({
  kind,
  name: z.string(),
  state: z.string(),
  lastContact: z.string().optional(),
  version: z.string().optional(),
  certificateExpires: z.string().optional(),
  labels: z.record(z.string(), z.string()).optional(),
  cnames: z.array(z.string()).optional().describe("A proxy's further names"),
  nodes: z.array(z.string()).optional().describe("A proxy's node, or a cluster's nodes"),
  attention: z.string().optional().describe('Why it needs a person: the reasons of all problems that do'),
  ...verdict.shape,
});

export type System = z.output<typeof system>;

export const systemsQuery = z.strictObject({
  search: z
    .string()
    .max(300)
    .default('')
    .describe('Words that its names, state, health, version or labels must have, selectors, or a URL'),
  kind: kind.optional(),
  health: health.optional(),
  problem: z.string().max(100).optional().describe("A problem's code"),
  node: z.string().max(100).optional().describe('Only the proxies on this node, and its cluster'),
  offset: wholeNumber(0, 10_000_000).default(0),
  limit: wholeNumber(1, 1000).default(100),
});

const NAMES_IN_A_GROUP = 3;

/** The systems of one kind that have the same problem, and need a person for it. */
const problemGroup = z.object({
  kind,
  code: z.string(),
  health,
  count: z.int(),
  reason: z.string().describe('That of the system that has had it longest'),
  since: z.string().optional(),
  names: z.array(z.string()).describe('The few that have had it longest'),
});

export type ProblemGroup = z.output<typeof problemGroup>;

/** All but `systems` is about everything that matches, and not only about this page. */
export const systemsPage = z.object({
  total: z.int(),
  needingAttention: z.int(),
  counts: z.record(health, z.int()),
  problems: z.array(problemGroup).describe('The worst first'),
  systems: z.array(system),
});
export type SystemsPage = z.output<typeof systemsPage>;

/** These run for every site in every list, so they copy no object of facts. */
export function systemOfNode(facts: NodeFacts, now: number): System {
  const { name, state, lastContact, version, image, labels } = facts.view;
  return rowOf(healthOfNode(facts, now), {
    kind: 'node',
    name,
    state,
    lastContact,
    labels,
    version: versionOf(image) ?? version,
    certificateExpires: expiryOf(facts),
  });
}

export function systemOfProxy(facts: ProxyFacts, now: number): System {
  const { view, status } = facts;
  const judged = healthOfProxy(facts, now);
  const stated = judged.problems.find(
    ({ code }) => code === 'revoked' || (code === 'offline' && view.state === 'ready'),
  );
  return rowOf(judged, {
    kind: 'proxy',
    name: view.fqdn,
    state: stated?.code ?? view.state,
    lastContact: status?.lastContact,
    labels: view.labels,
    cnames: view.cnames,
    nodes: view.node === undefined ? undefined : [view.node],
    version: versionOf(view.image) ?? status?.version,
    certificateExpires: expiryOf(facts),
  });
}

export function systemOfCluster(facts: ClusterFacts, now: number): System {
  const { name, state, members } = facts.view;
  const judged = healthOfCluster(facts, now);
  return rowOf(judged, {
    kind: 'cluster',
    name,
    state,
    lastContact: judged.healthSeenAt,
    nodes: members.map((each) => each.name),
    certificateExpires: expiryOf(facts),
  });
}

/**
 * Adds the unknown sites to the list. If the name is listed already, as it is for a proxy that moved since the backup,
 * that row gets the warning and no second row is added.
 */
export function withUnknown(systems: System[], unknown: UnknownSite[]): System[] {
  if (unknown.length === 0) return systems;
  const left = new Map(unknown.map((site) => [idOf(site), site]));
  const known = systems.map((each) => {
    const site = left.get(idOf(each));
    left.delete(idOf(each));
    if (!site) return each;
    const problems = [problemOf(site), ...each.problems].sort(worstFirst);
    return rowOf(verdictOf(problems, each.healthSeenAt), { ...each });
  });
  const rows = [...left.values()].map((site) => {
    const { kind, name, lastContact } = site;
    return rowOf(verdictOf([problemOf(site)], lastContact), { kind, name, state: 'unknown', lastContact });
  });
  return [...known, ...rows];
}

export function unreadableSystem(of: System['kind'], name: string, key: string): System {
  const damage: Problem = {
    code: 'damaged-record',
    health: 'unknown',
    reason: 'Its record is damaged. Restore it from a backup, or remove it.',
    command: `beachhead server restore FILE --only ${key}`,
  };
  return rowOf(verdictOf([damage]), { kind: of, name, state: 'unreadable' });
}

/** Filters and pages the list. Systems that need attention come first, the worst at the top, and otherwise the order is kept. */
export function pageOf(all: System[], query: z.output<typeof systemsQuery>): SystemsPage {
  const found = matching(all, query.search).filter(
    (each) =>
      (query.kind ?? each.kind) === each.kind &&
      (query.health ?? each.health) === each.health &&
      (query.problem === undefined || each.problems.some(({ code }) => code === query.problem)) &&
      (query.node === undefined || each.nodes?.includes(query.node)),
  );
  const counts = { down: 0, unknown: 0, degraded: 0, ok: 0 };
  for (const each of found) counts[each.health] += 1;
  const needy = found.filter(({ attention }) => attention !== undefined).sort(worstFirst);
  const ordered = [...needy, ...found.filter(({ attention }) => attention === undefined)];
  return {
    total: found.length,
    needingAttention: needy.length,
    counts,
    problems: groupsOf(needy),
    systems: ordered.slice(query.offset, query.offset + query.limit),
  };
}

/** As in `status --selector`, a proxy has its node's labels too, and a cluster has those of each of its nodes. */
function matching(all: System[], search: string): System[] {
  if (search.trim() === '') return all;
  const matches = matcherOf(search);
  const ofNodes = new Map(all.filter((each) => each.kind === 'node').map((each) => [each.name, each.labels]));
  const labelsOf = ({ labels = {}, nodes = [] }: System): Labels[] =>
    nodes.length === 0 ? [labels] : nodes.map((node) => ({ ...ofNodes.get(node), ...labels }));
  return all.filter((each) =>
    matches({
      names: [each.name, ...(each.cnames ?? [])],
      words: [each.state, each.health, each.version ?? ''],
      labels: labelsOf(each),
    }),
  );
}

function groupsOf(systems: System[]): ProblemGroup[] {
  const began = ({ since }: { since?: string }): number => (since ? Date.parse(since) : Number.MAX_VALUE);
  const oldestFirst = systems
    .flatMap((of) => of.problems.filter(needsPerson).map((problem) => ({ of, problem, at: began(problem) })))
    .sort((a, b) => a.at - b.at);
  const groups = new Map<string, ProblemGroup>();
  for (const { of, problem } of oldestFirst) {
    const { code, reason, since } = problem;
    const key = `${of.kind}/${code}/${problem.health}`;
    const group = groups.get(key) ?? {
      kind: of.kind,
      code,
      health: problem.health,
      reason,
      since,
      count: 0,
      names: [],
    };
    groups.set(key, group);
    if (group.count++ < NAMES_IN_A_GROUP) group.names.push(of.name);
  }
  return [...groups.values()].sort(worstFirst);
}

function rowOf(judged: Verdict, columns: Omit<System, keyof Verdict>): System {
  const reasons = judged.problems.filter(needsPerson).map(({ reason }) => reason);
  return Object.assign(columns, judged, { attention: reasons.join(' ') || undefined });
}

function problemOf(site: UnknownSite): Problem {
  return { code: 'not-on-record', health: 'unknown', reason: describeUnknown(site), command: site.command };
}

function expiryOf({ certificate }: Certified): string | undefined {
  return certificate && new Date(certificate.notAfter).toISOString();
}

/** An image's tag, which distinguishes builds that have the same version number. */
function versionOf(image: string | undefined): string | undefined {
  return /:([^:/@]+)(?:@.*)?$/.exec(image?.replace(/@.*/, '') ?? '')?.[1];
}
