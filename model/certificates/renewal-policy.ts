/** When a certificate is renewed, and what an operator is told about it. */

import { BeachheadError } from '../errors';
import { formatDuration, HOUR } from '../values/quantities';
import { formatTime } from '../values/text';
import type { Policy } from './lifetimes';
import {
  isAuthority,
  isIdentity,
  titleOf,
  wayBack,
  type CertificateRef,
  type CertificateStatus,
  type Job,
  type Reason,
} from './requests';

/** A peer whose clock is a little behind must still accept a new certificate. */
export const BACKDATING = HOUR;

const RENEW_AT = 2 / 3;
/** Certificates that were issued together fall due over this share of their lifetime, ahead of RENEW_AT. */
const SPREAD = 1 / 15;
/** One of ours that has only this share left should have been renewed long ago. */
const OVERDUE = 1 / 6;

/** What a certificate says of itself. Times are in milliseconds. */
export interface Facts {
  fingerprint: string;
  serial: string;
  subject: string;
  names: string[];
  issuer: string;
  notBefore: number;
  notAfter: number;
  /** The root of the CA that signed it, by fingerprint, if that CA is one of the fleet's. */
  root?: string;
  /** Whether the CA that would sign its successor signed it. */
  rightIssuer: boolean;
}

/** One place for a certificate in the fleet, and what is in it. */
export interface Entry extends CertificateRef {
  facts?: Facts;
  /** What a new one would have. Absent if it is not ours to renew. */
  wanted?: { lifetime: number; names?: string[] };
  revoked?: boolean;
  /** When a rotation retired its root. */
  retiredAt?: number;
  /** What a proxy was last seen to present, if that is not what its record has. */
  presented?: Facts;
  /** Whether its proxy's tarball is from before the last change of CAs. */
  staleRoots?: boolean;
  /** Such a proxy has no certificate to list, and still has a tarball to keep current. */
  withoutTls?: boolean;
  /** What is wrong with its holder's record. */
  unreadable?: string;
  /** Why the last renewal of this very certificate failed. */
  failure?: string;
}

/** The same for every sweep and every server, since the fingerprint decides the jitter. */
export function renewalTime({ fingerprint, notBefore, notAfter }: Facts, lifetime: number): number {
  const issuedAt = notBefore + BACKDATING;
  const jitter = parseInt(fingerprint.slice(0, 8), 16) / 2 ** 32;
  // A lifetime that has been shortened holds for the certificates that are out there too.
  return issuedAt + Math.min(notAfter - issuedAt, lifetime) * (RENEW_AT - SPREAD * jitter);
}

export function reasonToRenew({ facts, wanted, revoked }: Entry, now: number): Reason | undefined {
  if (!wanted || revoked) return undefined;
  if (!facts) return 'missing';
  if (!facts.rightIssuer) return 'issuer';
  if (wanted.names && !sameNames(wanted.names, facts.names)) return 'names';
  return now >= renewalTime(facts, wanted.lifetime) ? 'age' : undefined;
}

/** What a sweep starts for an entry. */
export function jobFor(entry: Entry, now: number): Job | undefined {
  // Such a site cannot poll for the job, and renews by itself when it is back.
  if (isIdentity(entry.role) && now > usableUntil(entry)) return undefined;
  const reason = reasonToRenew(entry, now) ?? (entry.staleRoots && !entry.revoked ? 'roots' : undefined);
  return reason && jobOf(entry, reason);
}

/** What `cert renew NAME` starts, given the entries that have the name. */
export function jobsAskedFor(name: string, entries: Entry[]): Job[] {
  const jobs = entries
    .filter(({ wanted, revoked }) => wanted && !revoked)
    .map((entry) => jobOf(entry, 'asked'));
  const [first] = entries;
  if (jobs.length > 0) return jobs;
  if (!first)
    throw new BeachheadError(
      'NotFound',
      `There is no such certificate of ${name}. See "beachhead cert list".`,
    );
  const refusal = first.revoked
    ? `${name} is revoked. ${wayBack({ kind: first.role === 'node' ? 'node' : 'proxy', name })}`
    : first.withoutTls
      ? `${name} serves no TLS.`
      : (first.unreadable ??
        `${titleOf(first)} is not one that "cert renew" replaces. ${adviceFor({ ...first, presented: undefined })}`);
  throw new BeachheadError('Conflict', refusal);
}

