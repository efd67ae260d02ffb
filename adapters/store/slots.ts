import { z } from 'zod';
import { BeachheadError } from '../../model/errors';
import { MINUTE } from '../../model/quantities';
import { readCapped } from '../streams';
import { seal, unseal, type MasterKey } from '../sealing';
import { Collection } from './collection';
import { readWhole, type ObjectStore } from './object-store';

const LIFETIME = 15 * MINUTE;

const grant = z.object({ format: z.literal(1), node: z.string(), maxBytes: z.int(), expiresAt: z.number() });

/** Places to which one node may upload one thing that is too large or too private for a history. */
export class Slots {
  private readonly grants: Collection<typeof grant>;

  constructor(
    private readonly store: ObjectStore,
    private readonly master: MasterKey,
  ) {
    this.grants = new Collection(store, 'slots', grant);
  }

  async grant(slot: string, node: string, maxBytes: number): Promise<void> {
    for (const other of await this.grants.names()) {
      const expiresAt = (await this.grants.get(other))?.expiresAt ?? Infinity;
      if (expiresAt < Date.now()) await this.withdraw(other);
    }
    await this.grants.put(slot, { format: 1, node, maxBytes, expiresAt: Date.now() + LIFETIME });
  }

  async fill(slot: string, node: string, upload: AsyncIterable<unknown>): Promise<void> {
    const granted = await this.grants.get(slot);
    if (granted?.node !== node || granted.expiresAt < Date.now()) {
      throw new BeachheadError('Refused', `${node} has not been granted this upload.`);
    }
    const content = await readCapped(upload, granted.maxBytes, 'The upload');
    await this.store.write(objectOf(slot), seal(this.master.keyFor(objectOf(slot)), content));
  }

  /** Reads an upload once, and frees its slot. */
  async take(slot: string): Promise<Buffer> {
    const sealed = await readWhole(this.store, objectOf(slot));
    await this.withdraw(slot);
    if (!sealed) throw new BeachheadError('Unavailable', 'The node uploaded nothing. Try again.');
    return unseal(this.master.keyFor(objectOf(slot)), sealed, 'the upload');
  }

  private async withdraw(slot: string): Promise<void> {
    await this.store.delete(objectOf(slot));
    await this.grants.delete(slot);
  }
}

function objectOf(slot: string): string {
  return `uploads/${slot}`;
}
