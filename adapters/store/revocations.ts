import { z } from 'zod';
import type { Identity } from '../../model/certificates/identity';
import { BeachheadError } from '../../model/errors';
import { Damage } from '../../model/fleet/damage';
import { idOf } from '../../model/values/names';
import { Collection, mapConcurrently } from './collection';
import type { ObjectStore } from './object-store';
import { Recent } from './recent';

/** A token is named by its digest, and an invitation by its id. */
export type Credential = 'token' | 'invitation';

const revocation = z.object({
  format: z.literal(1),
  at: z.iso.datetime(),
  reason: z.string(),
  /** Recovered from a node's list after a restore, so it is not known whether the rest of the removal was done. */
  recovered: z.boolean().optional(),
});

/** Revoked identities and credentials. Each is an object of its own, so revoking takes no lock and one listing reads all. */
export class Revocations {
  readonly records: Collection<typeof revocation>;
  private readonly known = new Recent(async () => new Set(await this.records.names()));

  constructor(store: ObjectStore) {
    this.records = new Collection(store, 'revocations', revocation, {
      harmless: 'It still shuts out, and garbage collection will write it again.',
    });
  }

  add(identity: Identity, reason: string): Promise<void> {
    return this.put(nameOf(identity), { reason });
  }

  /** Deleting a credential's record is not enough, since restoring a backup would bring it back. */
  addCredential(kind: Credential, id: string, reason: string): Promise<void> {
    return this.put(`${kind}/${id}`, { reason });
  }

  hasCredential(kind: Credential, id: string): Promise<boolean> {
    return this.records.has(`${kind}/${id}`);
  }

  /** Adds those of `names` that are missing, and returns them. */
  async recover(names: string[]): Promise<string[]> {
    this.refresh();
    const present = await this.names();
    const missing = names.filter((name) => !present.has(name));
    await mapConcurrently(missing, (name) =>
      this.put(name, { reason: 'revoked since the backup', recovered: true }),
    );
    return missing;
  }

  /**
   * Deletes a revocation that was made `before` that time, unless its identity `isOnRecord`. Returns whether it did. A
   * damaged one has lost its date, so it is written again as if it were new.
   */
  async expire(
    name: string,
    before: number,
    isOnRecord: (identity: Identity) => Promise<boolean>,
  ): Promise<boolean> {
    const record = await this.records.read(name);
    if (record instanceof Damage) {
      await this.put(name, { reason: 'its record was damaged', recovered: true });
      throw new BeachheadError(
        'Corrupt',
        `The record ${record.key} was damaged, and has been written again.`,
      );
    }
    if (!record || Date.parse(record.at) >= before) return false;
    const [kind, site = '', incarnation = ''] = name.split('/');
    if ((kind === 'node' || kind === 'proxy') && (await isOnRecord({ kind, name: site, incarnation })))
      return false;
    await this.records.delete(name);
    this.refresh();
    return true;
  }

  async has(identity: Identity): Promise<boolean> {
    return (await this.recent())(identity);
  }

  /** Whether it was revoked in this store, and not just found in a node's list. A damaged record cannot tell. */
  async wasRevokedHere(identity: Identity): Promise<boolean> {
    const record = await this.records.getIfSound(nameOf(identity));
    return record !== undefined && record.recovered !== true;
  }

  /** Returns a predicate, for checking many identities with one read. */
  async recent(): Promise<(identity: Identity) => boolean> {
    const names = await this.names();
    return (identity) => names.has(nameOf(identity));
  }

  /** Returns the same Set for as long as the cache is fresh. */
  names(): Promise<ReadonlySet<string>> {
    return this.known.get();
  }

  refresh(): void {
    this.known.refresh();
  }

  private async put(name: string, facts: Omit<z.output<typeof revocation>, 'format' | 'at'>): Promise<void> {
    await this.records.put(name, { format: 1, at: new Date().toISOString(), ...facts });
    this.refresh();
  }
}

/** The ids of the credentials of one kind among some revocations. */
export function idsAmong(names: string[], kind: Credential): string[] {
  return names.flatMap((name) => (name.startsWith(`${kind}/`) ? [name.slice(kind.length + 1)] : []));
}

function nameOf(identity: Identity): string {
  return `${idOf(identity)}/${identity.incarnation}`;
}
