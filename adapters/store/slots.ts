import { buffer } from 'node:stream/consumers';
import { z } from 'zod';
import { BeachheadError } from '../../model/errors';
import { Damage } from '../../model/fleet/damage';
import type { BlobReference } from '../../model/fleet/images';
import { MAX_BYTES } from '../../model/limits';
import { DAY } from '../../model/values/quantities';
import { formatBytes } from '../../model/values/text';
import type { MasterKey } from '../pki/sealing';
import { capped, readCapped, tooLarge } from '../system/streams';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';
import { SlotContents, type Part } from './slot-contents';

/** A fallback expiry for slots that their workflow withdraws. It is long enough for a link outage between two steps. */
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

/** A slot holds one transfer from or to a node, for data that is too large or too secret for a workflow history. */
export class Slots {
  readonly contents: SlotContents;
  readonly grants: Collection<typeof grant>;

  constructor(store: ObjectStore, master: MasterKey) {
    this.contents = new SlotContents(store, master);
    this.grants = new Collection(store, 'slots', grant, { disposable: true });
  }

  async grant(slot: string, terms: Grant, lifetime: number): Promise<void> {
    for (const other of await this.grants.names()) {
      const found = await this.grants.read(other);
      if (found instanceof Damage || (found && found.expiresAt < Date.now())) await this.withdraw(other);
    }
    await this.grants.put(slot, { format: 1, ...terms, expiresAt: Date.now() + lifetime });
  }

  async share(
    slot: string,
    reader: string,
    content: Buffer | AsyncIterable<Buffer>,
    lifetime: number,
  ): Promise<void> {
    await this.grant(slot, { reader, maxBytes: 0 }, lifetime);
    await this.contents.write(slot, Buffer.isBuffer(content) ? [content] : content);
  }

  /** Takes an upload that comes in one request. */
  async fill(slot: string, node: string, upload: AsyncIterable<unknown>): Promise<void> {
    const { maxBytes } = await this.require(slot, 'node', node);
    // Delete any earlier upload, or a node could fill the store by uploading again and again.
    await this.contents.delete(slot);
    await this.contents.write(slot, capped(upload, maxBytes, 'The upload'));
  }

  /** Begins an upload in parts, or goes on with one. Gives the number of bytes that have arrived. */
  async beginUpload(slot: string, node: string, file: BlobReference): Promise<number> {
    const { maxBytes } = await this.require(slot, 'node', node);
    if (file.size > maxBytes) throw tooLarge('The upload', maxBytes);
    return this.contents.begin(slot, file);
  }

  async fillPart(slot: string, node: string, part: Part, upload: AsyncIterable<unknown>): Promise<void> {
    await this.require(slot, 'node', node);
    await this.contents.writePart(slot, part, await readCapped(upload, MAX_BYTES.slotPart, 'The part'));
  }

  /** For a download in one request. */
  async fetch(slot: string, node: string): Promise<Buffer> {
    if ((await this.describe(slot, node)).size <= MAX_BYTES.wholeSlot) return this.read(slot);
    throw new BeachheadError(
      'TooLarge',
      `The worker of ${node} is too old to fetch more than ${formatBytes(MAX_BYTES.wholeSlot)}. Run "beachhead upgrade ${node}", and try again.`,
    );
  }

  async describe(slot: string, node: string): Promise<BlobReference> {
    await this.require(slot, 'reader', node);
    const { digest, size } = await this.contents.describe(slot);
    return { digest, size };
  }

  async fetchPart(slot: string, node: string, index: number): Promise<Buffer> {
    await this.require(slot, 'reader', node);
    return this.contents.readPart(slot, await this.contents.describe(slot), index);
  }

  /** Reads an upload once, and frees its slot. */
  take(slot: string): Promise<Buffer> {
    return this.read(slot).finally(() => this.withdraw(slot));
  }

  async withdraw(slot: string): Promise<void> {
    await this.contents.delete(slot);
    await this.grants.delete(slot);
  }

  read(slot: string): Promise<Buffer> {
    return buffer(this.contents.open(slot));
  }

  private async require(slot: string, as: 'node' | 'reader', node: string): Promise<Grant> {
    const granted = await this.grants.get(slot);
    if (granted?.[as] === node && granted.expiresAt >= Date.now()) return granted;
    throw new BeachheadError(
      'Refused',
      `${node} has not been granted this ${as === 'node' ? 'upload' : 'download'}.`,
    );
  }
}
