import { attempt } from '../../model/errors';
import { Damage } from '../../model/fleet/damage';
import type { BlobReference } from '../../model/fleet/images';
import { sha256 } from '../pki/digest';
import { seal, unseal, type MasterKey } from '../pki/sealing';
import { readWhole, type ObjectStore } from './object-store';

/** Proxies' configuration tarballs, each sealed under a key of its own and named by its plain digest. */
export class Tarballs {
  constructor(
    private readonly store: ObjectStore,
    private readonly master: MasterKey,
  ) {}

  locate(fqdn: string, digest: string): { object: string; key: Buffer } {
    const object = `tarballs/${fqdn}/${digest}`;
    return { object, key: this.master.keyFor(object) };
  }

  async put(fqdn: string, tarball: Buffer): Promise<BlobReference> {
    const digest = sha256(tarball);
    const { object, key } = this.locate(fqdn, digest);
    await this.store.write(object, seal(key, tarball));
    return { digest, size: tarball.length };
  }

  async get(fqdn: string, digest: string): Promise<Buffer> {
    const { object, key } = this.locate(fqdn, digest);
    const sealed = await readWhole(this.store, object);
    if (!sealed) throw new Damage(object, `The store has lost ${object}.`);
    const tarball = attempt(() => unseal(key, sealed, object));
    if (!tarball) throw new Damage(object, `Cannot decrypt ${object}.`);
    return tarball;
  }

  async digestsOf(fqdn: string): Promise<string[]> {
    return (await this.store.list(`tarballs/${fqdn}/`)).map((key) => key.slice(key.lastIndexOf('/') + 1));
  }

  /** Deletes every tarball of a proxy but the one named. */
  async prune(fqdn: string, keep: string | undefined): Promise<void> {
    const kept = keep === undefined ? undefined : this.locate(fqdn, keep).object;
    for (const object of await this.store.list(`tarballs/${fqdn}/`)) {
      if (object !== kept) await this.store.delete(object);
    }
  }
}
