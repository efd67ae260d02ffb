/** The list of proxies, nodes and clusters, and which of them need an operator's attention. */
import { z } from 'zod';
import type { Policy } from '../certificates/lifetimes';
import type { ClusterView } from '../clusters/views';
import { PROXY_CHECK_IN_INTERVAL, type StatusView } from '../proxies/status';
import { idOf } from '../values/names';
import { wholeNumber } from '../values/quantities';
import { formatTime } from '../values/text';
import type { NodeView, ProxyView } from '../views';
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
  attention: z.string().optional().describe('Why it needs a person'),
});

export type System = z.output<typeof system>;

export const systemsQuery = z.strictObject({
  search: z.string().max(300).default('').describe('Words that its name, state, version or labels must have'),
  kind: kind.optional(),
  offset: wholeNumber(0, 10_000_000).default(0),
  limit: wholeNumber(1, 1000).default(100),
});

export const systemsPage = z.object({ total: z.int(), needingAttention: z.int(), systems: z.array(system) });
export type SystemsPage = z.output<typeof systemsPage>;

export interface Validity {
  notBefore: number;
  notAfter: number;
}

interface Certified {
  certificate?: Validity;
  renewalFailed: boolean;
}

export interface NodeFacts extends Certified {
  view: NodeView;
  clockOffset?: number;
  engineHangs?: boolean;
  /** The proxies that it should run and does not have. */
  missing?: string[];
}

export interface ProxyFacts extends Certified {
  view: ProxyView;
  status?: StatusView;
  revoked: boolean;
}

export interface ClusterFacts extends Certified {
  view: ClusterView;
  lastContact?: string;
}

export function systemOfNode({ view, ...facts }: NodeFacts, now: number): System {
  const { name, state, lastContact, version, image, labels, failure } = view;
  const trouble = {
    ready: facts.engineHangs ? 'Its engine hangs.' : undefined,
    offline: 'It has stopped checking in.',
    failed: failure ?? 'Its join failed.',
  } as Partial<Record<string, string>>;
  return {
    kind: 'node',
    name,
    state,
    lastContact,
    version: versionOf(image) ?? version,
    labels,
    certificateExpires: expiryOf(facts),
    attention: state === 'revoked' ? undefined : (trouble[state] ?? certificateTrouble(facts, now)),
  };
}

export function systemOfProxy(
  { view, status, ...facts }: ProxyFacts,
  { warnBefore }: Pick<Policy, 'warnBefore'>,
  now: number,
): System {
  const silent = status !== undefined && now - Date.parse(status.lastContact) > 3 * PROXY_CHECK_IN_INTERVAL;
  const state = facts.revoked ? 'revoked' : view.state === 'ready' && silent ? 'offline' : view.state;
  const troubles = [
    state === 'offline' && 'It has stopped checking in.',
    state === 'pending' && 'Its node does not run it yet.',
    certificateTrouble(facts, now, view.tls === 'own' ? warnBefore : undefined),
    status?.parent.reachable === false && `It cannot reach its parent. ${status.parent.problem ?? ''}`.trim(),
    status?.problems[0],
  ];
  return {
    kind: 'proxy',
    name: view.fqdn,
    state,
    lastContact: status?.lastContact,
    labels: view.labels,
    version: versionOf(view.image) ?? status?.version,
    certificateExpires: expiryOf(facts),
    attention: facts.revoked ? undefined : troubles.find((each) => typeof each === 'string'),
  };
}

export function systemOfCluster({ view, lastContact, ...facts }: ClusterFacts, now: number): System {
  const { name, state, members } = view;
  const absent = members.filter((each) => each.state !== 'member' && each.state !== 'joining');
  const trouble: Partial<Record<typeof state, string>> = {
    'no-quorum': 'It has lost quorum.',
    unreachable: 'No manager checks in.',
    recovering: 'It is being recovered.',
    degraded: absent.map((each) => `${each.name} is ${each.state}.`).join(' ') || undefined,
  };
  return {
    kind: 'cluster',
    name,
    state,
    lastContact,
    certificateExpires: expiryOf(facts),
    attention: trouble[state] ?? certificateTrouble(facts, now),
  };
}

/**
 * Adds the unknown sites to the list. If the name is listed already, as it is for a proxy that moved since the backup,
 * that row gets the warning and no second row is added.
 */
export function withUnknown(systems: System[], unknown: UnknownSite[]): System[] {
  const left = new Map(unknown.map((site) => [idOf(site), site]));
  const known = systems.map((each) => {
    const site = left.get(idOf(each));
    left.delete(idOf(each));
    return site ? { ...each, attention: describeUnknown(site) } : each;
  });
  const rows = [...left.values()].map((site) => ({
    kind: site.kind,
    name: site.name,
    state: 'unknown',
    lastContact: site.lastContact,
    attention: describeUnknown(site),
  }));
  return [...known, ...rows];
}

export function unreadableSystem(of: System['kind'], name: string): System {
  return {
    kind: of,
    name,
    state: 'unreadable',
    attention: 'Its record is damaged. Restore it from a backup.',
  };
}

/** Filters and pages the list. Systems that need attention come first, and otherwise the order is kept. */
export function pageOf(all: System[], query: z.output<typeof systemsQuery>): SystemsPage {
  const words = query.search.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = ({ name, state, version = '', labels = {} }: System): boolean => {
    const text = [name, state, version, ...Object.entries(labels).map((label) => label.join('='))].join(' ');
    return words.every((word) => text.includes(word));
  };
  const found = all.filter((each) => (query.kind ?? each.kind) === each.kind && matches(each));
  const needy = found.filter(({ attention }) => attention !== undefined);
  const ordered = [...needy, ...found.filter(({ attention }) => attention === undefined)];
  return {
    total: found.length,
    needingAttention: needy.length,
    systems: ordered.slice(query.offset, query.offset + query.limit),
  };
}

/** Beachhead renews a certificate when a third of its lifetime is left, so one with only a sixth left is overdue. */
function certificateTrouble(
  { certificate, renewalFailed }: Certified,
  now: number,
  warnBefore?: number,
): string | undefined {
  const { notBefore = 0, notAfter = Infinity } = certificate ?? {};
  if (now > notAfter) return 'Its certificate has expired.';
  if (renewalFailed) return 'The renewal of its certificate failed.';
  const near = certificate && notAfter - now < (warnBefore ?? (notAfter - notBefore) / 6);
  return near ? `Its certificate expires on ${formatTime(notAfter)}.` : undefined;
}

function expiryOf({ certificate }: Certified): string | undefined {
  return certificate && new Date(certificate.notAfter).toISOString();
}

/** An image's tag, which distinguishes builds that have the same version number. */
function versionOf(image: string | undefined): string | undefined {
  return /:([^:/@]+)(?:@.*)?$/.exec(image?.replace(/@.*/, '') ?? '')?.[1];
}
