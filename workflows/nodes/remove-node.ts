import { CancellationScope } from '@temporalio/workflow';
import { BeachheadError, isErrorCode } from '../../model/errors';
import { NODE_OPERATIONS } from '../../model/nodes/operations';
import type { NodeName } from '../../model/values/names';
import { leave } from '../clusters/steps/leaving';
import { asFailure } from '../lib/failures';
import { holding } from '../lib/lock';
import { operation } from '../lib/operation';
import type { Runbook } from '../lib/runbook';
import { rekeyProxiesOf } from '../proxies/steps/revisions';

/**
 * Revokes a node first and deletes its record last, so that the removal can be run again from any point. It never waits
 * for the host, which may be dead or stolen.
 */
export const removeNode = operation(NODE_OPERATIONS.removeNode, async ({ name, destroyed }, run) => {
  const lock = { kind: 'node', name } as const;
  const cluster = await run.onServer('Revoke it and its proxies', (server) => server.shutOutNode({ name }));
  // Close the node before it leaves its cluster, or an open join could admit a host while that step waits.
  const close = (): Promise<void> =>
    run.onServer('Close it to hosts and proxies', (server) => server.closeNode({ name }));
  if (cluster !== undefined) await holding(run, lock, 'evict', close);
  const leaving = cluster === undefined ? [] : await leaveShutOut(run, cluster, name, destroyed);

  return holding(run, lock, 'evict', async () => {
    await close();
    const detached = await rekeyProxiesOf(run, name, 'detach');
    await run.onServer('Delete its record', (server) => server.deleteNode({ name }));
    const warnings = detached.map(
      (fqdn) =>
        `${fqdn} has new keys and no node. Place it with "beachhead proxy set ${fqdn} --node NAME", or remove it.`,
    );
    return { name, state: 'removed' as const, warnings: [...leaving, ...warnings] };
  });
});

async function leaveShutOut(
  run: Runbook,
  cluster: string,
  name: NodeName,
  destroyed: boolean,
): Promise<string[]> {
  try {
    return await leave(run, cluster, name, { destroyed, shutOut: true });
  } catch (error) {
    if (CancellationScope.current().consideredCancelled) throw error;
    const { type, message } = asFailure(error);
    throw new BeachheadError(
      isErrorCode(type) ? type : 'Internal',
      `${name} is shut out, but is still in ${cluster}. ${message} ` +
        `Run "beachhead node remove ${name}" again when that is fixed.`,
    );
  }
}
