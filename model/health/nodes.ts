import type { NodeContact } from '../nodes/contact';
import { isNearlyFull } from '../nodes/observations';
import { CLOCK_WARNING } from '../sites/clock';
import { formatDuration } from '../values/quantities';
import { formatBytes } from '../values/text';
import type { NodeSummary } from '../views';
import {
  certificateCheck,
  FALLBACK_CHECK,
  WATCHER_CHECKS,
  type Certified,
  type Linked,
} from './common-checks';
import { judge, verdictOf, type Checks, type Verdict, type Watched } from './verdict';

export interface NodeFacts extends Certified, Linked, Watched {
  view: NodeSummary;
  /** Its last check-in, however old. What it showed still counts, so a problem does not end by going offline. */
  contact?: NodeContact;
  /** The worker's image that the server has now. */
  currentImage?: string;
}

const CHECKS: Checks<NodeFacts> = {
  offline: ({ view: { name, state, lastContact, joinedAt } }) =>
    state === 'offline' && {
      health: 'down',
      reason: 'It has stopped checking in. Its power, its link or its worker is off.',
      since: lastContact ?? joinedAt,
      command: `beachhead node status ${name}`,
    },

  'never-reported': ({ view, contact }) =>
    view.state === 'ready' && !contact && { health: 'unknown', reason: 'It has not checked in yet.' },

  'engine-not-answering': ({ view, contact }) =>
    contact?.engineHangs && {
      health: 'down',
      reason: 'Its engine hangs, so nothing there can be changed or repaired.',
      command: 'systemctl try-restart docker.service || systemctl try-restart podman.service',
      onHost: view.name,
    },

  ...certificateCheck(({ view }) => ({ command: `beachhead cert renew ${view.name}` })),

  'disk-nearly-full': ({ view, contact: { disk } = {} }) =>
    disk &&
    isNearlyFull(disk) && {
      health: 'degraded',
      reason: `Its disk is nearly full: ${formatBytes(disk.freeBytes)} of ${formatBytes(disk.totalBytes)} is free.`,
      command: 'df -h',
      onHost: view.name,
    },

  'clock-adrift': ({ view, contact: { clockOffset = 0 } = {} }) =>
    Math.abs(clockOffset) > CLOCK_WARNING && {
      health: 'degraded',
      reason: `Its clock is ${formatDuration(Math.abs(clockOffset))} ${clockOffset > 0 ? 'ahead of' : 'behind'} the server's.`,
      command: 'timedatectl set-ntp true',
      onHost: view.name,
    },

  ...FALLBACK_CHECK,
  ...WATCHER_CHECKS,

  'image-behind': ({ view: { name, image }, currentImage }) =>
    isOtherImage(image, currentImage) && {
      health: 'degraded',
      reason: "Its worker does not run the server's image.",
      command: `beachhead upgrade ${name}`,
    },
};

export function healthOfNode(facts: NodeFacts, now: number): Verdict {
  const { name, state, failure = 'Its join failed.', lastContact } = facts.view;
  switch (state) {
    case 'joining':
      return verdictOf([{ code: 'joining', health: 'unknown', reason: 'No host has joined yet.' }]);
    case 'revoked':
      return verdictOf([{ code: 'revoked', health: 'unknown', reason: 'It is revoked.' }], lastContact);
    case 'failed': {
      const code = 'join-failed';
      const command = `beachhead node token ${name}`;
      return verdictOf([{ code, health: 'down', reason: failure, since: facts.firstSeen?.[code], command }]);
    }
    default:
      return judge(CHECKS, facts, now, { at: lastContact, working: 'It checks in, and its engine answers.' });
  }
}

export function isOtherImage(running: string | undefined, current: string | undefined): boolean {
  return running !== undefined && current !== undefined && running !== current;
}
