import type { Settings } from '../settings';
import { DAY, formatDuration, HOUR, millisecondsOf, SECOND } from '../values/quantities';
import type { Role } from './requests';

/** The settings under `certificates`, with defaults applied. Times are in milliseconds. */
export interface Policy {
  lifetimes: Record<Exclude<Role, 'ca' | 'cluster'>, number>;
  /** The time between sweeps. */
  every: number;
  grace: number;
  warnBefore: number;
}

/** By default, sweeps run this often in the shortest lifetime, so that several fall in its last third. */
const SWEEPS_IN_A_LIFETIME = 12;

export function policyOf(given: Settings['certificates']): Policy {
  const usual = millisecondsOf(given.lifetime);
  const or = (text: string | undefined, otherwise: number): number =>
    text === undefined ? otherwise : millisecondsOf(text);
  const lifetimes = {
    node: or(given.nodeLifetime, usual),
    proxy: or(given.proxyLifetime, usual),
    'proxy-identity': or(given.proxyIdentityLifetime, Math.min(usual, DAY)),
    gateway: or(given.serverLifetime, usual),
    api: or(given.serverLifetime, usual),
  };
  const often = Math.floor(shortestOf(lifetimes) / SWEEPS_IN_A_LIFETIME / SECOND) * SECOND;
  return {
    lifetimes,
    every: or(given.every, Math.max(SECOND, Math.min(HOUR, often))),
    grace: millisecondsOf(given.grace),
    warnBefore: millisecondsOf(given.warnBefore),
  };
}

export function sweepsTooRarely({ lifetimes, every }: Policy): string | undefined {
  if (every <= shortestOf(lifetimes) / 3) return undefined;
  return (
    `certificates.every is ${formatDuration(every)}, so a certificate that lasts ` +
    `${formatDuration(shortestOf(lifetimes))} can expire between two sweeps.`
  );
}

function shortestOf(lifetimes: Policy['lifetimes']): number {
  return Math.min(...Object.values(lifetimes));
}
