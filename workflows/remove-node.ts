import { CancellationScope } from '@temporalio/workflow';
import { nodeRemoval } from '../model/node';
import type { RemovalResult } from '../model/views';
import { accept } from './lib/failures';
import { leave } from './lib/leaving';
import { holding } from './lib/lock';
import { rekeyProxiesOf } from './lib/revisions';
import { Runbook } from './lib/runbook';

/** Shuts a node out. It never waits for the host, which may be dead or stolen. */
export async function removeNode(input: unknown): Promise<RemovalResult & { name: string }> {
  const { name, destroyed } = accept(nodeRemoval, input);
  const run = new Runbook(`Remove ${name}`, { node: name });
  const cluster = await run.onServer("Read the node's record", (server) => server.requireNode({ name }));
  const leaving = cluster === undefined ? [] : await leave(run, cluster, name, destroyed);

  return holding(run, { kind: 'node', name }, 'evict', () =>
    // Stopping halfway would leave proxies that name a node which is gone.
    CancellationScope.nonCancellable(async () => {
      await run.onServer('Revoke its identity', (server) => server.revokeNode({ name, reason: 'removed' }));
      await run.onServer('Delete its record', (server) => server.deleteNode({ name }));
      const detached = await rekeyProxiesOf(run, name, 'detach');
      const warnings = detached.map(
        (fqdn) =>
          `${fqdn} has new keys and no node. Place it with "beachhead proxy set ${fqdn} --node NAME", or remove it.`,
      );
      return { name, state: 'removed' as const, warnings: [...leaving, ...warnings] };
    }),
  );
}
