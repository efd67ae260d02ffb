/** Whether one object of a backup may go back into a store that is in use. */
import { formatTime } from '../values/text';
import type { Damage } from './damage';

export interface RestoreFacts {
  key: string;
  /** The backup's copy. It is "unchecked" if this release has no way to tell whether that is sound. */
  copy: 'sound' | 'missing' | 'unchecked' | Damage;
  live: 'missing' | 'damaged' | 'same' | 'different';
  takenAt: string;
  /** Revocations that are older than this time may have been deleted. */
  revocationsKeptSince: number;
  /** The record is of a token or an invitation that has been revoked. */
  isRevoked: boolean;
  /** The copy is of a CA's rotations, and certificates are in use that none of its roots signed. */
  rotatedSince: boolean;
  /** The copy refers to a large object that the store no longer has. */
  lacks: string | undefined;
}

const REFUSALS: ((facts: RestoreFacts) => string | false)[] = [
  ({ copy }) =>
    copy === 'missing' &&
    'is not in this backup. Give the key as "beachhead doctor" names it, or try another backup.',
  ({ key, copy }) =>
    (copy === 'unchecked' || /^(memberships\/|fleet\/hold$)/.test(key)) &&
    'is not restored singly: the server works it out by itself.',
  ({ copy }) => typeof copy === 'object' && 'is damaged in this backup too. Try an older one.',
  ({ live }) =>
    live === 'different' && 'is sound, and has changed since the backup. A sound record is never replaced.',
  ({ isRevoked }) => isRevoked && 'has been revoked. Create a new one.',
  ({ key, takenAt, revocationsKeptSince }) =>
    /^(nodes|proxies|api-tokens|invitations)\//.test(key) &&
    Date.parse(takenAt) < revocationsKeptSince &&
    `may have been revoked since ${formatTime(takenAt)}, and revocations are not kept for that long. Use a newer backup.`,
  ({ rotatedSince }) =>
    rotatedSince && 'would bring back a root that has been replaced since. Use a newer backup.',
  ({ lacks }) =>
    lacks !== undefined && `needs ${lacks}, which the store no longer has. Push or sync it again.`,
];

export function refusalToRestore(facts: RestoreFacts): string | undefined {
  if (facts.live === 'same' && facts.copy === 'sound') return undefined;
  const refusal = REFUSALS.map((check) => check(facts)).find((each) => each !== false);
  return refusal && `${facts.key} ${refusal}`;
}

/** What an operator must know about a record that has gone back in time. `revoked` is about the identity in it. */
export function warningAfterRestoring(key: string, takenAt: string, revoked: boolean): string | undefined {
  const [folder = '', name = ''] = key.split('/');
  const time = formatTime(takenAt);
  const warnings: Partial<Record<string, string | false>> = {
    nodes:
      revoked &&
      `${name} stays revoked. If its host has joined again since ${time}, run "beachhead node adopt ${name}", and otherwise "beachhead node add ${name} --replace".`,
    proxies: revoked
      ? `${name} is revoked. If it is listed as unknown, run "beachhead proxy adopt ${name}". Otherwise "beachhead proxy set ${name}" gives it new keys.`
      : `${name} has its settings of ${time}. Repeat any later change with "beachhead proxy set ${name}".`,
    clusters: `${name} has its members and configuration of ${time}. Repeat any later change.`,
    'cluster-roots': `If ${name} has had a new root since ${time}, run "beachhead cluster set ${name} --new-root" again.`,
    rotations: `If a rotation was under way at ${time}, run it again to retire the old root.`,
    secrets: !name.startsWith('stash-') && `The secret ${name} has its value of ${time}.`,
    'node-settings': `${name} has its labels and limits of ${time}.`,
  };
  const warning = warnings[folder];
  return warning === false ? undefined : warning;
}
