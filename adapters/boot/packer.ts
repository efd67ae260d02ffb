import { createHash } from 'node:crypto';
import { closeSync, constants, openSync, readSync } from 'node:fs';
import { isConfiguration, type BootFile, type Manifest, type Piece } from '../../model/boot/tree';
import { MAX_BYTES } from '../../model/limits';
import { sha256 } from '../pki/digest';
import { tooLarge } from '../system/streams';
import type { FoundFile, Scan } from './scan';

/** A file of this size is worth a request of its own. */
const LARGE = 1024 * 1024;
const UPLOADS_AT_ONCE = 3;

export interface BlobStore {
  /** The digests of the blobs that the store already has. */
  held: Set<string>;
  put: (digest: string, content: Buffer) => Promise<unknown>;
}

interface Content extends Pick<BootFile, 'size' | 'digest' | 'pieces'> {
  /** Its first characters, if it is text. */
  start?: string;
}

/** Reads each file of a tree once, and uploads the blobs that the store lacks as it goes. */
export class Packer {
  uploadedBytes = 0;

  private readonly byInode = new Map<string, Content>();
  private readonly piecesOf = new Map<string, Piece[]>();
  private readonly uploads: Promise<Buffer>[] = [];
  /** Small files are packed into one shared blob. Its digest is written into their pieces once the blob is closed. */
  private shared = { buffer: newBuffer(), used: 0, pieces: [] as Piece[] };
  private chunk = newBuffer();

  constructor(
    private readonly store: BlobStore,
    published: Manifest | undefined,
  ) {
    for (const { digest, pieces } of published?.files ?? [])
      if (pieces.every(({ blob }) => store.held.has(blob))) this.piecesOf.set(digest, pieces);
  }

  async pack({ files, links }: Scan): Promise<BootFile[]> {
    const packed: BootFile[] = [];
    for (const file of files) {
      const { start, ...content } = this.byInode.get(file.inode) ?? (await this.read(file));
      this.byInode.set(file.inode, { start, ...content });
      const configuration = start !== undefined && isConfiguration(file.path, start, links);
      if (configuration && file.size > MAX_BYTES.bootConfiguration)
        throw tooLarge(`The boot configuration ${file.path}`, MAX_BYTES.bootConfiguration);
      packed.push({ path: file.path, ...content, ...(configuration && { configuration }) });
    }
    await this.closeShared();
    await Promise.all(this.uploads);
    return packed;
  }

  private async read({ source, size }: FoundFile): Promise<Content> {
    // The file may have been replaced since the scan. These flags refuse a symlink, and keep a pipe from blocking the
    // open.
    const file = openSync(source, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    try {
      return await (size < LARGE ? this.readSmall(file, size) : this.readLarge(file));
    } finally {
      closeSync(file);
    }
  }

  private async readSmall(file: number, size: number): Promise<Content> {
    if (this.shared.used + size > MAX_BYTES.bootBlob) await this.closeShared();
    const { buffer, used: offset } = this.shared;
    const bytes = fill(file, buffer.subarray(offset, offset + size));
    const digest = sha256(bytes);

    let pieces = bytes.length === 0 ? [] : this.piecesOf.get(digest);
    if (!pieces) {
      pieces = [{ blob: '', offset, length: bytes.length }];
      this.piecesOf.set(digest, pieces);
      this.shared.pieces.push(...pieces);
      this.shared.used += bytes.length;
    }
    return { size: bytes.length, digest, pieces, start: startOfText(bytes) };
  }

  private async readLarge(file: number): Promise<Content> {
    const whole = createHash('sha256');
    const pieces: Piece[] = [];
    let size = 0;
    let start: string | undefined;

    for (let bytes = fill(file, this.chunk); bytes.length > 0; bytes = fill(file, this.chunk)) {
      whole.update(bytes);
      const blob = size === 0 ? whole.copy().digest('hex') : sha256(bytes);
      if (size === 0) start = startOfText(bytes);
      size += bytes.length;
      pieces.push({ blob, offset: 0, length: bytes.length });
      this.chunk = await this.upload(blob, this.chunk, bytes.length);
    }
    return { size, digest: whole.digest('hex'), pieces, start };
  }

  private async closeShared(): Promise<void> {
    const { buffer, used, pieces } = this.shared;
    if (used === 0) return;
    const blob = sha256(buffer.subarray(0, used));
    for (const piece of pieces) piece.blob = blob;
    this.shared = { buffer: await this.upload(blob, buffer, used), used: 0, pieces: [] };
  }

  /**
   * Starts to upload `buffer`, and returns a buffer that is free to fill. Buffers are reused as their uploads end, so
   * memory does not grow with the size of the tree.
   */
  private async upload(blob: string, buffer: Buffer, length: number): Promise<Buffer> {
    if (this.store.held.has(blob)) return buffer;
    const upload = this.store.put(blob, buffer.subarray(0, length)).then(() => buffer);
    // Avoids an unhandled rejection. The failure is still thrown later, when this upload is awaited.
    upload.catch(() => undefined);
    this.uploads.push(upload);
    this.store.held.add(blob);
    this.uploadedBytes += length;
    return (this.uploads.length > UPLOADS_AT_ONCE ? await this.uploads.shift() : undefined) ?? newBuffer();
  }
}

function newBuffer(): Buffer {
  return Buffer.allocUnsafe(MAX_BYTES.bootBlob);
}

/** Gives the part of the buffer that the file filled. */
function fill(file: number, buffer: Buffer): Buffer {
  let length = 0;
  for (let read = 1; read > 0 && length < buffer.length; length += read)
    read = readSync(file, buffer, length, buffer.length - length, null);
  return buffer.subarray(0, length);
}

function startOfText(bytes: Buffer): string | undefined {
  return bytes.includes(0) ? undefined : bytes.toString('latin1', 0, 16);
}
