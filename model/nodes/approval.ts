/** Decides which invited hosts may ask, which one an operator means, and what each host is told. */
import { BeachheadError } from '../errors';
import { withLabelChanges } from '../values/labels';
import { MINUTE, SECOND } from '../values/quantities';
import { countOf, formatTime } from '../values/text';
import {
  shownKey,
  type HostChoice,
  type HostRecord,
  type InvitationForm,
  type InvitationRecord,
  type ListedInvitation,
} from './invitations';

const ASK_FOR_ANOTHER = 'Get another line with "beachhead node invite" on the server.';

export function stateOfInvitation(
  { uses, expiresAt }: InvitationRecord,
  used: number,
  now: number,
): ListedInvitation['state'] {
  if (now >= Date.parse(expiresAt)) return 'expired';
  return used < uses ? 'open' : 'used-up';
}

/** Whether a request that names an existing invitation only asks for its line again. */
export function hasTermsOf(record: InvitationRecord, form: InvitationForm): boolean {
  const terms = ['uses', 'ttl', 'httpProxy', 'httpProxySecret'] as const;
  return (
    terms.every((term) => (form[term] ?? record[term]) === record[term]) &&
    JSON.stringify(withLabelChanges(record.labels, form.labels ?? {})) === JSON.stringify(record.labels)
  );
}

export interface AskingFacts {
  invitation: InvitationRecord | undefined;
  /** What the same key has asked before, under this name or another. */
  earlier: HostRecord | undefined;
  nameIsTaken: boolean;
}

/** Why a host that has no node is turned away. Every code here makes a worker of any release discard the line. */
export function refusalOfHost(
  name: string,
  { invitation, earlier, nameIsTaken }: AskingFacts,
): BeachheadError | undefined {
  if (!invitation)
    return new BeachheadError('SecretInvalid', `This invitation has been revoked. ${ASK_FOR_ANOTHER}`);
  if (earlier?.state === 'rejected')
    return new BeachheadError(
      'SecretInvalid',
      `This host's request to join as ${earlier.name} was rejected.`,
    );
  if (earlier?.state === 'approved')
    return new BeachheadError(
      'SecretUsed',
      `This host has been approved once, as ${earlier.name}. ${ASK_FOR_ANOTHER}`,
    );
  if (!nameIsTaken) return undefined;
  return new BeachheadError(
    'SecretUsed',
    `The name ${name} is taken, and an invitation never takes over a node. Give this host a host name of its own, ` +
      `and paste the line again. If it is meant to be that node, use the line from "beachhead node token ${name}".`,
  );
}

/** For a key that has not asked before. A host that is waiting may wait on when its invitation has run out. */
export function refusalOfNewUse(
  invitation: InvitationRecord,
  used: number,
  now: number,
): BeachheadError | undefined {
  const { name, uses, expiresAt } = invitation;
  const state = stateOfInvitation(invitation, used, now);
  if (state === 'open') return undefined;
  const cause =
    state === 'expired'
      ? `expired at ${formatTime(expiresAt)}`
      : `is used up: it was for ${countOf(uses, 'host')}`;
  return new BeachheadError('SecretInvalid', `The invitation ${name} ${cause}. ${ASK_FOR_ANOTHER}`);
}

export function awaitingApproval(name: string, keyDigest: string): BeachheadError {
  return new BeachheadError(
    'AwaitingApproval',
    `This host has asked to join as ${name}, with the key ${shownKey(keyDigest)}. ` +
      `It waits for "beachhead node approve ${name}" on the server.`,
  );
}

/** An approval that comes soon is noticed soon, and a host that waits for weeks hardly uses its link. */
export function pauseWhileWaiting(waited: number): number {
  return Math.min(Math.max(waited / 10, 2 * SECOND), 5 * MINUTE);
}

export interface WaitingRequest {
  host: HostRecord;
  invitation: InvitationRecord;
}

/** Leaves out a host whose name has become a node's since, as when its clone was approved. It is told so. */
export function waitingAmong(
  hosts: HostRecord[],
  invitations: InvitationRecord[],
  nodes: Pick<ReadonlySet<string>, 'has'>,
): WaitingRequest[] {
  const byId = new Map(invitations.map((each) => [each.id, each]));
  return hosts.flatMap((host) => {
    const invitation = byId.get(host.invitation);
    return invitation && host.state === 'waiting' && !nodes.has(host.name) ? { host, invitation } : [];
  });
}

/** The requests of the one host that an operator means. A host that has used two invitations has two. */
export function chooseHost(
  waiting: HostRecord[],
  { name, key = '' }: HostChoice,
): [HostRecord, ...HostRecord[]] {
  const [newest, ...others] = waiting
    .filter((each) => each.name === name && each.keyDigest.startsWith(key))
    .sort((a, b) => b.askedAt.localeCompare(a.askedAt));
  if (!newest)
    throw new BeachheadError(
      'NotFound',
      `No host${key && ` with the key ${key}`} is waiting to join as ${name}. See "beachhead node requests".`,
    );
  const hosts = new Map([newest, ...others].map(({ keyDigest, address }) => [keyDigest, address]));
  if (hosts.size === 1) return [newest, ...others];
  const listed = [...hosts].slice(0, 5).map(([digest, address]) => `${shownKey(digest)} from ${address}`);
  throw new BeachheadError(
    'Conflict',
    `${hosts.size} hosts ask to join as ${name}, such as ${listed.join(' and ')}. Name the key of the one that you mean.`,
  );
}
