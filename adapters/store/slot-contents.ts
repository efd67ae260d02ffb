import { createHash, randomUUID } from 'node:crypto';
import { z } from 'zod';
import { BeachheadError, invalid } from '../../model/errors';
import { ignoreDamage } from '../../model/fleet/damage';
import { blobReference, type BlobReference } from '../../model/fleet/images';
import { MAX_BYTES } from '../../model/limits';
import { parseJson } from '../../model/values/parse';
import { seal, unseal, unsealStream, type MasterKey } from '../pki/sealing';
import { mapConcurrently } from './collection';
import { readWhole, type ObjectStore } from './object-store';

const FOLDER = 'uploads/';
const PART = MAX_BYTES.slotPart;

/** Part names include `id`, so that a late attempt cannot mix its parts with those of the next attempt. */
const manifest = blobReference.extend({ format: z.literal(1), id: z.string() });
type Manifest = z.output<typeof manifest>;

export interface Part {
  /** The digest of the whole file. */
  digest: string;
  index: number;
  /** Where in the part these bytes begin. A slow link sends a part in several pieces. */
  offset: number;
}

/**
 * A slot's content, stored as sealed parts and a manifest. Only one part is in memory at a time, and any server can
 * continue a transfer that another began. The manifest is sealed too, because a short secret could be guessed from its
 * digest.
 */
export class SlotContents {
  constructor(
    private readonly store: ObjectStore,
    private readonly master: MasterKey,
  ) {}

  /** Writes the manifest last, so that content is never readable if its source fails, even at the very end. */
  async write(slot: string, content: Iterable<Buffer> | AsyncIterable<Buffer>): Promise<Manifest> {
    const id = randomUUID();
    const hash = createHash('sha256');
    let size = 0;
    for await (const part of inParts(content)) {
      await this.put(partOf(slot, id, size / PART), part);
      hash.update(part);
      size += part.length;
    }
    return this.putManifest(slot, { format: 1, id, digest: hash.digest('hex'), size });
  }

  /** Gives the number of this file's bytes that are here already. Those of any other file are dropped. */
  async begin(slot: string, { digest, size }: BlobReference): Promise<number> {
    const before = await this.manifestOf(slot).catch(ignoreDamage);
    if (before?.id !== digest || before.size !== size) {
      await this.delete(slot);
      await this.putManifest(slot, { format: 1, id: digest, digest, size });
    }
    const held = new Set(await this.store.list(FOLDER));
    let count = 0;
    while (held.has(partOf(slot, digest, count))) count += 1;
    const last = count > 0 ? await this.get(partOf(slot, digest, count - 1)) : undefined;
    return last ? (count - 1) * PART + last.length : 0;
  }

  async writePart(slot: string, { digest, index, offset }: Part, content: Buffer): Promise<void> {
    const file = await this.manifestOf(slot);
    if (file?.id !== digest) throw new BeachheadError('Conflict', 'No upload of that file has been begun.');
    if (content.length === 0 || offset + content.length > Math.min(PART, file.size - index * PART))
      throw invalid(
        `Part ${index} of a file of ${file.size} bytes has no ${content.length} bytes from ${offset} on.`,
      );
    const object = partOf(slot, digest, index);
    const before = (await this.get(object)) ?? Buffer.alloc(0);
    if (before.length < offset)
      throw new BeachheadError('Unavailable', `Part ${index} has only ${before.length} bytes so far.`);
    // A piece from a connection that has since dropped may arrive late, and must not shorten the part.
    if (offset + content.length > before.length)
      await this.put(object, Buffer.concat([before.subarray(0, offset), content]));
  }

  async describe(slot: string): Promise<Manifest> {
    const found = await this.manifestOf(slot);
    if (found) return found;
    // Release 1 kept a slot's content as one object, which an operation that was running at the upgrade still needs.
    const object = prefixOf(slot);
    const whole = await this.store.open(object);
    if (!whole) throw new BeachheadError('Unavailable', 'The node uploaded nothing. Try again.');
    return this.write(slot, unsealStream(this.master.keyFor(object), whole.content, 'the upload'));
  }

  async readPart(slot: string, { id }: Manifest, index: number): Promise<Buffer> {
    const part = await this.get(partOf(slot, id, index));
    if (part) return part;
    throw new BeachheadError('NotFound', `The transfer has no part ${index}.`);
  }

  /** The digest is checked at the end. */
  async *open(slot: string): AsyncGenerator<Buffer> {
    const file = await this.describe(slot);
    const hash = createHash('sha256');
    for (let index = 0; index * PART < file.size; index++) {
      const part = await this.readPart(slot, file, index);
      hash.update(part);
      yield part;
    }
    if (hash.digest('hex') !== file.digest)
      throw new BeachheadError('Corrupt', 'The upload does not have the digest that the node gave for it.');
  }

  async delete(slot: string): Promise<void> {
    const keys = (await this.store.list(FOLDER)).filter((key) => `${key}.`.startsWith(`${prefixOf(slot)}.`));
    await mapConcurrently(keys, (key) => this.store.delete(key));
  }

  private async manifestOf(slot: string): Promise<Manifest | undefined> {
    const json = await this.get(`${prefixOf(slot)}.manifest`);
    return json && parseJson(manifest, String(json), "a transfer's manifest");
  }

  private async putManifest(slot: string, file: Manifest): Promise<Manifest> {
    await this.put(`${prefixOf(slot)}.manifest`, Buffer.from(JSON.stringify(file)));
    return file;
  }

  private async get(object: string): Promise<Buffer | undefined> {
    const sealed = await readWhole(this.store, object);
    return sealed && unseal(this.master.keyFor(object), sealed, 'the upload');
  }

  private put(object: string, content: Buffer): Promise<void> {
    return this.store.write(object, seal(this.master.keyFor(object), content));
  }
}

function prefixOf(slot: string): string {
  return FOLDER + slot;
}

function partOf(slot: string, id: string, index: number): string {
  return `${prefixOf(slot)}.${id}.${index}`;
}

async function* inParts(content: Iterable<Buffer> | AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let held: Buffer[] = [];
  let size = 0;
  for await (const chunk of content) {
    held.push(chunk);
    size += chunk.length;
    if (size < PART) continue;
    let rest = Buffer.concat(held);
    for (; rest.length >= PART; rest = rest.subarray(PART)) yield rest.subarray(0, PART);
    held = [rest];
    size = rest.length;
  }
  if (size > 0) yield Buffer.concat(held);
}
