import { X509Certificate } from 'node:crypto';
import { Readable } from 'node:stream';
import type { z } from 'zod';
import { sha256 } from '../../adapters/pki/digest';
import { bootBlobObject } from '../../adapters/store/boot-trees';
import type { Collection } from '../../adapters/store/collection';
import type { Fleet } from '../../adapters/store/fleet';
import { visitObjects, type BackupSource, type ExaminedBackup } from '../../adapters/store/fleet-backup';
import { imageObject } from '../../adapters/store/images';
import { kindOf, objectKindsOf, type ObjectKind } from '../../adapters/store/object-kinds';
import { digestOf } from '../../adapters/store/object-store';
import { BeachheadError } from '../../model/errors';
import { Damage } from '../../model/fleet/damage';
import { variantsOf } from '../../model/fleet/images';
import { refusalToRestore, warningAfterRestoring, type RestoreFacts } from '../../model/fleet/record-restore';
import { revisionsOf } from '../../model/proxies/record';
import { formatTime } from '../../model/values/text';
import { secretsNamedIn } from '../proxies/secrets';
import { auditAsServer } from './resuming';

export interface RestoredRecords {
  /** Those that were named, and those that they need and the store had lost. */
  restored: string[];
  unchanged: string[];
  warnings: string[];
}

/** Brings single objects of a backup back into a store that servers may be using. */
export class RecordRestore {
  private readonly kinds: ObjectKind[];
  /** The backup's copies that have been read. A large one has no content here. */
  private readonly copies = new Map<string, { state: RestoreFacts['copy']; content?: Buffer }>();

  constructor(
    private readonly fleet: Fleet,
    private readonly source: BackupSource,
    private readonly backup: ExaminedBackup,
  ) {
    this.kinds = objectKindsOf(fleet);
  }

  /** Writes nothing unless every key may be restored. */
  async restore(keys: string[]): Promise<RestoredRecords> {
    await this.readCopies(keys);
    const needed = await this.lostAmong(keys.flatMap((key) => this.needsOf(key)));
    await this.readCopies(needed);

    const all = await Promise.all([...new Set([...needed, ...keys])].map((key) => this.factsOf(key)));
    const refusals = all.flatMap((facts) => refusalToRestore(facts) ?? []);
    if (refusals.length > 0)
      throw new BeachheadError('Conflict', [...refusals, 'Nothing was changed.'].join('\n'));

    const restored = all.filter(({ live }) => live !== 'same').map(({ key }) => key);
    const { takenAt } = this.backup;
    for (const key of restored) {
      await auditAsServer(this.fleet, 'Restore a record', `${key} from the backup of ${formatTime(takenAt)}`);
      await this.revokeWithNode(key);
    }
    await this.write(restored);
    const warnings = await Promise.all(
      restored.map(async (key) => warningAfterRestoring(key, takenAt, await this.isRevoked(key)) ?? []),
    );
    return { restored, unchanged: keys.filter((key) => !restored.includes(key)), warnings: warnings.flat() };
  }

  private async readCopies(keys: string[]): Promise<void> {
    if (!keys.some((key) => Object.hasOwn(this.backup.objects, key))) return;
    await visitObjects(this.source, this.backup, async (key, entry) => {
      if (!keys.includes(key)) return;
      const kind = kindOf(this.kinds, key);
      const content = kind?.large ? undefined : await entry.read();
      if (content && sha256(content) !== this.backup.objects[key])
        throw new BeachheadError(
          'Conflict',
          `${this.source.name} changed while it was read. Nothing was changed.`,
        );
      const damage = await kind?.examine(key, content ? Readable.from([content]) : entry.content);
      this.copies.set(key, { state: kind ? (damage ?? 'sound') : 'unchecked', content });
    });
  }

  /** What a record refers to is written before it. */
  private async write(keys: string[]): Promise<void> {
    const { store } = this.fleet;
    const large = keys.filter((key) => !this.copies.get(key)?.content);
    if (large.length > 0)
      await visitObjects(this.source, this.backup, async (key, { content }) => {
        if (large.includes(key)) await store.write(key, Readable.from(content));
      });
    for (const key of keys) {
      const content = this.copies.get(key)?.content;
      if (content) await store.write(key, content);
    }
  }

  private async factsOf(key: string): Promise<RestoreFacts> {
    const { fleet, backup } = this;
    const copy = this.copies.get(key)?.state ?? 'missing';
    return {
      key,
      copy,
      // A key that the backup lacks is only what somebody typed, so the store is not asked for it.
      live: copy === 'missing' ? 'missing' : await this.stateInStore(key),
      takenAt: backup.takenAt,
      revocationsKeptSince: Date.now() - fleet.retention.revocations,
      isRevoked: await this.isRevokedCredential(key),
      rotatedSince: await this.wasRotatedSince(key),
      lacks: await this.missingBlobOf(key),
    };
  }

