import { pathOf } from '../../model/certificates/requests';
import { BeachheadError } from '../../model/errors';
import { Damage } from '../../model/fleet/damage';
import { MAX_BYTES } from '../../model/limits';
import type { JoinRequest } from '../../model/nodes/join';
import type { NodeRecord } from '../../model/nodes/record';
import type { Fqdn, NodeName } from '../../model/values/names';
import { MINUTE } from '../../model/values/quantities';
import { checkEnrolment } from '../clusters/role-configuration';
import { shutOutNode } from '../fleet/shutting-out';
import type { Services } from '../services';
import { checkSecretsOf } from './join-tokens';

interface Named {
  name: NodeName;
}

/** The changes that joins and removals make to a node's record. */
export const nodeRecords = ({ fleet }: Services) => {
  const revoke = async ({ name, identity }: NodeRecord, reason: string): Promise<void> => {
    if (identity)
      await fleet.revocations.add({ kind: 'node', name, incarnation: identity.incarnation }, reason);
  };

  return {
    /** Gives the node's cluster, as `openJoin` does. */
    async requireNode({ name }: Named): Promise<string | undefined> {
      await fleet.requireNode(name);
      return (await fleet.clusters.of(name))?.record.name;
    },

    async openJoin(join: {
      request: JoinRequest;
      operation: string;
      invitation: string;
    }): Promise<string | undefined> {
      const { name, cluster, replace } = join.request;
      await fleet.hold.refuse('Conflict');
      if (cluster !== undefined) await checkEnrolment(fleet, cluster, name, join.request);
      // The line then has the HTTP proxy that "node set" gave, and the old one's secret may have been removed.
      const replaced = (await fleet.nodeHttpProxies.has(name)) && {
        httpProxy: undefined,
        httpProxySecret: undefined,
      };
      await checkSecretsOf({ ...join.request, ...replaced }, fleet.secrets);
      const before = await fleet.nodes.get(name);
      // A revoked node's proxies were revoked with it, and only --replace gives them new keys.
      if (
        !replace &&
        before?.identity &&
        (await fleet.revocations.has({ kind: 'node', name, ...before.identity }))
      )
        throw new BeachheadError(
          'Conflict',
          `${name} is revoked. Run "beachhead node add ${name} --replace".`,
        );
      await fleet.nodes.put(name, {
        ...before,
        format: 1,
        name,
        removing: undefined,
        join: { ...join, state: 'open' },
      });
      return cluster ?? (await fleet.clusters.of(name))?.record.name;
    },

    /** Binds the node's name to the winning key. A node has one key, so any earlier one is revoked. */
    async admitNode({
      name,
      identity,
    }: Named & { identity: NonNullable<NodeRecord['identity']> }): Promise<void> {
      const record = await fleet.requireNode(name);
      if (record.identity?.incarnation === identity.incarnation) return;
      await revoke(record, 'joined again with another key');
      await fleet.nodes.put(name, { ...record, identity });
    },

    async closeJoin({
      name,
      invitation,
      failure,
    }: Named & { invitation: string; failure?: string }): Promise<void> {
      const record = await fleet.nodes.get(name);
      if (record?.join.invitation !== invitation) return;
      if (failure === undefined) {
        const join = { ...record.join, state: 'done' as const };
        return fleet.nodes.put(name, { ...record, joinedAt: new Date().toISOString(), join });
      }
      // If a first join fails, revoke the identity that it may have issued, so that the host keeps no access.
      if (record.joinedAt === undefined) await revoke(record, 'its join failed');
      const identity = record.joinedAt === undefined ? undefined : record.identity;
      return fleet.nodes.put(name, {
        ...record,
        identity,
        join: { ...record.join, state: 'failed', failure },
      });
    },

    async revokeNode({ name, reason }: Named & { reason: string }): Promise<void> {
      await shutOutNode(fleet, name, reason);
      const record = await fleet.nodes.get(name);
      if (record) await fleet.nodes.put(name, { ...record, identity: undefined, joinedAt: undefined });
    },

    /** Needs no lock. Gives the node's cluster. */
    async shutOutNode({ name }: Named): Promise<string | undefined> {
      // Release 1 deleted the node's record first, so an interrupted removal may have left proxies on a node that has
      // no record. Let the removal continue in that case.
      if ((await shutOutNode(fleet, name, 'removed')).length === 0)
        await fleet.requireOnRecord({ kind: 'node', name });
      try {
        return (await fleet.clusters.of(name))?.record.name;
      } catch (error) {
        // The removal goes on to the cluster's step, which fails on the same record and says that the node is shut out.
        const membership = error instanceof Damage && (await fleet.clusters.memberships.get(name));
        if (!membership) throw error;
        return membership.cluster;
      }
    },

    /** Marks the node as being removed, and revokes it again, since a join may have admitted another host meanwhile. */
    async closeNode({ name }: Named): Promise<void> {
      const record = await fleet.nodes.getIfSound(name);
      if (record) await fleet.nodes.put(name, { ...record, removing: true });
      await shutOutNode(fleet, name, 'removed');
    },

    /** The record goes last, so that a removal which is cut short can be run again. */
    async deleteNode({ name }: Named): Promise<void> {
      await fleet.renewalFailures.delete(pathOf({ role: 'node', name }));
      await fleet.secrets.dropStashOf({ kind: 'node', name });
      for (const records of [
        fleet.nodeAccess,
        fleet.nodeSettings,
        fleet.nodeHttpProxies,
        fleet.uplinkReports.node,
        fleet.identities.node,
        fleet.contacts,
        fleet.nodes,
      ])
        await records.delete(name);
    },

    listProxiesOn({ name }: Named): Promise<Fqdn[]> {
      return fleet.proxiesOn(name);
    },

    async grantLogSlot({ name, slot }: Named & { slot: string }): Promise<void> {
      await fleet.requireNode(name);
      await fleet.slots.grant(slot, { node: name, maxBytes: MAX_BYTES.logs }, 15 * MINUTE);
    },
  } as const;
};
