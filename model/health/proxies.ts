import { CHECK_IN_INTERVAL, type WatchedProxy } from '../nodes/contact';
import type { ProxyCondition } from '../nodes/observations';
import { syncsBootFiles } from '../proxies/record';
import { PROXY_CHECK_IN_INTERVAL, type Faults, type ProxyLinks, type StatusView } from '../proxies/status';
import { DAY, HOUR, MINUTE } from '../values/quantities';
import type { ProxyView } from '../views';
import {
  certificateCheck,
  FALLBACK_CHECK,
  WATCHER_CHECKS,
  type Certified,
  type Linked,
} from './common-checks';
import { isOtherImage } from './nodes';
import { judge, verdictOf, type Checks, type Verdict, type Watched } from './verdict';

export interface ProxyFacts extends Certified, Linked, Watched {
  view: ProxyView;
  revoked: boolean;
  /** Its own last report. A site's last contact is later than `reportedAt` if it has said since that nothing changed. */
  status?: StatusView & { faults: Faults; reportedAt: string };
  /** What its node said at its last check-in. An old worker gives no `seen`. */
  host?: { at: string; reportedAt: string; seen?: WatchedProxy; hasWindow: boolean };
  currentImage?: string;
  newestBootFiles?: { snapshot: string; at: string };
  /** How long before its expiry a certificate that the operator supplied is overdue. */
  warnBefore: number;
}

/** A container that has just started has this long to send its first report. */
const FIRST_REPORT_WITHIN = MINUTE;

const CHECKS: Checks<ProxyFacts> = {
  'container-missing': inCondition('missing', 'Its container is gone.'),
  'container-stopped': inCondition('stopped', 'Its container has stopped.'),
  'crash-loop': inCondition('crash-loop', 'Its container keeps crashing.'),
  'not-serving': inCondition('not-serving', 'Its container does not answer.'),

  'not-deployed': ({ view: { state, fqdn }, host }) =>
    state === 'pending' &&
    host?.seen?.condition !== 'missing' && {
      health: host?.seen?.condition === 'serving' ? 'degraded' : 'down',
      reason: 'Its node does not run it yet.',
      command: `beachhead proxy set ${fqdn}`,
    },

  offline(facts, now) {
    const { fqdn, node } = facts.view;
    if (!isOffline(facts, now)) return undefined;
    return {
      health: 'unknown',
      reason: `${isNodeOnline(facts, now) || !facts.host ? 'It has' : 'It and its node have'} stopped checking in. It may still serve.`,
      since: seenAt(facts),
      command: node === undefined ? `beachhead proxy show ${fqdn}` : `beachhead node status ${node}`,
    };
  },

  starting: (facts) =>
    observationOf(facts)?.condition === 'starting' && { health: 'unknown', reason: 'It is starting.' },

  'never-reported'(facts, now) {
    const { fqdn, node, state } = facts.view;
    if (facts.status || state !== 'ready') return undefined;
    if (node === undefined) {
      const reason = 'It has never reported. Run its tarball, or read the log of the container that does.';
      return { health: 'unknown', reason, command: `beachhead proxy config ${fqdn} -o ${fqdn}.tar.gz` };
    }
    const seen = facts.host?.seen;
    if (seen && (seen.condition !== 'serving' || now - Date.parse(seen.since) < FIRST_REPORT_WITHIN))
      return undefined;
    const reason = 'It has never reported. Its way to the server, such as its HTTP proxy, may be wrong.';
    return { health: seen ? 'degraded' : 'unknown', reason, command: logsOf(facts) };
  },

  ...certificateCheck(({ view: { fqdn, tls }, warnBefore }) =>
    tls === 'own'
      ? { command: `beachhead proxy set ${fqdn} --cert FILE --key FILE`, warnBefore }
      : { command: `beachhead cert renew ${fqdn}` },
  ),

  'parent-away'(facts) {
    const parent = linksOf(facts)?.parent;
    return parent?.reachable === false && shown(facts, `It cannot reach its parent. ${parent.problem ?? ''}`);
  },

  'parent-refusing'(facts) {
    const parent = linksOf(facts)?.parent;
    return parent?.reachable && shown(facts, parent.problem);
  },

  'uyuni-refusing': (facts) => shown(facts, facts.status?.faults.uyuni),
  'registry-failing': (facts) => shown(facts, facts.status?.faults.registry),
  'salt-master-away': (facts) => shown(facts, linksOf(facts)?.saltProblem),
  'salt-ssh-down': (facts) => shown(facts, facts.status?.faults.ssh),
  'disk-nearly-full': (facts) => shown(facts, facts.status?.faults.disk),
  'certificate-refused': (facts) => shown(facts, facts.status?.faults.tls),
  'reported-problem': (facts) => shown(facts, facts.status?.faults.other),

  'not-reporting': (facts, now) =>
    isSilent(facts, now) &&
    !isOffline(facts, now) && {
      health: 'degraded',
      reason: 'It has stopped reporting, though its node has not. It gets no new certificates or boot files.',
      since: facts.status?.lastContact,
      command: logsOf(facts),
    },

  'boot-files-behind'({ view, status, host, newestBootFiles: newest }, now) {
    if (!syncsBootFiles(view) || !status || !newest || status.bootFiles?.snapshot === newest.snapshot)
      return undefined;
    const failure = status.faults.bootFiles;
    // It catches up by itself, but not before its window opens, and a window may be weekly.
    const patience = view.window !== undefined || host?.hasWindow ? 8 * DAY : HOUR;
    return {
      health: 'degraded',
      reason: `Its boot files are behind the newest sync. ${failure ?? ''}`.trim(),
      since: newest.at,
      command: now - Date.parse(newest.at) > patience ? `beachhead proxy show ${view.fqdn}` : undefined,
    };
  },

  ...FALLBACK_CHECK,
  ...WATCHER_CHECKS,

  'image-behind': ({ view: { node, image }, currentImage }) =>
    node !== undefined &&
    isOtherImage(image, currentImage) && {
      health: 'degraded',
      reason: "It does not run the server's image.",
      command: `beachhead upgrade ${node}`,
    },
};

