/** The checks that nodes, proxies and clusters have in common. */
import { overdueWithin } from '../certificates/renewal-policy';
import { countOf, formatTime, shellQuote } from '../values/text';
import type { Checks, Watched } from './verdict';

export interface Validity {
  notBefore: number;
  notAfter: number;
}

export interface Certified {
  certificate?: Validity;
  renewalFailed: boolean;
}

export interface Renewal {
  command: string;
  /** Set for a certificate that the operator supplied, and that Beachhead therefore cannot renew. */
  warnBefore?: number;
}

export function certificateCheck<Facts extends Certified>(
  renewalOf: (facts: Facts) => Renewal,
): Checks<Facts> {
  return {
    'certificate-overdue'(facts, now) {
      const { command, warnBefore } = renewalOf(facts);
      const { notBefore = 0, notAfter = Infinity } = facts.certificate ?? {};
      if (now > notAfter) {
        const since = new Date(notAfter).toISOString();
        return { health: 'down', reason: 'Its certificate has expired.', since, command };
      }
      if (facts.renewalFailed)
        return { health: 'degraded', reason: 'The renewal of its certificate failed.', command };
      return (
        notAfter - now < (warnBefore ?? overdueWithin({ notBefore, notAfter })) && {
          health: 'degraded',
          reason: `Its certificate expires on ${formatTime(notAfter)}.`,
          command,
        }
      );
    },
  };
}

export const WATCHER_CHECKS: Checks<Watched> = {
  'damaged-record': ({ damage: [first, ...others] = [] }) =>
    first !== undefined && {
      health: 'degraded',
      reason:
        others.length > 0 ? `${first} It has ${countOf(others.length, 'other damaged object')}.` : first,
      command: 'beachhead doctor',
    },

  'operation-stuck': ({ stuck }) =>
    stuck && {
      health: 'degraded',
      reason: stuck.reason,
      since: stuck.since,
      command: `beachhead operation show ${shellQuote(stuck.operation)}`,
    },
};

export interface Linked {
  /** Why the site reaches the server only by an address or an HTTP proxy that it should have left. */
  fallback?: string;
}

export const FALLBACK_CHECK: Checks<Linked> = {
  'on-fallback': ({ fallback }) =>
    fallback !== undefined && { health: 'degraded', reason: fallback, command: 'beachhead addresses' },
};
