/** What is wrong inside the container, gathered from its processes. */
import { pause } from '../adapters/system/waiting';
import { MAX_SENTENCE_LENGTH, type Faults } from '../model/proxies/status';
import { MINUTE, SECOND } from '../model/values/quantities';
import type { BootSync } from './boot/sync';
import { askCache } from './control';
import { FILES } from './layout';
import { readNote } from './notes';

const LOOK_EVERY = 10 * SECOND;

/** A parent that flaps must not have the proxy flood the site's link with reports. */
const PAUSE_AFTER_REPORT = 20 * SECOND;

export async function gatherFaults(
  ofCache: Faults,
  boot: BootSync | undefined,
  ofRenewal?: string,
): Promise<Faults> {
  const [tls, salt, ssh] = await Promise.all([FILES.tlsNote, FILES.saltFault, FILES.sshFault].map(readNote));
  const all = {
    ...ofCache,
    tls: [tls, ofRenewal].filter(Boolean).join(' '),
    salt,
    ssh,
    bootFiles: boot?.problem,
  };
  return Object.fromEntries(
    Object.entries(all).flatMap(([name, fault]) =>
      fault ? [[name, fault.slice(0, MAX_SENTENCE_LENGTH)]] : [],
    ),
  );
}

/** Checks in as soon as a problem starts or ends, so that the server need not wait for the next regular report. */
export async function checkInOnChange(
  checkIn: () => Promise<unknown>,
  boot: BootSync | undefined,
  end: AbortSignal,
): Promise<void> {
  const outline = async (): Promise<string> => {
    const { parent, faults } = await askCache('conditions', {});
    const kinds = Object.keys(await gatherFaults(faults, boot));
    return [parent.reachable, parent.problem === undefined, boot?.served?.snapshot, ...kinds].join();
  };
  let reported = await outline().catch(() => undefined);
  while (!end.aborted) {
    await pause(LOOK_EVERY, end);
    try {
      end.throwIfAborted();
      const now = await outline();
      if (now === reported) continue;
      await checkIn();
      reported = now;
      await pause(PAUSE_AFTER_REPORT, end);
    } catch {
      // The worker's session logs an outage, and the supervisor a cache that is down.
      await pause(MINUTE, end);
    }
  }
}
