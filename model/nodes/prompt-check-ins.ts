/** When a node checks in because what it sees has changed. */
import { SECOND } from '../values/quantities';
import type { CheckInRequest } from './check-in';
import { isNearlyFull } from './observations';

const BURST = 5;
/** With the time that a fault takes to be seen, this must stay under the 30 seconds within which the server knows. */
const STEADY_INTERVAL = 10 * SECOND;

export type Observations = Pick<CheckInRequest, 'proxies' | 'engineHangs' | 'repairs'>;

/** Changes when the server should hear at once. It leaves out the words of a problem, which may differ at each try. */
export function summaryOf({ proxies, engineHangs = false }: Observations): string {
  const watched = proxies.flatMap(({ fqdn, seen }) => {
    if (!seen) return [];
    const { parent, saltProblem } = seen.links ?? {};
    const problems = [seen.detail, parent?.problem, saltProblem].map((text) => text !== undefined);
    return [[fqdn, seen.condition, parent?.reachable, ...problems].join()];
  });
  return [engineHangs, ...watched.sort()].join(' ');
}

export function hasNews(observations: Observations, lastSummary: string | undefined): boolean {
  return (observations.repairs ?? []).length > 0 || summaryOf(observations) !== lastSummary;
}

/** What a check-in was made from. `clockBase` is the host's time less its uptime, which moves when its clock is set. */
export interface Sent extends Pick<CheckInRequest, 'image' | 'disk'> {
  observations: Observations;
  clockBase: number;
}

/** Free space and the time always change, so they count only where the node's health may follow. */
export function differsFrom(last: Sent | undefined, now: Sent): boolean {
  const outline = ({ observations, image, disk }: Sent): string =>
    JSON.stringify([observations, image, disk && isNearlyFull(disk)]);
  return !last || outline(last) !== outline(now) || Math.abs(last.clockBase - now.clockBase) > 5 * SECOND;
}

/**
 * A token bucket, kept as the time at which it is full again. Takes a token and returns the new time, or returns
 * undefined if the bucket is empty.
 */
export function takeToken(fullAt: number, now: number): number | undefined {
  const next = Math.max(fullAt, now) + STEADY_INTERVAL;
  return next - now <= BURST * STEADY_INTERVAL ? next : undefined;
}