export function healthOfProxy(facts: ProxyFacts, now: number): Verdict {
  const at = seenAt(facts);
  if (facts.revoked) return verdictOf([{ code: 'revoked', health: 'unknown', reason: 'It is revoked.' }], at);
  if (facts.view.state !== 'onboarding') return judge(CHECKS, facts, now, { at, working: 'It serves.' });
  const onboarding: Checks<ProxyFacts> = {
    onboarding: () => ({ health: 'unknown', reason: 'It is being onboarded.' }),
    ...WATCHER_CHECKS,
  };
  return judge(onboarding, facts, now, { at, working: '' });
}

/** Whether nobody who can see the proxy has been heard from lately. */
export function isOffline(facts: ProxyFacts, now: number): boolean {
  const { host, status } = facts;
  if (!host) return isSilent(facts, now);
  if (isNodeOnline(facts, now)) return !host.seen && isSilent(facts, now);
  // A proxy reports less often than its node. So a silent node means a silent site, unless the proxy was heard later.
  const outlivedNode = status && Date.parse(status.lastContact) - Date.parse(host.at) > 2 * CHECK_IN_INTERVAL;
  return !outlivedNode || isSilent(facts, now);
}

function isNodeOnline({ host }: ProxyFacts, now: number): boolean {
  return host !== undefined && now - Date.parse(host.at) <= 3 * CHECK_IN_INTERVAL;
}

function isSilent({ status }: ProxyFacts, now: number): boolean {
  return status !== undefined && now - Date.parse(status.lastContact) > 3 * PROXY_CHECK_IN_INTERVAL;
}

function seenAt({ host, status }: ProxyFacts): string | undefined {
  return [host?.seen && host.at, status?.lastContact].filter(Boolean).sort().at(-1);
}

/** What the node saw, unless the proxy has gone on reporting long after the node stopped. */
function observationOf({ host, status }: ProxyFacts): WatchedProxy | undefined {
  const lead = Date.parse(status?.lastContact ?? '') - Date.parse(host?.at ?? '');
  return lead > 2 * CHECK_IN_INTERVAL ? undefined : host?.seen;
}

/** The newer of the proxy's own report and what it last told its node. */
function linksOf({ host, status }: ProxyFacts): ProxyLinks | undefined {
  const own = status && { parent: status.parent, saltProblem: status.faults.salt };
  return host?.seen?.links && host.reportedAt >= (status?.reportedAt ?? '') ? host.seen.links : own;
}

function inCondition(condition: ProxyCondition, reason: string): Checks<ProxyFacts>[string] {
  return (facts) => {
    const seen = observationOf(facts);
    if (seen?.condition !== condition) return undefined;
    return {
      health: 'down',
      reason: `${reason} ${seen.detail ?? ''}`.trim(),
      since: seen.since,
      command: condition === 'missing' ? `beachhead proxy set ${facts.view.fqdn}` : logsOf(facts),
    };
  };
}

/** A problem that the proxy has described itself, if it has. */
function shown({ view }: ProxyFacts, reason: string | undefined): ReturnType<Checks<ProxyFacts>[string]> {
  return (
    reason !== undefined && {
      health: 'degraded',
      reason: reason.trim(),
      command: `beachhead proxy show ${view.fqdn}`,
    }
  );
}

function logsOf({ view: { node, fqdn } }: ProxyFacts): string {
  return `beachhead node logs ${node ?? 'NODE'} --proxy ${fqdn}`;
}
