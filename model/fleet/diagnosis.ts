/** Turns what `doctor` observes into checks with a state and advice. */
import { z } from 'zod';
import { describeCounts, type FleetStatus } from '../health/status';
import { CLOCK_TOLERANCE, CLOCK_WARNING } from '../sites/clock';
import { DAY, formatDuration } from '../values/quantities';
import { countOf, formatTime } from '../values/text';
import type { Damage } from './damage';
import { describeHold, describeUnknown, nodesNeeded, type HoldView, type UnknownSite } from './restore';

/**
 * How many nodes and proxies the embedded Temporal serves well. It makes one write at a time, and their renewals and
 * upgrades come in bursts.
 */
const EMBEDDED_WORKERS = 200;

const BACKUP_WARNING = 7 * DAY;

export const check = z.object({
  check: z.string(),
  state: z.enum(['ok', 'warning', 'failed']),
  message: z.string(),
});
export type Check = z.output<typeof check>;

/** Each entry of `offsets` is a name, and the milliseconds by which that clock is ahead of the server's. */
export function checkOfClocks(offsets: [string, number][]): Check {
  const wrong = offsets
    .filter(([, offset]) => Math.abs(offset) > CLOCK_WARNING)
    .sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const [worst] = wrong;
  if (!worst)
    return {
      check: 'clocks',
      state: 'ok',
      message: `All ${offsets.length + 1} agree within ${formatDuration(CLOCK_WARNING)}.`,
    };
  const named = wrong
    .slice(0, 10)
    .map(
      ([name, offset]) => `${name} is ${formatDuration(Math.abs(offset))} ${offset > 0 ? 'ahead' : 'behind'}`,
    );
  const more = wrong.length > named.length ? `, and ${wrong.length - named.length} more are off` : '';
  return {
    check: 'clocks',
    state: Math.abs(worst[1]) > CLOCK_TOLERANCE ? 'failed' : 'warning',
    message: `Beside the server, ${named.join(', ')}${more}. Set clocks with "timedatectl set-ntp true".`,
  };
}

export function checkOfHealth({ counts, problems }: FleetStatus): Check {
  const ofSites = problems.filter(({ kind }) => kind !== 'server');
  const [worst] = ofSites;
  if (!worst) return { check: 'health', state: 'ok', message: describeCounts(counts) };
  return {
    check: 'health',
    state: worst.health === 'down' ? 'failed' : 'warning',
    message: `${describeCounts(counts)} ${worst.name}: ${worst.reason} See "beachhead status".`,
  };
}

export function checksOfDamage(damage: Damage[]): Check[] {
  if (damage.length === 0) return [{ check: 'damage', state: 'ok', message: 'Every record can be read.' }];
  return damage.map(({ message, harmless }) => ({
    check: 'damage',
    state: harmless ? 'warning' : 'failed',
    message,
  }));
}

export function checkOfEngines(hanging: string[]): Check {
  if (hanging.length === 0)
    return { check: 'engines', state: 'ok', message: 'No node reports that its engine hangs.' };
  const more = hanging.length > 10 ? `, and on ${hanging.length - 10} more` : '';
  return {
    check: 'engines',
    state: 'failed',
    message: `The engine hangs on ${hanging.slice(0, 10).join(', ')}${more}. Restart it there.`,
  };
}

export function checkOfBackup(at: string | undefined, now: number): Check {
  const fresh = at !== undefined && now - Date.parse(at) < BACKUP_WARNING;
  const found = at === undefined ? 'None has been made.' : `The last is from ${formatTime(at)}.`;
  return {
    check: 'backup',
    state: fresh ? 'ok' : 'warning',
    message: fresh ? found : `${found} Run "beachhead server backup FILE".`,
  };
}

export function checkOfHold(hold: HoldView): Check {
  return {
    check: 'restore',
    state: 'failed',
    message:
      `The server is on hold: ${describeHold(hold)}, and it needs ${nodesNeeded(hold.nodes)}. ` +
      'To go on without them, run "beachhead server resume".',
  };
}

/** `missing` has the proxies that a node should run and does not have. */
export function checkOfRecords(unknown: UnknownSite[], missing: { fqdn: string; node: string }[]): Check {
  const findings = [
    ...unknown.map(describeUnknown),
    ...missing
      .filter(({ fqdn }) => !unknown.some(({ kind, name }) => kind === 'proxy' && name === fqdn))
      .map(
        ({ fqdn, node }) => `${node} does not have ${fqdn}. Run "beachhead proxy set ${fqdn}", or remove it.`,
      ),
  ];
  if (findings.length === 0)
    return {
      check: 'records',
      state: 'ok',
      message: 'No site has reported anything that differs from them.',
    };
  const more =
    findings.length > 10
      ? [`There are ${findings.length - 10} more: see the lists of nodes and proxies.`]
      : [];
  return { check: 'records', state: 'failed', message: [...findings.slice(0, 10), ...more].join(' ') };
}

export function checkOfSize(workers: number, embedded: boolean): Check {
  const message = `${countOf(workers, 'site worker')}, on ${embedded ? 'the embedded' : 'an outside'} Temporal.`;
  if (!embedded || workers <= EMBEDDED_WORKERS) return { check: 'size', state: 'ok', message };
  return {
    check: 'size',
    state: 'warning',
    message: `${message} Past ${EMBEDDED_WORKERS}, move to one with a database of its own: see docs/guides/production.md.`,
  };
}
