/** Turns the server's settings into Temporal Schedules, and into defaults for its background work. */

import type { Client } from '@temporalio/client';
import { readCaBundle } from '../../adapters/pki/user-supplied';
import type { Fleet } from '../../adapters/store/fleet';
import { readNamedFile, readNamedText } from '../../adapters/system/files';
import type { Log } from '../../adapters/system/log';
import type { Operations } from '../../adapters/temporal/operations';
import { reconcileSchedule, type Recurrence } from '../../adapters/temporal/schedules';
import { sweepsTooRarely, type Policy } from '../../model/certificates/lifetimes';
import { invalid } from '../../model/errors';
import type { ParentDefaults } from '../../model/proxies/plan';
import type { Settings } from '../../model/settings';
import { webhookUrl } from '../../model/values/addresses';
import { parseInput } from '../../model/values/parse';
import { DAY, millisecondsOf, MINUTE } from '../../model/values/quantities';
import type { ScheduledBackups } from '../../services/fleet/scheduled-backups';

export async function parentDefaults({ server, caFile }: Settings['parent']): Promise<ParentDefaults> {
  return { server, serverCa: await caIn('parent.caFile', caFile) };
}

export async function reconcileSchedules(
  client: Client,
  settings: Settings,
  { fleet, backups, log }: { fleet: Fleet; backups: ScheduledBackups; log: Log },
): Promise<void> {
  await reconcileSchedule(client, 'cobblerSync', await cobblerSchedule(settings.cobbler));
  await reconcileSchedule(client, 'renewCertificates', renewalSchedule(fleet.policy, log));
  await reconcileSchedule(client, 'collectGarbage', { every: DAY, input: {} });
  await reconcileSchedule(client, 'backUpServer', await backupSchedule(backups));
  // Its workflow never ends by itself. The Schedule starts another if it has been cancelled or terminated.
  await reconcileSchedule(client, 'watchHealth', { every: 5 * MINUTE, input: {}, startAtOnce: true });
}

async function backupSchedule(backups: ScheduledBackups): Promise<Recurrence | undefined> {
  const startAtOnce = await backups.begin();
  const facts = await backups.facts();
  return facts && { every: facts.every, input: {}, startAtOnce };
}

async function cobblerSchedule({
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

function renewalSchedule(policy: Policy, log: Log): Recurrence {
  const warning = sweepsTooRarely(policy);
  if (warning !== undefined) log.warn(warning);
  return { every: policy.every, input: {} };
}

export async function webhookIn(
  settings: Settings,
  group: 'certificates' | 'health',
): Promise<URL | undefined> {
  const { webhook, webhookFile } = settings[group];
  if (webhookFile === undefined) return webhook === undefined ? undefined : new URL(webhook);
  const setting = `${group}.webhookFile`;
  if (webhook !== undefined)
    throw invalid(`${setting}: has no use with ${group}.webhook; give one of the two`);
  return new URL(parseInput(webhookUrl, await readNamedText(setting, webhookFile), setting));
}

async function caIn(setting: string, path: string | undefined): Promise<string | undefined> {
  return path === undefined ? undefined : readCaBundle(setting, await readNamedFile(setting, path));
}

/**
 * Recreates clusters' backup Schedules from their records, since Temporal's database may be new, as after a restore.
 */
export async function restoreBackupSchedules(fleet: Fleet, operations: Operations): Promise<void> {
  for (const { name, configuration } of (await fleet.clusters.records.survey()).records)
    await operations.scheduleBackups(name, configuration.backup.every);
}
