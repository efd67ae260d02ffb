import { pollFor } from '../../../adapters/system/waiting';
import { AWAKE_FOR } from '../../../model/sites/standby';
import { SECOND } from '../../../model/values/quantities';
import type { Host } from '../lab/host';

/** Resolves when none of these containers runs a Temporal worker. */
export async function untilAsleep(host: Host, ...containers: string[]): Promise<void> {
  const look = async (): Promise<true | undefined> => {
    const lists = await Promise.all(containers.map((name) => host.run(['docker', 'top', name])));
    return !lists.join().includes('poller.js') || undefined;
  };
  await pollFor(look, 2 * SECOND, AbortSignal.timeout(3 * AWAKE_FOR)).catch((cause: unknown) => {
    throw new Error(`${host.name} has not fallen asleep.`, { cause });
  });
}
