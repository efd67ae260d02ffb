import { Mutex } from 'async-mutex';
import { cancellationSignal } from '../../adapters/gateway/cancellation';
import type { GatewayClient } from '../../adapters/gateway/client';
import { download } from '../../adapters/gateway/sealed-transfers';
import { hasQuorum } from '../../model/clusters/quorum';
import type { BootstrapReport, FencingToken } from '../../model/clusters/reports';
import { BeachheadError } from '../../model/errors';
import type { Membership } from '../../node/cluster/membership';
import type { SwarmServices } from '../../node/cluster/swarm/services';
import { withReaddressed } from '../../node/cluster/swarm/state';

/**
 * One lock for each target node. Two bootstrap tasks for the same node would get the same service name, as would an
 * attempt and its own retry.
 */
const bootstrapTasks = new Map<string, Mutex>();

/** The steps that only Swarm has. Most are for the nodes that somebody joins with plain `docker swarm join`. */
export const swarmActivities = (services: SwarmServices, membership: Membership, gateway: GatewayClient) =>
  ({
    /** Tries the change of address on a copy of this host's state, if it has one. */
    checkMove({ order, address }: { order: FencingToken; address: string }): Promise<void> {
      return membership.fenced(order, async (driver) => {
        if ((await driver.observe()).held?.role !== 'manager') return;
        await membership.withScratchFile(async (path) => {
          await driver.archive(path);
          await withReaddressed(path, address, () => Promise.resolve());
        });
      });
    },

    keepWorkers({ image }: { image: string }): Promise<void> {
      return services.keepWorkers(image);
    },

    stopKeepingWorkers(): Promise<void> {
      return services.stopKeepingWorkers();
    },

    /** With `slot`, the task delivers the join token in that slot. */
    runBootstrapTask({
      id,
      image,
      slot,
    }: {
      id: string;
      image: string;
      slot?: string;
    }): Promise<BootstrapReport> {
      const signal = cancellationSignal();
      const turn = bootstrapTasks.get(id) ?? new Mutex();
      bootstrapTasks.set(id, turn);
      return turn.runExclusive(async () => {
        // Retries would stay on this node's queue, where they cannot succeed. The workflow chooses another manager.
        if (!hasQuorum(await membership.observe('swarm')))
          throw new BeachheadError('NotManager', 'This node is no longer a manager with quorum.');
        return services.runBootstrapTask(
          id,
          image,
          slot === undefined ? undefined : await download(gateway, slot),
          signal,
        );
      });
    },
  }) as const;
