import { cancellationSignal } from '@temporalio/activity';
import { createReadStream } from 'node:fs';
import { hostAddresses } from '../../adapters/cluster/addresses';
import type { Arrival, Seat } from '../../adapters/cluster/driver';
import type { Membership } from '../../adapters/cluster/membership';
import { writeAtomically } from '../../adapters/files';
import type { GatewayClient } from '../../adapters/site/gateway-client';
import { download, fetchKit, upload } from '../../adapters/site/parcels';
import { readCapped } from '../../adapters/streams';
import type { ClusterConfiguration } from '../../model/cluster/configuration';
import type { DriverName } from '../../model/cluster/record';
import {
  replicaChallenge,
  type Dismissal,
  type Examination,
  type MemberReport,
  type Order,
  type Peer,
} from '../../model/cluster/site';
import { hasCode } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';

interface Ordered {
  order: Order;
}

/** A node's steps in its cluster, whatever the driver. */
export const clusterActivities = (membership: Membership, gateway: GatewayClient) => {
  const { standing } = membership;

  /** A host that has got as far as `isDone` is left alone, and any other state is archived first. */
  const enter = async (
    order: Order,
    isDone: (report: MemberReport) => boolean,
    begin: () => Promise<void>,
  ): Promise<MemberReport> => {
    if (!isDone(await membership.observe(order.driver))) {
      await membership.leave(order, () => true);
      await begin();
    }
    return membership.observe(order.driver);
  };

  return {
    /** With no order, for a node that is not in the cluster's record yet. */
    async observeCluster({ driver, order }: { driver: DriverName; order?: Order }): Promise<MemberReport> {
      if (order) await standing.accept(order);
      return membership.observe(driver);
    },

    checkHost({ order }: Ordered): Promise<void> {
      return membership.obey(order, (driver) => driver.check());
    },

    initCluster({
      order,
      configuration,
      ...arrival
    }: Ordered & Arrival & { configuration: ClusterConfiguration }): Promise<MemberReport> {
      const { incarnation } = order;
      return membership.obey(order, async (driver) => {
        const report = await enter(
          order,
          ({ madeFor, held }) => madeFor === incarnation && held?.clusterId !== undefined,
          async () => {
            // Written first: a cluster that is found here after a crash must be known for ours.
            await standing.change({ made: { incarnation } });
            await driver.init(arrival, configuration).catch(async (error: unknown) => {
              if (!hasCode(error, 'Unavailable')) await standing.change({ made: undefined });
              throw error;
            });
          },
        );
        await standing.change({ made: { incarnation, clusterId: report.held?.clusterId } });
        return report;
      });
    },

    async shareAdmission({ order, slot }: Ordered & { slot: string }): Promise<void> {
      await upload(gateway, slot, await membership.obey(order, (driver) => driver.admission()));
    },

    /** `spentId` is an id in this cluster that the host must not go on with. */
    joinCluster({
      order,
      slot,
      clusterId,
      spentId,
      adopted,
      ...arrival
    }: Ordered &
      Arrival & {
        slot: string;
        clusterId: string;
        spentId?: string;
        adopted?: boolean;
      }): Promise<MemberReport> {
      return membership.obey(order, async (driver) => {
        const admission = await download(gateway, slot);
        return enter(
          order,
          ({ held }) => held?.clusterId === clusterId && held.id !== spentId,
          async () => {
            await standing.change({
              made: adopted ? undefined : { incarnation: order.incarnation, clusterId },
            });
            await driver.join(admission, arrival);
          },
        );
      });
    },

    leaveCluster({ order, id }: Ordered & { id: string }): Promise<void> {
      return membership.obey(order, () => membership.leave(order, ({ held }) => held?.id === id));
    },

    seatMember({ order, ...seat }: Ordered & Seat): Promise<Peer | undefined> {
      const signal = cancellationSignal();
      return membership.obey(order, (driver) => driver.seat(seat, signal));
    },

    unseatMember({ order, id }: Ordered & { id: string }): Promise<void> {
      const signal = cancellationSignal();
      return membership.obey(order, (driver) => driver.unseat(id, signal));
    },

    forgetMembers({ order, ids }: Ordered & { ids: string[] }): Promise<void> {
      const signal = cancellationSignal();
      return membership.obey(order, async (driver) => {
        for (const id of ids) {
          await driver.unseat(id, signal);
          await driver.forget(id);
        }
      });
    },

    /** Runs what the server has for this node's role. A manager answers with its proof that it holds the root. */
    async equipMember({
      order,
      node,
      nonce,
    }: Ordered & { node: string; nonce: string }): Promise<string | undefined> {
      // A slow pull must not keep a recovery waiting. What the server wants may change meanwhile, so it is asked again.
      await membership.containers.fetchImages(await fetchKit(gateway));
      return membership.obey(order, async () => {
        const kit = await fetchKit(gateway);
        await standing.change({ followed: order.generation });
        await membership.containers.converge(kit);
        return kit.controller && membership.containers.signAsReplica(replicaChallenge(node, nonce));
      });
    },

    dismissMember(dismissal: Dismissal): Promise<void> {
      return membership.dismiss(dismissal);
    },

    /** Archives a manager's state, to read how far its log goes, or to upload it, or both. */
    examineMember({
      order,
      slot,
      readLog,
    }: Ordered & { slot?: string; readLog: boolean }): Promise<Examination> {
      return membership.obey(order, async (driver) => {
        const report = { ...(await membership.observe(order.driver)), addresses: hostAddresses() };
        if (report.held?.role !== 'manager') return report;
        return membership.withScratchFile(async (path) => {
          await driver.archive(path);
          const sending = async (): Promise<void> => {
            if (slot !== undefined)
              await upload(
                gateway,
                slot,
                await readCapped(createReadStream(path), MAX_BYTES.clusterState, "The cluster's state"),
              );
          };
          const [progress] = await Promise.all([readLog ? driver.progressOf(path) : undefined, sending()]);
          return { ...report, progress };
        });
      });
    },

    /** With a slot, from the backup that is there. */
    forceCluster({
      order,
      clusterId,
      slot,
    }: Ordered & { clusterId: string; slot?: string }): Promise<MemberReport> {
      return membership.obey(order, async (driver) => {
        // Forcing again, once others have joined, would throw them out.
        if ((await standing.read())?.forced !== order.generation) {
          if (slot === undefined) await driver.force(clusterId);
          else {
            await membership.withScratchFile(async (path) => {
              await writeAtomically(path, await download(gateway, slot));
              await membership.leave(order, () => true);
              await driver.force(clusterId, path);
            });
          }
          await standing.change({ forced: order.generation });
        }
        return membership.observe(order.driver);
      });
    },

    async stampGeneration({ order }: Ordered): Promise<void> {
      await membership.obey(order, (driver) => driver.stamp(order.generation));
      await standing.change({ followed: order.generation });
    },

    rotateJoinTokens({ order }: Ordered): Promise<void> {
      return membership.obey(order, (driver) => driver.rotateTokens());
    },
  } as const;
};
