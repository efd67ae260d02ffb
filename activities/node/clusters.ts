import { sign } from 'node:crypto';
import { rm, stat } from 'node:fs/promises';
import { cancellationSignal } from '../../adapters/gateway/cancellation';
import type { GatewayClient } from '../../adapters/gateway/client';
import { downloadFile, uploadFile } from '../../adapters/gateway/file-transfers';
import { download, fetchRoleConfiguration, upload } from '../../adapters/gateway/sealed-transfers';
import { sha256OfFile } from '../../adapters/pki/digest';
import type { DriverName } from '../../model/clusters/drivers';
import { hasQuorum } from '../../model/clusters/quorum';
import {
  keyAndCertificate,
  replicaChallenge,
  type Dismissal,
  type Examination,
  type FencingToken,
  type HostArchive,
  type JoinSettings,
  type MemberReport,
  type Peer,
} from '../../model/clusters/reports';
import { hasCode } from '../../model/errors';
import { ipAddress } from '../../model/values/addresses';
import { parseJson } from '../../model/values/parse';
import type { MemberRoleChange } from '../../node/cluster/driver';
import type { Membership } from '../../node/cluster/membership';
import { addressesOf, addressToward, hasAddress, hostAddresses } from '../../node/host/addresses';

interface Fenced {
  order: FencingToken;
}

