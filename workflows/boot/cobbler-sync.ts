import {
  condition,
  defineUpdate,
  setHandler,
  workflowInfo,
  type ActivityOptions,
} from '@temporalio/workflow';
import { BOOT_OPERATIONS } from '../../model/boot/operations';
import { COBBLER_LOCKS, type CobblerServer, type Publication, type SyncRequest } from '../../model/boot/sync';
import { BeachheadError } from '../../model/errors';
import { splitSkipped } from '../../model/fleet/damage';
import { MAX_TARGETS } from '../../model/limits';
import { MESSAGES } from '../../model/operations/steps';
import { SECOND } from '../../model/values/quantities';
import { holding } from '../lib/lock';
import { operation } from '../lib/operation';
import type { Runbook } from '../lib/runbook';
import { deliverBootFiles } from './steps/delivery';

/** An unreachable Cobbler fails the sync after a few attempts. Waiting for it would hold up the trigger's uploads. */
const ON_COBBLER: ActivityOptions = {
  startToCloseTimeout: '6 hours',
  retry: { initialInterval: '1 second', maximumAttempts: 5 },
};

/** Cobbler's task includes its triggers, so the upload is usually here before the task has ended. */
const TRIGGER_WITHIN = 30 * SECOND;

type Upload = Omit<Publication, 'snapshot'> & { snapshot?: string };

/** Makes a snapshot of Cobbler's tree the newest, and brings it to the proxies that serve synced boot files. */
export const cobblerSync = operation(BOOT_OPERATIONS.cobblerSync, async (request, run) => {
  const { url, snapshot, serverNames, force, trigger, fqdns } = request;
  const operation = workflowInfo().workflowId;

  const { targets, warnings: skipped } = splitSkipped(
    await run.onServer('Choose the proxies', (server) => server.listTftpProxies({ fqdns })),
  );
  const upload: Upload =
    url === undefined
      ? { snapshot, serverNames, force, trigger, at: workflowInfo().startTime.getTime() }
      : await holding(run, COBBLER_LOCKS.task, 'wait', () => runCobbler(run, { ...request, url }));

  const tree = await holding(run, COBBLER_LOCKS.tree, 'wait', async () => {
    const label = upload.snapshot === undefined ? 'Find the newest snapshot' : 'Publish the snapshot';
    const newest = await run.onServer(label, (server) => server.publishBootTree({ ...upload, operation }));
    await run.onServer('Collect old blobs', async (server, { endAs }) => {
      if ((await server.collectBootBlobs()) === 0) endAs('skipped', 'there are none');
    });
    return newest;
  });

  const warnings = [
    ...skipped,
    targets.length === 0 &&
      'No proxy serves synced boot files. Turn that on with "beachhead proxy set FQDN --tftp-from sync".',
    targets.length > MAX_TARGETS &&
      `Only ${MAX_TARGETS} proxies are listed. The others fetch the tree by themselves.`,
  ].filter((warning) => warning !== false);
  return { ...tree, proxies: await deliverBootFiles(run, targets.slice(0, MAX_TARGETS), request), warnings };
});

/** Runs Cobbler's sync. The API hands the trigger's upload to this workflow, instead of starting another. */
async function runCobbler(run: Runbook, request: SyncRequest & CobblerServer): Promise<Upload> {
  const { url, user, passwordSecret, ca } = request;
  const cobbler = { url, user, passwordSecret, ca };
  const inbox: { open: boolean; upload?: Upload } = { open: true };
  setHandler(defineUpdate<boolean, [Upload]>(MESSAGES.upload), (upload) => {
    if (inbox.open) inbox.upload = upload;
    return inbox.open;
  });

  try {
    const task = await run.onServer(
      "Start Cobbler's sync",
      (server) => server.startCobblerSync(cobbler),
      ON_COBBLER,
    );
    await run.onServer(
      `Follow the task ${task}`,
      (server) => server.followCobblerTask({ ...cobbler, task }),
      ON_COBBLER,
    );

    return await run.step("Await the trigger's upload", async () => {
      await condition(() => inbox.upload !== undefined, TRIGGER_WITHIN);
      const { upload } = inbox;
      if (upload) return { ...upload, serverNames: request.serverNames ?? upload.serverNames };
      throw new BeachheadError(
        'CobblerFailed',
        'Cobbler has synced, and nothing uploaded its tree. Install infra/cobbler-trigger.sh on its machine.',
      );
    });
  } finally {
    inbox.open = false;
  }
}
