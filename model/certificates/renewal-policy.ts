/** When a certificate is renewed, and what an operator is told about it. */

import { BeachheadError } from '../errors';
import { formatDuration, HOUR } from '../values/quantities';
import { formatTime } from '../values/text';
import type { Policy } from './lifetimes';
import {
  adviceAfterRevocation,
  isAuthority,
  isIdentity,
  titleOf,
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
/** A certificate that we renew and that has only this share of its lifetime left is overdue, and gets a warning. */
const OVERDUE = 1 / 6;

/** What is read from a certificate. Times are in milliseconds. */
export interface Facts {
  fingerprint: string;
  serial: string;
  subject: string;
  names: string[];
  issuer: string;
  notBefore: number;
  notAfter: number;
  /** The fingerprint of its issuer's root, if the issuer is one of the fleet's CAs. */
  root?: string;
  /** Whether it was signed by the CA that would sign a renewal today. */
  rightIssuer: boolean;
}

/** One certificate that the fleet should have, by role and name, and what is known about it. */
export interface Entry extends CertificateRef {
  facts?: Facts;
  /** The lifetime and names that a renewal would have. Absent if Beachhead does not renew this certificate. */
  wanted?: { lifetime: number; names?: string[] };
  revoked?: boolean;
  /** When a rotation retired its root. */
  retiredAt?: number;
  /** The certificate that a proxy was last seen to present, if it differs from the one in its record. */
  presented?: Facts;
  /** Whether its proxy's tarball is from before the last change of CAs. */
  staleRoots?: boolean;
  /** A proxy without TLS has no certificate to list, but the roots in its tarball must still be kept current. */
  withoutTls?: boolean;
  /** Set if the record of the node, proxy or cluster cannot be read, and says why. */
  unreadable?: string;
  /** Why clients refuse the certificate on record. */
  refused?: string;
  /** Why the last attempt to renew the certificate with this fingerprint failed. */
  failure?: string;
}

/** When renewal is due. The jitter comes from the fingerprint, so every sweep and server computes the same time. */
export function renewalTime({ fingerprint, notBefore, notAfter }: Facts, lifetime: number): number {
  const issuedAt = notBefore + BACKDATING;
  const jitter = parseInt(fingerprint.slice(0, 8), 16) / 2 ** 32;
  // If the configured lifetime has been shortened, it also applies to certificates that were issued before.
  return issuedAt + Math.min(notAfter - issuedAt, lifetime) * (RENEW_AT - SPREAD * jitter);
}

export function reasonToRenew({ facts, wanted, revoked, refused }: Entry, now: number): Reason | undefined {
  if (!wanted || revoked) return undefined;
  if (!facts) return 'missing';
  if (!facts.rightIssuer) return 'issuer';
  if (wanted.names && !sameNames(wanted.names, facts.names)) return 'names';
  if (now >= renewalTime(facts, wanted.lifetime)) return 'age';
  return refused === undefined ? undefined : 'refused';
}

/** The renewal job that a sweep should start for an entry, if any. */
export function jobFor(entry: Entry, now: number): Job | undefined {
  // A site whose identity has expired cannot poll for the job. It renews by itself when it reconnects.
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
    ? `${name} is revoked. ${adviceAfterRevocation({ kind: first.role === 'node' ? 'node' : 'proxy', name })}`
    : first.withoutTls
      ? `${name} serves no TLS.`
      : (first.unreadable ??
        `${titleOf(first)} is not one that "cert renew" replaces. ${adviceFor({ ...first, presented: undefined })}`);
  throw new BeachheadError('Conflict', refusal);
}

function jobOf({ role, name, facts }: Entry, reason: Reason): Job {
  return { role, name, reason, replaces: facts?.fingerprint };
}

/**
 * When an identity certificate stops working: at its expiry, or when its root was retired. After that it can only be
 * used to request its own renewal, and only within the grace period.
 */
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
  if (entry.refused !== undefined) return 'refused';
  if (reasonToRenew(entry, now)) return 'due';
  return warningFor(entry, policy, now) ? 'expiring' : 'valid';
}

function warningFor(entry: Entry, { grace, warnBefore }: Policy, now: number): string | undefined {
  const { role, name, wanted } = entry;
  const facts = entry.presented ?? entry.facts;
  // A proxy's identity needs no warning: however long ago it expired, the proxy gets a new one with its enrolment key.
  if (!facts || entry.revoked || role === 'proxy-identity') return undefined;

  const until = usableUntil({ ...entry, facts });
  if (role === 'node' && now > until + grace) return lapsed(name, until, grace);
  if (role === 'node' && now > until)
    return `${name} is out of date. It returns by itself if it is online before ${formatTime(until + grace)}.`;

  if (entry.refused !== undefined && now <= until)
    return `${titleOf(entry)} is one that clients refuse (${entry.refused}). ${adviceFor({ ...entry, presented: undefined })}`;

  const share = overdueWithin(facts);
  const notice = wanted ? share : isAuthority(role) ? Math.max(share, warnBefore) : warnBefore;
  if (facts.notAfter - now > notice) return undefined;
  const when = `${now > facts.notAfter ? 'expired' : 'expires'} on ${formatTime(facts.notAfter)}`;
  return `${titleOf(entry)} ${when}. ${adviceFor(entry)}`;
}

/** A certificate with less than this left should have been renewed. Backdating is no part of its lifetime. */
export function overdueWithin({ notBefore, notAfter }: Pick<Facts, 'notBefore' | 'notAfter'>): number {
  return OVERDUE * (notAfter - notBefore - BACKDATING);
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
