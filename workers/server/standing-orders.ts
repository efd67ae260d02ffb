/** What the settings say about work that nobody asks for each time. */

import { readNamedFile } from '../../adapters/files';
import { readCaBundle } from '../../adapters/pki/brought';
import type { Recurrence } from '../../adapters/temporal/schedules';
import type { ParentDefaults } from '../../model/proxy-plan';
import { millisecondsOf } from '../../model/quantities';
import type { Settings } from '../../model/settings';

export async function parentDefaults({ server, caFile }: Settings['parent']): Promise<ParentDefaults> {
  return { server, serverCa: await caIn('parent.caFile', caFile) };
}

export async function cobblerSchedule({
  every,
  caFile,
  ...login
}: Settings['cobbler']): Promise<Recurrence | undefined> {
  if (every === undefined) return undefined;
  return {
    every: millisecondsOf(every),
    input: { ...login, ca: await caIn('cobbler.caFile', caFile) },
    overlap: 'SKIP',
  };
}

async function caIn(setting: string, path: string | undefined): Promise<string | undefined> {
  return path === undefined ? undefined : readCaBundle(setting, await readNamedFile(setting, path));
}
