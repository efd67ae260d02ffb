import { z } from 'zod';
import { BeachheadError } from '../../model/errors';
import { DAY } from '../../model/quantities';
import { seal, unseal, type MasterKey } from '../sealing';
import { readCapped } from '../streams';
import { Collection } from './collection';
import { readWhole, type ObjectStore } from './object-store';

/** For a slot that its workflow withdraws. It outlasts a link that is down between two steps. */
export const SLOT_LIFETIME = 14 * DAY;

const grant = z.object({
  format: z.literal(1),
  /** The node that may upload. */
  node: z.string().optional(),
  /** The node that may fetch what is there. */
  reader: z.string().optional(),
  maxBytes: z.int(),
  expiresAt: z.number(),
});

export type Grant = Omit<z.output<typeof grant>, 'format' | 'expiresAt'>;

/** Places for one thing on its way from or to a node, which is too large or too private for a history. */
export class Slots {
  private readonly grants: Collection<typeof grant>;

  constructor(
    private readonly store: ObjectStore,
    private readonly master: MasterKey,
  ) {
    this.grants = new Collection(store, 'slots', grant);
  }

  async grant(slot: string, terms: Grant, lifetime: number): Promise<void> {
    for (const other of await this.grants.names()) {
      const expiresAt = (await this.grants.get(other))?.expiresAt ?? Infinity;
      if (expiresAt < Date.now()) await this.withdraw(other);
    }
    await this.grants.put(slot, { format: 1, ...terms, expiresAt: Date.now() + lifetime });
  }

  async lend(slot: string, reader: string, content: Buffer, lifetime: number): Promise<void> {
    await this.grant(slot, { reader, maxBytes: 0 }, lifetime);
    await this.write(slot, content);
  }

  async fill(slot: string, node: string, upload: AsyncIterable<unknown>): Promise<void> {
    const { maxBytes } = await this.require(slot, 'node', node);
    await this.write(slot, await readCapped(upload, maxBytes, 'The upload'));
  }

  async fetch(slot: string, node: string): Promise<Buffer> {
    await this.require(slot, 'reader', node);
    return this.read(slot);
  }

  /** Reads an upload once, and frees its slot. */
  take(slot: string): Promise<Buffer> {
    return this.read(slot).finally(() => this.withdraw(slot));
  }

  async read(slot: string): Promise<Buffer> {
    const sealed = await readWhole(this.store, objectOf(slot));
    if (!sealed) throw new BeachheadError('Unavailable', 'The node uploaded nothing. Try again.');
    return unseal(this.master.keyFor(objectOf(slot)), sealed, 'the upload');
  }

  async withdraw(slot: string): Promise<void> {
    await this.store.delete(objectOf(slot));
    await this.grants.delete(slot);
  }

  private async require(slot: string, as: 'node' | 'reader', node: string): Promise<Grant> {
    const granted = await this.grants.get(slot);
    if (granted?.[as] === node && granted.expiresAt >= Date.now()) return granted;
    throw new BeachheadError(
      'Refused',
      `${node} has not been granted this ${as === 'node' ? 'upload' : 'download'}.`,
    );
  }

  private write(slot: string, content: Buffer): Promise<void> {
    return this.store.write(objectOf(slot), seal(this.master.keyFor(objectOf(slot)), content));
  }
}

function objectOf(slot: string): string {
  return `uploads/${slot}`;
}
