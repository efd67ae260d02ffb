/** Each kind of object in the store, and how to tell whether one is sound. */
import { buffer } from 'node:stream/consumers';
import type { z } from 'zod';
import { Damage, ignoreDamage } from '../../model/fleet/damage';
import { revisionsOf, type ProxyRecord } from '../../model/proxies/record';
import { unsealStream, type MasterKey } from '../pki/sealing';
import { checkAuthority } from './authorities';
import { backupNotesIn, scheduleNotesIn } from './backup-notes';
import type { Check, Collection } from './collection';
import { rootsIn, type Fleet } from './fleet';
import { InterimCertificates } from './interim-certificates';
import { digestOf } from './object-store';
import { serverNotesIn } from './server-notes';
import { removedTrafficIn, trafficDaysIn } from './traffic';

export interface ObjectKind {
  /** A folder with its slash, or one whole key. */
  prefix: string;
  /** It may be gigabytes, so it is only ever streamed. */
  large?: boolean;
  disposable?: boolean;
  /** Reads the content to its end. */
  examine(key: string, content: AsyncIterable<Buffer>): Promise<Damage | undefined>;
}

export function objectKindsOf(fleet: Fleet): ObjectKind[] {
  const { store, master, clusters, authorities } = fleet;
  return [
    only('root', rootsIn(store), (root) => {
      for (const [ca, stored] of Object.entries(root.authorities)) checkAuthority(master, ca, stored);
    }),
    only('hold', fleet.hold.records),
    only('newest', fleet.bootTrees.records),
    only('last', backupNotesIn(store)),
    only('schedule', scheduleNotesIn(store)),
    records(fleet.proxies, (record) => {
      checkSealedValues(master, record);
    }),
    records(new InterimCertificates(store), ({ certificate }, fqdn) =>
      master.openText(`serving-key/${fqdn}`, certificate.sealedKey),
    ),
    ...[
      authorities.lineages,
      authorities.imports,
      fleet.nodes,
      fleet.nodeSettings,
      fleet.nodeAccess,
      fleet.nodeHttpProxies,
      fleet.invitations.records,
      fleet.invitations.hosts,
      fleet.contacts,
      fleet.uplinkReports.node,
      fleet.uplinkReports.proxy,
      fleet.identities.node,
      fleet.identities.proxy,
      fleet.presented,
      fleet.enrolments,
      fleet.statuses,
      trafficDaysIn(store),
      removedTrafficIn(store),
      serverNotesIn(store),
      fleet.serverCertificates.records,
      fleet.renewalFailures,
      fleet.parents,
      fleet.revocations.records,
      fleet.revocationLists.marks,
      fleet.unknown.records,
      fleet.images.records,
      fleet.images.unusedSince,
      fleet.secrets.records,
      fleet.apiTokens.records,
      fleet.plans,
      fleet.halts,
      fleet.slots.grants,
      clusters.records,
      clusters.roots,
      clusters.memberships,
      clusters.reports,
    ].map((each) => records(each as unknown as Collection<z.ZodType>)),
    nested('cluster-backups/', (cluster) => clusters.backups.recordsOf(cluster)),
    nested('audit/', (month) => fleet.audit.month(month)),
    sealed('tarballs/', master),
    { ...sealed('cluster-states/', master), large: true },
    namedByDigest('join-scripts/'),
    { ...namedByDigest('image-archives/'), large: true },
    { ...namedByDigest('boot/blobs/'), large: true },
  ];
}

export function kindOf(kinds: ObjectKind[], key: string): ObjectKind | undefined {
  return kinds.find(({ prefix }) => (prefix.endsWith('/') ? key.startsWith(prefix) : key === prefix));
}

/** `furtherCheck` is for what ordinary reads leave until it is used. */
export function records<Schema extends z.ZodType>(
  collection: Collection<Schema>,
  furtherCheck?: Check<z.output<Schema>>,
): ObjectKind {
  const prefix = collection.keyOf('');
  return {
    prefix,
    disposable: collection.rules.disposable,
    async examine(key, content) {
      const found = collection.parse(key.slice(prefix.length), await buffer(content), furtherCheck);
      return found instanceof Damage ? found : undefined;
    },
  };
}

function only<Schema extends z.ZodType>(
  name: string,
  collection: Collection<Schema>,
  furtherCheck?: Check<z.output<Schema>>,
): ObjectKind {
  return { ...records(collection, furtherCheck), prefix: collection.keyOf(name) };
}

function nested<Schema extends z.ZodType>(
  prefix: string,
  collectionOf: (folder: string) => Collection<Schema>,
): ObjectKind {
  return {
    prefix,
    examine: (key, content) => records(collectionOf(key.split('/')[1] ?? '')).examine(key, content),
  };
}

function sealed(prefix: string, master: MasterKey): ObjectKind {
  return {
    prefix,
    async examine(key, content) {
      const opened = await digestOf(unsealStream(master.keyFor(key), content, key)).catch(ignoreDamage);
      return opened === undefined ? new Damage(key, `Cannot decrypt ${key}.`) : undefined;
    },
  };
}

function namedByDigest(prefix: string): ObjectKind {
  return {
    prefix,
    async examine(key, content) {
      if (prefix + (await digestOf(content)) === key) return undefined;
      return new Damage(key, `${key} does not have the digest that names it.`);
    },
  };
}

/** A proxy with a damaged key can still be listed and revoked, so its record is not refused at every read. */
function checkSealedValues(master: MasterKey, record: ProxyRecord): void {
  for (const { enrolmentKey, certificate, registration } of revisionsOf(record)) {
    const values = { 'enrolment-key': enrolmentKey, 'serving-key': certificate?.sealedKey, registration };
    for (const [purpose, value] of Object.entries(values))
      if (value !== undefined) master.openText(`${purpose}/${record.fqdn}`, value);
  }
}
