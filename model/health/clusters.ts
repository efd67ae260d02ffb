import type { ClusterView } from '../clusters/views';
import { countOf, formatTime } from '../values/text';
import { certificateCheck, WATCHER_CHECKS, type Certified } from './common-checks';
import { judge, verdictOf, type Checks, type Verdict, type Watched } from './verdict';

export interface ClusterFacts extends Certified, Watched {
  view: ClusterView;
  lastContact?: string;
  /** `every` is 0 if backups are turned off. `dueFrom` is the time of the newest backup, or else of the first member. */
  backups: { every: number; dueFrom: number; any: boolean };
}

/** A backup is stale once this many in a row are missing. */
const MISSED_BACKUPS = 3;

const CHECKS: Checks<ClusterFacts> = {
  'quorum-lost': ({ view: { name, state } }) =>
    state === 'no-quorum' && {
      health: 'down',
      reason: 'It has lost quorum.',
      command: `beachhead cluster recover ${name} --dry-run`,
    },

  recovering: ({ view }) =>
    view.state === 'recovering' && {
      health: 'down',
      reason: 'It is being recovered.',
      command: statusOf(view),
    },

  offline: ({ view, lastContact }) =>
    view.state === 'unreachable' && {
      health: 'unknown',
      reason: 'No manager checks in. The cluster may be well, behind a link that is down.',
      since: lastContact,
      command: statusOf(view),
    },

  ...certificateCheck(({ view }) => ({ command: `beachhead cert renew ${view.name}` })),

  // A cluster of one or two managers never has one to spare. That is its operator's choice, and no alarm.
  'quorum-at-risk'({ view }) {
    const managers = view.members.filter(({ role }) => role === 'manager');
    const absent = managers.filter(isAbsent);
    if (!view.quorum || view.spareManagers > 0 || absent.length === 0) return undefined;
    return {
      health: 'degraded',
      reason: `Quorum is at risk: with ${absent.length} of ${countOf(managers.length, 'manager')} away, it cannot lose another.`,
      command: statusOf(view),
    };
  },

  'address-changed'({ view }) {
    const moves = view.members.flatMap(({ moved }) => moved ?? []);
    const stranded = moves.find(({ rejoins }) => !rejoins);
    return (
      moves.length > 0 && {
        health: 'degraded',
        reason: moves.map(({ advice }) => advice).join(' '),
        command: stranded && (stranded.command ?? statusOf(view)),
      }
    );
  },

  'member-away'({ view }) {
    const absent = view.members.filter((each) => isAbsent(each) && !each.moved);
    if (!view.quorum || absent.length === 0) return undefined;
    const reason = absent.map(({ name, state }) => `${name} is ${state}.`).join(' ');
    return { health: 'degraded', reason, command: statusOf(view) };
  },

  'backup-stale': ({ view, backups: { every, dueFrom, any } }, now) =>
    every > 0 &&
    now - dueFrom > MISSED_BACKUPS * every && {
      health: 'degraded',
      reason: any ? `Its newest backup is from ${formatTime(dueFrom)}.` : 'It has no backup.',
      command: `beachhead cluster backup ${view.name}`,
    },

  ...WATCHER_CHECKS,
};

export function healthOfCluster(facts: ClusterFacts, now: number): Verdict {
  const { state, initNode } = facts.view;
  if (state === 'forming')
    return verdictOf([
      { code: 'forming', health: 'unknown', reason: `It starts when ${initNode} joins it.` },
    ]);
  return judge(CHECKS, facts, now, {
    at: facts.lastContact,
    working: 'It has quorum, and no member is away.',
  });
}

function isAbsent({ state }: ClusterView['members'][number]): boolean {
  return state !== 'member' && state !== 'joining';
}

function statusOf({ name }: ClusterView): string {
  return `beachhead cluster status ${name}`;
}
