/** Turns the server's settings into Temporal Schedules, and into defaults for its background work. */

import { readCaBundle } from '../../adapters/pki/user-supplied';
import type { Fleet } from '../../adapters/store/fleet';
import { readNamedFile, readNamedText } from '../../adapters/system/files';
import type { Log } from '../../adapters/system/log';
import type { Operations } from '../../adapters/temporal/operations';
import type { Recurrence } from '../../adapters/temporal/schedules';
import { sweepsTooRarely, type Policy } from '../../model/certificates/lifetimes';
import { invalid } from '../../model/errors';
import type { ParentDefaults } from '../../model/proxies/plan';
import type { Settings } from '../../model/settings';
import { webhookUrl } from '../../model/values/addresses';
import { parseInput } from '../../model/values/parse';
import { millisecondsOf } from '../../model/values/quantities';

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
  };
}

export function renewalSchedule(policy: Policy, log: Log): Recurrence {
  const warning = sweepsTooRarely(policy);
  if (warning !== undefined) log.warn(warning);
  return { every: policy.every, input: {} };
}

export async function webhookIn({
  webhook,
  webhookFile,
}: Settings['certificates']): Promise<URL | undefined> {
  if (webhookFile === undefined) return webhook === undefined ? undefined : new URL(webhook);
  const setting = 'certificates.webhookFile';
  if (webhook !== undefined)
    throw invalid(`${setting}: has no use with certificates.webhook; give one of the two`);
  return new URL(parseInput(webhookUrl, await readNamedText(setting, webhookFile), setting));
}

async function caIn(setting: string, path: string | undefined): Promise<string | undefined> {
  return path === undefined ? undefined : readCaBundle(setting, await readNamedFile(setting, path));
}

/**
 * Recreates clusters' backup Schedules from their records, since Temporal's database may be new, as after a restore.
 */
export async function restoreBackupSchedules(fleet: Fleet, operations: Operations): Promise<void> {
  for (const { name, configuration } of await fleet.clusters.records.all())
    await operations.scheduleBackups(name, configuration.backup.every);
}
