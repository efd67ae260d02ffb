import { cancellationSignal } from '@temporalio/activity';
import { sign } from 'node:crypto';
import { rm, stat } from 'node:fs/promises';
import type { GatewayClient } from '../../adapters/gateway/client';
import { downloadFile, uploadFile } from '../../adapters/gateway/file-transfers';
import { download, fetchKit, upload } from '../../adapters/gateway/sealed-transfers';
import { sha256OfFile } from '../../adapters/pki/digest';
import type { DriverName } from '../../model/clusters/drivers';
import { hasQuorum } from '../../model/clusters/quorum';
import {
  keyAndCertificate,
  replicaChallenge,
  type Arrival,
  type Dismissal,
  type Examination,
  type HostArchive,
  type MemberReport,
  type Order,
  type Peer,
} from '../../model/clusters/reports';
import { hasCode } from '../../model/errors';
import { parseJson } from '../../model/values/parse';
import { addressesOf, hostAddresses } from '../../node/cluster/addresses';
import type { Seat } from '../../node/cluster/driver';
import type { Membership } from '../../node/cluster/membership';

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

    /** The slot has the root, for a driver whose CA that is. */
    initCluster({
      order,
      arrival,
      slot,
    }: Ordered & { arrival: Arrival; slot?: string }): Promise<MemberReport> {
      const { incarnation } = order;
      return membership.obey(order, async (driver) => {
        const report = await enter(
          order,
          ({ madeFor, held }) => madeFor === incarnation && held?.id !== undefined,
          async () => {
            const root =
              slot === undefined
                ? undefined
                : parseJson(keyAndCertificate, String(await download(gateway, slot)), "the cluster's root");
            // Written first: a cluster that is found here after a crash must be known for ours.
            await standing.change({ made: { incarnation } });
            await driver.init(arrival, root).catch(async (error: unknown) => {
              if (!hasCode(error, 'Unavailable')) await standing.change({ made: undefined });
              throw error;
            });
          },
        );
        await standing.change({ made: { incarnation, clusterId: report.held?.clusterId } });
        return report;
      });
    },

    async shareAdmission({
      order,
      slot,
      guest,
    }: Ordered & { slot: string; guest: Pick<Arrival, 'name' | 'role'> }): Promise<void> {
      await upload(gateway, slot, await membership.obey(order, (driver) => driver.admission(guest)));
    },

    joinCluster({
      order,
      slot,
      clusterId,
      adopted,
      arrival,
    }: Ordered & {
      slot: string;
      clusterId: string;
      adopted?: boolean;
      arrival: Arrival;
    }): Promise<MemberReport> {
      return membership.obey(order, async (driver) => {
        const admission = await download(gateway, slot);
        return enter(
          order,
          ({ held }) => held?.clusterId === clusterId && held.id !== undefined,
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
      return membership.obey(order, async (driver) => {
        const kit = await fetchKit(gateway);
        await standing.change({ followed: order.generation });
        await membership.containers.converge(kit);
        const key = await (driver.rootKey ? driver.rootKey() : membership.containers.rootKey());
        return key && sign('sha256', Buffer.from(replicaChallenge(node, nonce)), key).toString('base64');
      });
    },

    dismissMember(dismissal: Dismissal): Promise<void> {
      return membership.dismiss(dismissal);
    },

    /**
     * Archives a manager's state, and reads how far its log goes. With a slot the archive stays on the host, for
     * `uploadArchive`. The two are apart so that a slow link holds up no other step.
     */
    examineMember({
      order,
      slot,
      reason = 'recovery',
      endpoint,
    }: Ordered & {
      slot?: string;
      /** A worker of release 1 reads the log only if it is asked to. */
      readLog: true;
      reason?: 'recovery' | 'backup';
      endpoint?: string;
    }): Promise<Examination> {
      return membership.obey(order, async (driver) => {
        const report = {
          ...(await membership.observe(order.driver)),
          addresses: hostAddresses(),
          endpointAddresses: endpoint === undefined ? undefined : await addressesOf(endpoint),
        };
        if (report.held?.role !== 'manager') return report;
        if (slot === undefined) {
          return membership.withScratchFile(async (path) => {
            await driver.archive(path);
            return { ...report, progress: await driver.progressOf(path) };
          });
        }
        if (hasQuorum(report)) await driver.flush?.();
        const name = await membership.archive(order, reason);
        const path = membership.pathOfArchive(name);
        const [progress, digest, { size }] = await Promise.all([
          driver.progressOf(path),
          sha256OfFile(path),
          stat(path),
        ]);
        return { ...report, progress, archive: { name, digest, size } };
      });
    },

    /** A try that is cut leaves its parts with the server, and the next goes on from there. */
    async uploadArchive({
      slot,
      archive,
      keep,
    }: {
      slot: string;
      archive: HostArchive;
      keep: boolean;
    }): Promise<void> {
      const path = membership.pathOfArchive(archive.name);
      await uploadFile(gateway, slot, path, archive, cancellationSignal());
      if (!keep) await rm(path, { force: true });
    },

    /** With a slot, from the backup that is there. */
    async forceCluster({
      order,
      clusterId,
      arrival,
      slot,
    }: Ordered & { clusterId: string; arrival: Arrival; slot?: string }): Promise<MemberReport> {
      // Forcing again, once others have joined, would throw them out.
      const isDue = async (): Promise<boolean> => (await standing.read())?.forced !== order.generation;
      const backup =
        slot !== undefined && (await membership.obey(order, isDue))
          ? await downloadFile(gateway, slot, membership.downloads, cancellationSignal())
          : undefined;
      return membership.obey(order, async (driver) => {
        if (await isDue()) {
          if (backup !== undefined) await membership.leave(order, () => true);
          await driver.force(clusterId, arrival, backup);
          await standing.change({ forced: order.generation });
        }
        await rm(membership.downloads, { recursive: true, force: true });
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
