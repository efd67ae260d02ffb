/** The list of proxies, nodes and clusters, and which of them need an operator's attention. */
import { z } from 'zod';
import { healthOfCluster, type ClusterFacts } from '../health/clusters';
import type { Certified } from '../health/common-checks';
import { healthOfNode, type NodeFacts } from '../health/nodes';
import { healthOfProxy, type ProxyFacts } from '../health/proxies';
import { needsPerson, verdict, verdictOf, worstFirst, type Problem, type Verdict } from '../health/verdict';
import { idOf } from '../values/names';
import { wholeNumber } from '../values/quantities';
import { describeUnknown, type UnknownSite } from './restore';

const kind = z.enum(['cluster', 'node', 'proxy'], 'must be cluster, node or proxy');

const system = z.object({
  kind,
  name: z.string(),
  state: z.string(),
  lastContact: z.string().optional(),
  version: z.string().optional(),
  certificateExpires: z.string().optional(),
  labels: z.record(z.string(), z.string()).optional(),
  attention: z.string().optional().describe('Why it needs a person: the reasons of all problems that do'),
  ...verdict.shape,
});

export type System = z.output<typeof system>;

export const systemsQuery = z.strictObject({
  search: z
    .string()
    .max(300)
    .default('')
    .describe('Words that its name, state, health, version or labels must have'),
  kind: kind.optional(),
  offset: wholeNumber(0, 10_000_000).default(0),
  limit: wholeNumber(1, 1000).default(100),
});

export const systemsPage = z.object({ total: z.int(), needingAttention: z.int(), systems: z.array(system) });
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
    version: versionOf(view.image) ?? status?.version,
    certificateExpires: expiryOf(facts),
  });
}

export function systemOfCluster(facts: ClusterFacts, now: number): System {
  const { name, state } = facts.view;
  const judged = healthOfCluster(facts, now);
  const lastContact = judged.healthSeenAt;
  return rowOf(judged, { kind: 'cluster', name, state, lastContact, certificateExpires: expiryOf(facts) });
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
  const words = query.search.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = ({ name, state, health, version = '', labels = {} }: System): boolean => {
    const text = [
      name,
      state,
      health,
      version,
      ...Object.entries(labels).map((label) => label.join('=')),
    ].join(' ');
    return words.every((word) => text.includes(word));
  };
  const found = all.filter(
    (each) => (query.kind ?? each.kind) === each.kind && (words.length === 0 || matches(each)),
  );
  const needy = found.filter(({ attention }) => attention !== undefined).sort(worstFirst);
  const ordered = [...needy, ...found.filter(({ attention }) => attention === undefined)];
  return {
    total: found.length,
    needingAttention: needy.length,
    systems: ordered.slice(query.offset, query.offset + query.limit),
  };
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
