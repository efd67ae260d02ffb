import { randomUUID, X509Certificate } from 'node:crypto';
import { keyOf } from '../../adapters/pki/certificates';
import { BeachheadError } from '../../model/errors';
import { MAX_CHECK_IN_BYTES } from '../../model/nodes/check-in';
import { joinRequest } from '../../model/nodes/join';
import { revision, revisionsOf, viewOfProxy, type ProxyRecord } from '../../model/proxies/record';
import type { Fqdn, NodeName } from '../../model/values/names';
import { MINUTE } from '../../model/values/quantities';
import type { ProxyView } from '../../model/views';
import { RecordCopies } from '../proxies/record-copies';
import type { Services } from '../services';
import { requireUnknownNode, requireUnknownProxy } from './unknown-sites';

interface CopyInSlot {
  fqdn: Fqdn;
  slot: string;
}

/** Puts on record the nodes and proxies that run and that the store lacks. */
export const adoptions = ({ fleet, revisions }: Services) =>
  ({
    /** Records the unknown host that has checked in under this name as the node. It keeps its key. */
    async recordUnknownNode({ name, operation }: { name: NodeName; operation: string }): Promise<void> {
      const before = await fleet.nodes.get(name);
      if (before?.join.operation !== operation) {
        const { incarnation, certificate } = await requireUnknownNode(fleet, name);
        if (before?.identity)
          await fleet.revocations.add({ kind: 'node', name, ...before.identity }, 'another host was adopted');
        const invitation = randomUUID();
        await fleet.identities.node.begin({ name, incarnation }, certificate);
        await fleet.nodes.put(name, {
          format: 1,
          name,
          joinedAt: new Date().toISOString(),
          identity: { incarnation, invitation, keyDigest: keyOf(new X509Certificate(certificate)).keyDigest },
          join: {
            operation,
            invitation,
            state: 'done',
            request: before?.join.request ?? joinRequest.parse({ name }),
          },
        });
      }
      await fleet.unknown.delete({ kind: 'node', name });
    },

    /**
     * Lets the proxy's node upload its copy of the record. Returns that node, and the node that the store's record
     * names.
     */
    async grantCopySlot({ fqdn, slot }: CopyInSlot): Promise<{ node: NodeName; formerNode?: NodeName }> {
      const node = await requireUnknownProxy(fleet, fqdn);
      await fleet.slots.grant(slot, { node, maxBytes: MAX_CHECK_IN_BYTES }, 15 * MINUTE);
      return { node, formerNode: (await fleet.proxies.get(fqdn))?.current?.spec.node };
    },

    /** Makes the node's copy the proxy's record, replacing any record that was restored from the backup. */
    async recordCopy({ fqdn, slot, node }: CopyInSlot & { node: NodeName }): Promise<ProxyView> {
      const copy = new RecordCopies(fleet).open(fqdn, String(await fleet.slots.read(slot)));
      const { spec, incarnation } = copy.revision;
      // A node could keep the copy of a proxy that was moved or removed, and use it to get that proxy back.
      if (
        spec.node !== node ||
        (await fleet.revocations.wasRevokedHere({ kind: 'proxy', name: fqdn, incarnation }))
      )
        throw new BeachheadError(
          'Conflict',
          `The copy that ${node} has is of a proxy that was moved or removed. Give its settings with "beachhead proxy add" or "proxy set".`,
        );

      for (const [name, value] of Object.entries(copy.secrets)) await fleet.secrets.setIfAbsent(name, value);
      const current = revision.parse(await revisions.pack(fqdn, { ...copy.revision, operation: '' }));
      for (const older of revisionsOf(await fleet.proxies.get(fqdn)))
        if (older.incarnation !== incarnation)
          await fleet.revocations.add({ kind: 'proxy', name: fqdn, ...older }, 'no longer in use');
      const record: ProxyRecord = { format: 1, fqdn, current };
      await fleet.proxies.put(fqdn, record);
      await fleet.tarballs.prune(fqdn, current.tarball.digest);
      await fleet.unknown.delete({ kind: 'proxy', name: fqdn });
      return viewOfProxy(record);
    },
  }) as const;