/** A node's steps in its cluster, whatever the driver. */
export const clusterActivities = (membership: Membership, gateway: GatewayClient) => {
  const { memberState } = membership;

  /** Unless `isDone` already holds, archives and leaves any cluster state on the host, and then runs `begin`. */
  const enter = async (
    order: FencingToken,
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
    /** `order`, the fencing token, is absent for a node that is not in the cluster's record yet. */
    async observeCluster({
      driver,
      order,
    }: {
      driver: DriverName;
      order?: FencingToken;
    }): Promise<MemberReport> {
      if (order) await memberState.accept(order);
      return membership.observe(driver);
    },

    checkHost({ order }: Fenced): Promise<void> {
      return membership.fenced(order, (driver) => driver.check());
    },

    /** `slot` holds the cluster's root CA, for a driver that uses the root as its own CA. */
    initCluster({
      order,
      arrival,
      slot,
    }: Fenced & { arrival: JoinSettings; slot?: string }): Promise<MemberReport> {
      const { incarnation } = order;
      return membership.fenced(order, async (driver) => {
        const report = await enter(
          order,
          ({ madeFor, held }) => madeFor === incarnation && held?.id !== undefined,
          async () => {
            const root =
              slot === undefined
                ? undefined
                : parseJson(keyAndCertificate, String(await download(gateway, slot)), "the cluster's root");
            // Write this before the init, so that a cluster that is found here after a crash is recognised as ours.
            await memberState.change({ made: { incarnation } });
            await driver.init(arrival, root).catch(async (error: unknown) => {
              if (!hasCode(error, 'Unavailable')) await memberState.change({ made: undefined });
              throw error;
            });
          },
        );
        await memberState.change({ made: { incarnation, clusterId: report.held?.clusterId } });
        return report;
      });
    },

    /** Puts in the slot the join credentials for `guest`, the node that is about to join. */
    async shareAdmission({
      order,
      slot,
      guest,
    }: Fenced & { slot: string; guest: Pick<JoinSettings, 'name' | 'role'> }): Promise<void> {
      await upload(gateway, slot, await membership.fenced(order, (driver) => driver.admission(guest)));
    },

    joinCluster({
      order,
      slot,
      clusterId,
      adopted,
      arrival,
    }: Fenced & {
      slot: string;
      clusterId: string;
      adopted?: boolean;
      arrival: JoinSettings;
    }): Promise<MemberReport> {
      return membership.fenced(order, async (driver) => {
        const admission = await download(gateway, slot);
        return enter(
          order,
          ({ held }) => held?.clusterId === clusterId && held.id !== undefined,
          async () => {
            await memberState.change({
              made: adopted ? undefined : { incarnation: order.incarnation, clusterId },
              advertise: arrival.advertise,
            });
            await driver.join(admission, arrival);
          },
        );
      });
    },

    leaveCluster({ order, id }: Fenced & { id: string }): Promise<void> {
      return membership.fenced(order, () => membership.leave(order, ({ held }) => held?.id === id));
    },

    confirmMember({ order, ...change }: Fenced & MemberRoleChange): Promise<Peer | undefined> {
      const signal = cancellationSignal();
      return membership.fenced(order, (driver) => driver.confirm(change, signal));
    },

    removeVoter({ order, id }: Fenced & { id: string }): Promise<void> {
      const signal = cancellationSignal();
      return membership.fenced(order, (driver) => driver.removeVoter(id, signal));
    },

    forgetMembers({ order, ids }: Fenced & { ids: string[] }): Promise<void> {
      const signal = cancellationSignal();
      return membership.fenced(order, async (driver) => {
        for (const id of ids) {
          await driver.removeVoter(id, signal);
          await driver.forget(id);
        }
      });
    },

    /**
     * Applies the configuration for this node's role. A manager returns a signature that proves it has the root's key.
     */
    async applyRoleConfiguration({
      order,
      node,
      nonce,
    }: Fenced & { node: string; nonce: string }): Promise<string | undefined> {
      // Pull outside `fenced`, so that a slow pull cannot block a recovery's steps. The configuration may change
      // meanwhile, so it is fetched again inside.
      await membership.containers.fetchImages(await fetchRoleConfiguration(gateway));
      return membership.fenced(order, async (driver) => {
        const configuration = await fetchRoleConfiguration(gateway);
        await memberState.change({ followed: order.generation });
        await membership.containers.converge(configuration);
        const key = await (driver.rootKey ? driver.rootKey() : membership.containers.rootKey());
        return key && sign('sha256', Buffer.from(replicaChallenge(node, nonce)), key).toString('base64');
      });
    },

    dismissMember(dismissal: Dismissal): Promise<void> {
      return membership.dismiss(dismissal);
    },

    /**
     * Archives a manager's state, and reads how far its log goes. With a slot, the archive is kept on the host for
     * `uploadArchive`. The upload is a separate activity so that a slow link blocks no other step.
     */
    examineMember({
      order,
      slot,
      reason = 'recovery',
      endpoint,
    }: Fenced & {
      slot?: string;
      /** A worker of release 1 reads the log only if it is asked to. */
      readLog: true;
      reason?: 'recovery' | 'backup';
      endpoint?: string;
    }): Promise<Examination> {
      return membership.fenced(order, async (driver) => {
        const observed = await membership.observe(order.driver);
        const report = {
          ...observed,
          addresses: await addressesWith(observed.held?.address),
          defaultAddress: ipAddress.safeParse(await addressToward()).data,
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

    /**
     * The server keeps the bytes of an interrupted attempt, and the next attempt resumes after them. If the window is
     * closed, this returns the time at which it opens.
     */
    async uploadArchive({
      slot,
      archive,
      keep,
      inWindow,
    }: {
      slot: string;
      archive: HostArchive;
      keep: boolean;
      inWindow?: boolean;
    }): Promise<number | undefined> {
      const path = membership.pathOfArchive(archive.name);
      const opens = await uploadFile(gateway, slot, { ...archive, path, inWindow }, cancellationSignal());
      if (opens === undefined && !keep) await rm(path, { force: true });
      return opens;
    },

    /** Forces a new cluster from this manager's state or, with `slot`, from the backup in that slot, at `address` if given. */
    async forceCluster({
      order,
      clusterId,
      arrival,
      slot,
      address,
    }: Fenced & {
      clusterId: string;
      arrival: JoinSettings;
      slot?: string;
      address?: string;
    }): Promise<MemberReport> {
      // Force only once in each generation. Forcing again would throw out the managers that have joined since.
      const isDue = async (): Promise<boolean> => (await memberState.read())?.forced !== order.generation;
      const backup =
        slot !== undefined && (await membership.fenced(order, isDue))
          ? await downloadFile(gateway, slot, membership.downloads, cancellationSignal())
          : undefined;
      return membership.fenced(order, async (driver) => {
        if (await isDue()) {
          if (backup !== undefined) await membership.leave(order, () => true);
          await driver.force(
            clusterId,
            arrival,
            backup === undefined ? undefined : { archive: backup, address },
          );
          await memberState.change({ forced: order.generation });
        }
        await rm(membership.downloads, { recursive: true, force: true });
        return membership.observe(order.driver);
      });
    },

    async stampGeneration({ order }: Fenced): Promise<void> {
      await membership.fenced(order, (driver) => driver.stamp(order.generation));
      await memberState.change({ followed: order.generation });
    },

    rotateJoinTokens({ order }: Fenced): Promise<void> {
      return membership.fenced(order, (driver) => driver.rotateTokens());
    },
  } as const;
};

/** The advertised address must count while its cable has no link, or a recovery would move the cluster off it. */
async function addressesWith(advertised: string | undefined): Promise<string[]> {
  const own = advertised !== undefined && (await hasAddress(advertised)) ? [advertised] : [];
  return [...new Set([...own, ...hostAddresses()])].slice(0, 200);
}