function jobOf({ role, name, facts }: Entry, reason: Reason): Job {
  return { role, name, reason, replaces: facts?.fingerprint };
}

/** Past this, an identity is good for nothing but its own renewal, and that only within the grace period. */
export function usableUntil({
  facts,
  retiredAt,
}: {
  facts?: Pick<Facts, 'notAfter'>;
  retiredAt?: number;
}): number {
  return Math.min(facts?.notAfter ?? Infinity, retiredAt ?? Infinity);
}

export function lapsed(node: string, since: number, grace: number): string {
  return (
    `The certificate of ${node} has been out of date since ${formatTime(since)}, which is past the grace period ` +
    `of ${formatDuration(grace)}. To join it again, run "beachhead node token ${node}" on the server and paste the line.`
  );
}

export function statusOf(entry: Entry, policy: Policy, now: number): CertificateStatus {
  const { role, name, facts, wanted, presented, failure } = entry;
  const inUse = presented ?? facts;
  const reason = reasonToRenew(entry, now);
  const warning = entry.unreadable ?? warningFor(entry, policy, now);
  const iso = (time: number): string => new Date(time).toISOString();
  return {
    role,
    name,
    state: stateOf(entry, policy, now),
    renews: wanted !== undefined,
    ...(inUse && {
      subject: inUse.subject,
      names: inUse.names,
      issuer: inUse.issuer,
      root: inUse.root,
      serial: inUse.serial,
      fingerprint: inUse.fingerprint,
      notAfter: iso(inUse.notAfter),
    }),
    oldRoot: wanted !== undefined && inUse?.rightIssuer === false,
    renewsAt: facts && wanted && !entry.revoked ? iso(renewalTime(facts, wanted.lifetime)) : undefined,
    reason,
    warning,
    failure,
  };
}

function stateOf(entry: Entry, policy: Policy, now: number): CertificateStatus['state'] {
  const inUse = { ...entry, facts: entry.presented ?? entry.facts };
  if (entry.revoked) return 'revoked';
  if (!inUse.facts) return 'missing';
  if (entry.role === 'node' && now > usableUntil(inUse) + policy.grace) return 'lapsed';
  if (now > usableUntil(inUse)) return 'expired';
  if (entry.presented) return 'undelivered';
  if (reasonToRenew(entry, now)) return 'due';
  return warningFor(entry, policy, now) ? 'expiring' : 'valid';
}

function warningFor(entry: Entry, { grace, warnBefore }: Policy, now: number): string | undefined {
  const { role, name, wanted } = entry;
  const facts = entry.presented ?? entry.facts;
  // A proxy's identity lasts a day, and its enrolment key brings it back after any absence.
  if (!facts || entry.revoked || role === 'proxy-identity') return undefined;

  const until = usableUntil({ ...entry, facts });
  if (role === 'node' && now > until + grace) return lapsed(name, until, grace);
  if (role === 'node' && now > until)
    return `${name} is out of date. It returns by itself if it is online before ${formatTime(until + grace)}.`;

  const share = OVERDUE * (facts.notAfter - facts.notBefore - BACKDATING);
  const notice = wanted ? share : isAuthority(role) ? Math.max(share, warnBefore) : warnBefore;
  if (facts.notAfter - now > notice) return undefined;
  const when = `${now > facts.notAfter ? 'expired' : 'expires'} on ${formatTime(facts.notAfter)}`;
  return `${titleOf(entry)} ${when}. ${adviceFor(entry)}`;
}

function adviceFor({ role, name, wanted, presented }: Entry): string {
  if (presented) return 'Its successor is ready, and the proxy takes that when it reaches the server.';
  if (wanted)
    return `Its renewal is overdue. "beachhead cert renew ${name}" tries now, and says what stops it.`;
  if (!isAuthority(role)) return `Replace it with "beachhead proxy set ${name} --cert FILE --key FILE".`;
  return name === 'imported'
    ? 'Import its successor with "beachhead cert import-ca".'
    : `Replace it with "beachhead cert rotate-ca ${name}".`;
}

function sameNames(some: string[], others: string[]): boolean {
  const spelt = (names: string[]): string => [...new Set(names)].sort().join();
  return spelt(some) === spelt(others);
}
