import { z } from 'zod';
import { randomId } from '../../model/certificates/identity';
import { clusterRecord, memberOf, type ClusterRecord, type Member } from '../../model/clusters/record';
import { dismissal, memberReport, type Reports } from '../../model/clusters/reports';
import { currentReports } from '../../model/clusters/stored-reports';
import { BeachheadError, noSuchCluster } from '../../model/errors';
import { Damage } from '../../model/fleet/damage';
import { clusterName } from '../../model/values/names';
import { Authority, type KeyAndCertificate } from '../pki/authority';
import type { MasterKey } from '../pki/sealing';
import { storedAuthority } from './authorities';
import { ClusterBackups } from './cluster-backups';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';
import { checkName, checkPem } from './record-checks';

const root = storedAuthority.extend({ format: z.literal(1), id: randomId });

/** The cluster that a node was last put in. If it has been removed, `dismissal` tells it so at its next check-in. */
const membership = z.object({ format: z.literal(1), cluster: clusterName, dismissal: dismissal.optional() });

const lastReport = z.object({
  format: z.literal(1),
  at: z.number(),
  enrolledAt: z.number(),
  report: memberReport,
});

/** Clusters' records, their root CAs, and what their nodes last said. */
export class Clusters {
  readonly records: Collection<typeof clusterRecord>;
  readonly memberships: Collection<typeof membership>;
  readonly reports: Collection<typeof lastReport>;
  readonly backups: ClusterBackups;
  readonly roots: Collection<typeof root>;

  constructor(
    store: ObjectStore,
    private readonly master: MasterKey,
  ) {
    this.records = new Collection(store, 'clusters', clusterRecord, { check: checkName });
    this.memberships = new Collection(store, 'memberships', membership, { disposable: true });
    this.reports = new Collection(store, 'contacts/member', lastReport, { disposable: true });
    this.backups = new ClusterBackups(store, master);
    this.roots = new Collection(store, 'cluster-roots', root, {
      check: ({ certificate, sealedKey }, name) => {
        checkPem('certificate', certificate);
        master.openText(`cluster-roots/${name}`, sealedKey);
      },
    });
  }

  async require(name: string): Promise<ClusterRecord> {
    const record = await this.records.get(name);
    if (!record) throw noSuchCluster(name);
    return record;
  }

  /** For a removal, which must work on a damaged record too. */
  async requireOnRecord(name: string): Promise<void> {
    if (!(await this.records.has(name))) throw noSuchCluster(name);
  }

  /** Ignores a record that is not newer than the stored one, so that a late retry cannot undo later writes. */
  async save(record: ClusterRecord): Promise<void> {
    const stored = await this.records.get(record.name);
    const next = stored
      ? stored.incarnation === record.incarnation && stored.revision < record.revision
      : record.revision === 0;
    if (next) await this.records.put(record.name, record);
  }

  async of(node: string): Promise<{ record: ClusterRecord; member: Member } | undefined> {
    const pointer = await this.membershipOf(node);
    const record = pointer && (await this.records.read(pointer.cluster));
    if (record instanceof Damage) {
      if (pointer?.dismissal) return undefined;
      throw record;
    }
    const member = record && memberOf(record, node);
    return member && { record, member };
  }

  /** A damaged membership is worked out from the clusters' records. Only a dismissal is then lost. */
  async membershipOf(node: string): Promise<z.output<typeof membership> | undefined> {
    const stored = await this.memberships.read(node);
    if (!(stored instanceof Damage)) return stored;
    const { records, damaged } = await this.records.survey();
    const record = records.find((each) => memberOf(each, node));
    if (!record && damaged[0]) throw damaged[0];
    return record && { format: 1, cluster: record.name };
  }

  /** Replaces a damaged membership with what the clusters' records say. */
  async rebuildMembership(node: string): Promise<void> {
    const found = await this.membershipOf(node);
    await (found ? this.memberships.put(node, found) : this.memberships.delete(node));
  }

  /**
   * For a cluster whose record is damaged: ends the membership of each node that has reported as its member, and names
   * them. Each then gives up its role, and stays in the cluster.
   */
  async dismissReported(name: string): Promise<string[]> {
    const dismissed: string[] = [];
    for (const node of await this.memberships.names()) {
      const pointer = await this.memberships.get(node);
      const last = pointer?.cluster === name ? await this.reports.get(node) : undefined;
      if (!last) continue;
      await this.memberships.put(node, {
        format: 1,
        cluster: name,
        dismissal: { enrolledAt: last.enrolledAt },
      });
      await this.reports.delete(node);
      dismissed.push(node);
    }
    return dismissed;
  }

  async checkFree(node: string, cluster: string): Promise<void> {
    const other = (await this.of(node))?.record.name;
    if (other === undefined || other === cluster) return;
    throw new BeachheadError(
      'Conflict',
      `${node} is in the cluster ${other}. Run "beachhead cluster leave ${other} ${node}" first.`,
    );
  }

  /** What these members have said that still holds. */
  async currentReports(record: ClusterRecord, members: Member[]): Promise<Reports> {
    const stored = await Promise.all(
      members.map(async ({ name }) => [name, await this.reports.get(name)] as const),
    );
    return currentReports(record, new Map(stored), Date.now());
  }

  /** Creates the cluster's root CA, unless the stored one already has this `id`. So it is safe to repeat. */
  async makeRoot(name: string, id: string): Promise<void> {
    if ((await this.roots.getIfSound(name))?.id === id) return;
    const { certificate, key } = await Authority.create(`Beachhead cluster CA ${id}`);
    await this.roots.put(name, {
      format: 1,
      id,
      certificate,
      sealedKey: this.master.sealText(`cluster-roots/${name}`, key),
    });
  }

  async root(name: string): Promise<KeyAndCertificate> {
    const stored = await this.roots.get(name);
    if (!stored)
      throw new BeachheadError(
        'Corrupt',
        `The store has lost the root of ${name}. Run "beachhead cluster set ${name} --new-root".`,
      );
    return {
      certificate: stored.certificate,
      key: this.master.openText(`cluster-roots/${name}`, stored.sealedKey),
    };
  }

  /** The record goes last, so that a removal which is cut short can be run again. */
  async delete(name: string): Promise<void> {
    await this.backups.deleteAll(name);
    await this.roots.delete(name);
    await this.records.delete(name);
  }
}
