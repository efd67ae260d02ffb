/** When a node reads its host's resolver again. Each read takes a container, so a node that is well seldom does. */
import { MINUTE, SECOND } from '../values/quantities';

const WHEN_WELL = 15 * MINUTE;
const SOONEST = 10 * SECOND;
const LATEST_IN_TROUBLE = 2 * MINUTE;

/** `troubleFor` is how long the server or a proxy's parent has been out of reach, if either is. */
export function isResolverReadDue(sinceLastRead: number, troubleFor: number | undefined): boolean {
  if (troubleFor === undefined) return sinceLastRead >= WHEN_WELL;
  // DHCP mostly answers soon after a boot, and a line that has been down for an hour may stay down for a week.
  return (
    troubleFor >= SOONEST && sinceLastRead >= Math.min(Math.max(troubleFor / 4, SOONEST), LATEST_IN_TROUBLE)
  );
}

export function nameServersIn(resolvConf: string): string[] {
  return [...resolvConf.matchAll(/^nameserver[ \t]+(\S+)/gm)].flatMap(([, address]) => address ?? []);
}