  private async isRevokedCredential(key: string): Promise<boolean> {
    const { revocations } = this.fleet;
    const [folder, id = ''] = key.split('/');
    if (folder === 'api-tokens') return revocations.hasCredential('token', id);
    return folder === 'invitations' && revocations.hasCredential('invitation', id);
  }

  private async stateInStore(key: string): Promise<RestoreFacts['live']> {
    const found = await this.fleet.store.open(key);
    if (!found) return 'missing';
    if ((await digestOf(found.content)) === this.backup.objects[key]) return 'same';
    const again = await this.fleet.store.open(key);
    return again && (await kindOf(this.kinds, key)?.examine(key, again.content)) ? 'damaged' : 'different';
  }

  private async lostAmong(keys: string[]): Promise<string[]> {
    const inBackup = keys.filter((key) => Object.hasOwn(this.backup.objects, key));
    const states = await Promise.all(inBackup.map((key) => this.stateInStore(key)));
    return inBackup.filter((_, index) => states[index] === 'missing' || states[index] === 'damaged');
  }

  /** A change or a removal deletes these, so the store may have lost those of the record's older version. */
  private needsOf(key: string): string[] {
    const { proxies, clusters, tarballs, secrets } = this.fleet;
    const cluster = this.copyIn(clusters.records, key);
    if (cluster) return [clusters.roots.keyOf(cluster.name)];
    const proxy = this.copyIn(proxies, key);
    return revisionsOf(proxy).flatMap(({ tarball, spec }) => [
      ...(proxy && tarball ? [tarballs.locate(proxy.fqdn, tarball.digest).object] : []),
      ...secretsNamedIn(spec).map(({ secret }) => secrets.records.keyOf(secret)),
    ]);
  }

  private async missingBlobOf(key: string): Promise<string | undefined> {
    const { images, bootTrees, store } = this.fleet;
    const image = this.copyIn(images.records, key);
    const tree = key === 'boot/newest' ? this.copyIn(bootTrees.records, key) : undefined;
    const blobs = [
      ...(image ? variantsOf(image).map(({ archive }) => imageObject(archive.digest)) : []),
      ...(tree ? [bootBlobObject(tree.snapshot)] : []),
    ];
    for (const blob of blobs) if (!(await store.writtenAt(blob))) return blob;
    return undefined;
  }

  /** The damaged record cannot say which root is current, but the certificates that are in use can. */
  private async wasRotatedSince(key: string): Promise<boolean> {
    const { authorities, serverCertificates, proxies } = this.fleet;
    const lineage = this.copyIn(authorities.lineages, key);
    if (!lineage) return false;
    const roots = [lineage.current, ...lineage.former].map(
      ({ certificate }) => new X509Certificate(certificate),
    );
    const inUse =
      key === authorities.lineages.keyOf('fleet')
        ? [(await serverCertificates.get('gateway'))?.certificate]
        : (await proxies.survey()).records.map(({ current }) => current?.certificate?.pem);
    return inUse
      .flatMap((pem) => (pem === undefined ? [] : new X509Certificate(pem)))
      .filter(({ issuer }) => /Beachhead (fleet|serving) CA/.test(issuer))
      .some((leaf) => !roots.some(({ publicKey }) => leaf.verify(publicKey)));
  }

  /** Revoking a node revokes its proxies, whose keys it has. That passes over a proxy whose record cannot be read. */
  private async revokeWithNode(key: string): Promise<void> {
    const { proxies, revocations } = this.fleet;
    const proxy = this.copyIn(proxies, key);
    if (!proxy) return;
    const since = [...(await revocations.names())].filter(
      (name) => !Object.hasOwn(this.backup.objects, revocations.records.keyOf(name)),
    );
    for (const { incarnation, spec } of revisionsOf(proxy)) {
      const identity = { kind: 'proxy', name: proxy.fqdn, incarnation } as const;
      const exposed = spec.node !== undefined && since.some((name) => name.startsWith(`node/${spec.node}/`));
      if (exposed && !(await revocations.has(identity)))
        await revocations.add(identity, 'its node was revoked');
    }
  }

  private async isRevoked(key: string): Promise<boolean> {
    const { nodes, proxies, revocations } = this.fleet;
    const node = this.copyIn(nodes, key);
    const proxy = this.copyIn(proxies, key);
    if (node?.identity) return revocations.has({ kind: 'node', name: node.name, ...node.identity });
    return proxy?.current ? revocations.has({ kind: 'proxy', name: proxy.fqdn, ...proxy.current }) : false;
  }

  /** The backup's copy of a key, if that is a sound record of this collection. */
  private copyIn<Schema extends z.ZodType>(
    records: Collection<Schema>,
    key: string,
  ): z.output<Schema> | undefined {
    const prefix = records.keyOf('');
    const content = key.startsWith(prefix) ? this.copies.get(key)?.content : undefined;
    const record = content && records.parse(key.slice(prefix.length), content);
    return record instanceof Damage ? undefined : record;
  }
}
