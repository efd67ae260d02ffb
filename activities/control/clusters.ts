import { verify, X509Certificate } from 'node:crypto';
import { sha256 } from '../../adapters/pki/digest';
import { SLOT_LIFETIME, type Grant } from '../../adapters/store/slots';
import { notYet } from '../../adapters/temporal/worker-runtime';
import type { Backup, ChosenBackup } from '../../model/clusters/backups';
import { hasQuorum } from '../../model/clusters/quorum';
import type { ClusterRecord, MemberSettings } from '../../model/clusters/record';
import { replicaChallenge, type Dismissal } from '../../model/clusters/reports';
import { BeachheadError } from '../../model/errors';
import type { ImageSource } from '../../model/fleet/images';
import type { NodeName } from '../../model/values/names';
import { checkEnrolment } from '../../services/clusters/role-configuration';
import type { Services } from '../../services/services';

interface Named {
  name: string;
}

type OfMember = Named & { node: NodeName };

export const clusterActivities = ({ fleet, operations }: Services) => {
  const { clusters } = fleet;

  /**
   * A digest that changes whenever something that a waiting node depends on does. It is computed from the store,
   * without calling any site.
   */
  const digestOf = async (record: ClusterRecord, node: string): Promise<string> => {
    const reports = await clusters.currentReports(
      record,
      record.members.filter(({ name, role }) => role === 'manager' || name === node),
    );
    return sha256(
      JSON.stringify([
        record.revision,
        // Sorted, since the reports come in the order of their arrival, which changes at every check-in.
        [...reports]
          .map(([name, report]) => JSON.stringify([name, report.held, report.moved, hasQuorum(report)]))
          .sort(),
      ]),
    );
  };

  return {
    readCluster({ name }: Named): Promise<ClusterRecord> {
      return clusters.require(name);
    },

    findCluster({ name }: Named): Promise<ClusterRecord | undefined> {
      return clusters.records.get(name);
    },

    saveCluster(record: ClusterRecord): Promise<void> {
      return clusters.save(record);
    },

    makeClusterRoot({ name, id }: Named & { id: string }): Promise<void> {
      return clusters.makeRoot(name, id);
    },

    async shareClusterRoot({ name, node, slot }: OfMember & { slot: string }): Promise<void> {
      await fleet.slots.share(
        slot,
        node,
        Buffer.from(JSON.stringify(await clusters.root(name))),
        SLOT_LIFETIME,
      );
    },

    async checkUnclaimed({ name, id }: Named & { id: string }): Promise<void> {
      const other = (await clusters.records.survey()).records.find(
        (each) => each.id === id && each.name !== name,
      );
      if (other) throw new BeachheadError('Conflict', `That swarm is the cluster ${other.name} already.`);
    },

    async deleteCluster({ name }: Named): Promise<void> {
      await operations.scheduleBackups(name, undefined);
      await clusters.delete(name);
    },

    dismissReportedMembers({ name }: Named): Promise<string[]> {
      return clusters.dismissReported(name);
    },

    scheduleBackups({ name, every }: Named & { every: string }): Promise<void> {
      return operations.scheduleBackups(name, every);
    },

    /** Records which cluster a node is in, so that the gateway can find the cluster from the node's name. */
    async bindMember({ name, node, settings }: OfMember & { settings: MemberSettings }): Promise<void> {
      await checkEnrolment(fleet, name, node, settings);
      await clusters.memberships.put(node, { format: 1, cluster: name });
    },

    /** Stores a dismissal, which an offline node gets at its next check-in. */
    async recordDismissal({ name, node, dismissal }: OfMember & { dismissal: Dismissal }): Promise<void> {
      if ((await clusters.membershipOf(node))?.cluster !== name) return;
      await clusters.memberships.put(node, { format: 1, cluster: name, dismissal });
      await clusters.reports.delete(node);
    },

    /** Gives nothing unless the node has joined the fleet, and is not revoked. */
    async incarnationOf({ node }: { node: NodeName }): Promise<string | undefined> {
      const { identity, joinedAt } = (await fleet.nodes.get(node)) ?? {};
      if (!identity || joinedAt === undefined) return undefined;
      return (await fleet.revocations.has({ kind: 'node', name: node, ...identity }))
        ? undefined
        : identity.incarnation;
    },

    async firstFreeName({ names }: { names: NodeName[] }): Promise<NodeName> {
      for (const name of names) if (!(await fleet.nodes.has(name)) && !(await clusters.of(name))) return name;
      throw new BeachheadError(
        'Conflict',
        `The names ${names.join(', ')} are all taken. Join this host with "beachhead node add".`,
      );
    },

    workerImage(): Promise<ImageSource | undefined> {
      return fleet.images.findForSwarm();
    },

    async verifyReplica({
      name,
      node,
      nonce,
      proof,
    }: OfMember & { nonce: string; proof: string }): Promise<boolean> {
      const { publicKey } = new X509Certificate((await clusters.root(name)).certificate);
      return verify(
        'sha256',
        Buffer.from(replicaChallenge(node, nonce)),
        publicKey,
        Buffer.from(proof, 'base64'),
      );
    },

    async clusterDigest({ name, node }: OfMember): Promise<string> {
      return digestOf(await clusters.require(name), node);
    },

    async awaitClusterChange({ name, node, digest }: OfMember & { digest: string }): Promise<void> {
      if ((await digestOf(await clusters.require(name), node)) === digest)
        throw notYet(`${name} has not changed`);
    },

    grantSlot({ slot, ...terms }: Grant & { slot: string }): Promise<void> {
      return fleet.slots.grant(slot, terms, SLOT_LIFETIME);
    },

    withdrawSlot({ slot }: { slot: string }): Promise<void> {
      return fleet.slots.withdraw(slot);
    },

    async keepBackup({
      name,
      slot,
      keep,
      backup,
    }: Named & { slot: string; keep: number; backup: Omit<Backup, 'size'> }): Promise<Backup> {
      const kept = { ...backup, size: (await fleet.slots.contents.describe(slot)).size };
      await clusters.backups.add(name, kept, () => fleet.slots.contents.open(slot));
      await clusters.backups.prune(name, keep);
      return kept;
    },

    readBackup({ name, id }: Named & { id: string }): Promise<ChosenBackup> {
      return clusters.backups.require(name, id);
    },

    async shareBackup({ name, node, id, slot }: OfMember & { id: string; slot: string }): Promise<void> {
      await fleet.slots.share(slot, node, clusters.backups.open(name, id), SLOT_LIFETIME);
    },
  } as const;
};
