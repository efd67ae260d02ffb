import { cancellationSignal } from '@temporalio/activity';
import { Mutex } from 'async-mutex';
import type { SwarmServices } from '../../adapters/cluster/swarm/services';
import type { GatewayClient } from '../../adapters/site/gateway-client';
import { download } from '../../adapters/site/parcels';
import type { EnvoyReport } from '../../model/cluster/site';

/** Two envoys to one node would have one name, as would a step and its own late retry. */
const envoys = new Map<string, Mutex>();

/** A Swarm manager's steps for the nodes that somebody joins with plain `docker swarm join`. */
export const swarmActivities = (services: SwarmServices, gateway: GatewayClient) =>
  ({
    keepWorkers({ image }: { image: string }): Promise<void> {
      return services.keepWorkers(image);
    },

    stopKeepingWorkers(): Promise<void> {
      return services.stopKeepingWorkers();
    },

    /** With a slot, the envoy takes the join token that is there. */
    sendEnvoy({ id, image, slot }: { id: string; image: string; slot?: string }): Promise<EnvoyReport> {
      const signal = cancellationSignal();
      const turn = envoys.get(id) ?? new Mutex();
      envoys.set(id, turn);
      return turn.runExclusive(async () =>
        services.sendEnvoy(id, image, slot === undefined ? undefined : await download(gateway, slot), signal),
      );
    },
  }) as const;
