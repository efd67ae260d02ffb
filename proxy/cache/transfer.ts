import { EventEmitter, once } from 'node:events';
import { open, type FileHandle } from 'node:fs/promises';
import type { Readable } from 'node:stream';
import { discard } from '../../adapters/system/http-client';
import { noteSpentBuffer } from '../../adapters/system/spent-buffers';
import { pause } from '../../adapters/system/waiting';
import { hasCode, messageOf } from '../../model/errors';
import { compareVersions, hasValidator, SMALL_FILE, versionIn } from '../../model/proxies/cache/freshness';
import { single, type Headers } from '../../model/proxies/cache/requests';
import { MINUTE, SECOND } from '../../model/values/quantities';
import type { FileReply } from './bodies';
import { Unreachable } from './parent';
import { fileOf, type Entry } from './store';

/**
 * A resumed download refetches this many bytes and compares them, because Last-Modified cannot tell apart two versions
 * from the same second.
 */
const OVERLAP = 4096;
/** Uyuni holds a whole range in memory, and answers an open one wrongly. */
const LONGEST_RANGE = 64 * 1024 * 1024;
const GIVE_UP_AFTER = 3 * MINUTE;
/** A dropped link gives no error, so a silent connection is abandoned after this long, and a new one resumes. */
const STALLED_AFTER = 20 * SECOND;
/** How often a transfer asks for the back end that began it, before it compares all that it holds with another's file. */
const TRIES_FOR_VERSION = 4;
const READ_SIZE = 128 * 1024;

/** The partial file cannot be completed, and must be discarded. */
export class UnusableDownload extends Unreachable {
  constructor(message: string) {
    super(502, message);
  }
}

export class WrongChecksum extends UnusableDownload {
  constructor() {
    super('The file that the parent sends does not have the checksum that its repository states.');
  }
}

class OtherVersion extends Error {}

/** Work that no client waits for. It keeps to a pace, and stops when told to. */
export interface Background {
  signal: AbortSignal;
  pace: (bytes: number) => Promise<void>;
}

export interface TransferParts {
  /** Asks the parent for the file again, with these further headers. */
  request: (headers: Headers, signal: AbortSignal) => Promise<FileReply>;
  /** Called before each write, with the size that the file will then have. It may throw. */
  beforeWrite: (size: number, added: number) => void;
  /** Called when the file is complete, and before any reader gets its last byte. It may throw. */
  verify: (size: number) => Promise<void>;
  /** Called once, before any reader learns of the end. */
  onEnd: (failure: Error | undefined, size: number) => void;
}

/** The headers for resuming after `held` bytes. With no validator, the whole file is fetched and compared instead. */
export function resumeHeaders({ version }: Entry, held: number): Headers {
  if (!hasValidator(version) || held <= OVERLAP) return {};
  const last = version.size === undefined ? '' : Math.min(version.size, held + LONGEST_RANGE) - 1;
  return { range: `bytes=${held - OVERLAP}-${last}` };
}

/** One version of one file on its way from the parent. Any number of clients read it as it grows. */
export class Transfer {
  /** Gives the failure, if there was one. */
  readonly ended: Promise<Error | undefined>;
  private outcome: { failure: Error | undefined } | undefined;
  private readonly news = new EventEmitter().setMaxListeners(0);
  private readonly stopping = new AbortController();
  private progressAt = performance.now();
  private patience = STALLED_AFTER;
  private otherVersions = 0;

  constructor(
    readonly entry: Entry,
    public held: number,
    first: FileReply,
    private readonly parts: TransferParts,
    private background: Background | undefined,
  ) {
    const signal = background?.signal;
    const stop = (): void => {
      if (this.background) this.stopping.abort(new Unreachable(503, 'The transfer was stopped.'));
    };
    if (signal?.aborted) stop();
    signal?.addEventListener('abort', stop);
    this.ended = this.run(first).finally(() => signal?.removeEventListener('abort', stop));
  }

  /** Called when a client wants a background transfer's file. It is then neither paced nor cancelled with its job. */
  moveToForeground(): void {
    this.background = undefined;
  }

  /** Waits until it is known whether the file has a byte at this position. */
  async reach(position: number, signal: AbortSignal): Promise<void> {
    while (!this.outcome && this.held <= position) await once(this.news, 'news', { signal });
    if (this.outcome?.failure) throw this.outcome.failure;
  }

  /** Throws if the transfer fails first, so a reader never takes a part for the whole. */
  async *read(file: FileHandle, start: number, end: number, signal: AbortSignal): AsyncGenerator<Buffer> {
    for (let position = start; position < end;) {
      if (this.outcome?.failure) throw this.outcome.failure;
      // The last byte is held back until the file is stored, so that a client's next request for it is a hit.
      const ready = this.outcome ? this.held : Math.min(this.held, (this.entry.version.size ?? Infinity) - 1);
      const length = Math.min(Math.min(ready, end) - position, READ_SIZE);
      if (length > 0) {
        yield await readAt(file, position, length);
        position += length;
      } else if (this.outcome) return;
      else await once(this.news, 'news', { signal });
    }
  }

  private async run(first: FileReply): Promise<Error | undefined> {
    let failure: Error | undefined;
    try {
      const file = await open(fileOf(this.entry), 'r+');
      await this.fill(file, first)
        .then(() => file.sync())
        .finally(() => file.close());
      await this.parts.verify(this.held);
    } catch (error) {
      discard(first);
      failure =
        error instanceof Unreachable
          ? error
          : new UnusableDownload(`Cannot keep the file: ${messageOf(error)}`);
    }
    try {
      this.parts.onEnd(failure, this.held);
    } catch (error) {
      failure ??= new UnusableDownload(`Cannot keep the file: ${messageOf(error)}`);
    }
    this.outcome = { failure };
    this.news.emit('news');
    return failure;
  }

  private async fill(file: FileHandle, first: FileReply): Promise<void> {
    const { signal } = this.stopping;
    for (let reply: FileReply | undefined = first; ; reply = undefined) {
      try {
        const resumes = this.otherVersions < TRIES_FOR_VERSION;
        reply ??= await this.parts.request(resumes ? resumeHeaders(this.entry, this.held) : {}, signal);
        await this.append(file, reply);
        if (this.held >= (this.entry.version.size ?? 0)) return;
        throw new Error('the parent sent only a part');
      } catch (error) {
        if (reply) discard(reply);
        signal.throwIfAborted();
        if (error instanceof UnusableDownload || hasCode(error, 'ENOSPC', 'EDQUOT', 'EIO')) throw error;
        if (error instanceof OtherVersion) {
          this.otherVersions++;
          continue;
        }
        const stalled = performance.now() - this.progressAt;
        if (stalled > GIVE_UP_AFTER || isRefusal(error))
          throw new Unreachable(502, `The transfer from the parent broke off: ${messageOf(error)}`);
        await pause(Math.min(50 + stalled / 2, 5 * SECOND), signal);
      }
    }
  }

  private async append(file: FileHandle, reply: FileReply): Promise<void> {
    const { held } = this;
    let position = this.startOf(reply);
    for await (const received of this.untilSilent(reply.body)) {
      // A parent may send more than the size that it has stated.
      const chunk = received.subarray(0, (this.entry.version.size ?? Infinity) - position);
      this.stopping.signal.throwIfAborted();
      const known = Math.min(this.held - position, chunk.length);
      if (known > 0 && !chunk.subarray(0, known).equals(await readAt(file, position, known))) throw changed();
      position += chunk.length;
      if (position > this.held) {
        if (position - chunk.length <= held) this.adopt(reply);
        this.parts.beforeWrite(position, position - this.held);
        // A write may take only a part, as when the disk fills.
        for (let from = known; from < chunk.length;)
          from += (await file.write(chunk, from, chunk.length - from, position - chunk.length + from))
            .bytesWritten;
        this.held = position;
        this.news.emit('news');
        this.progressAt = performance.now();
      }
      await this.background?.pace(chunk.length);
    }
    if (position < this.held) throw changed();
  }

  /**
   * A filter that scans a download sends a little, and is then silent until it has the whole. It starts again with each
   * new connection, so a silence that comes early doubles the wait.
   */
  private async *untilSilent(body: Readable): AsyncGenerator<Buffer> {
    const giveUp = (): void => {
      this.patience = Math.min(this.patience * 2, GIVE_UP_AFTER);
      body.destroy(new Error('the parent fell silent'));
    };
    let timer = setTimeout(giveUp, this.patience);
    let received = 0;
    try {
      for await (const chunk of body as AsyncIterable<Buffer>) {
        clearTimeout(timer);
        received += chunk.length;
        noteSpentBuffer(chunk);
        if (received > SMALL_FILE) this.patience = STALLED_AFTER;
        yield chunk;
        timer = setTimeout(giveUp, this.patience);
      }
    } finally {
      clearTimeout(timer);
    }
  }

  /** All that is held has been found in this reply's version, so the rest comes from that. */
  private adopt({ headers }: FileReply): void {
    this.entry.version = { ...versionIn(headers), size: this.entry.version.size };
    this.otherVersions = 0;
  }

  /** The offset in the file at which a reply starts. Throws if the reply is for another version. */
  private startOf({ statusCode, headers }: FileReply): number {
    if (statusCode === 416) throw changed();
    if (statusCode !== 200 && statusCode !== 206)
      throw new Error(`the parent answered ${statusCode}`, { cause: 'refusal' });
    const start =
      statusCode === 200 ? 0 : Number(/^bytes (\d+)-/.exec(single(headers['content-range']) ?? '')?.[1]);
    const stated = versionIn(headers);
    if (!(start <= this.held) || compareVersions(this.entry.version, { size: stated.size }) === 'different')
      throw changed();
    if (start === 0 || compareVersions(this.entry.version, stated) !== 'different') return start;
    throw this.otherVersions < TRIES_FOR_VERSION ? new OtherVersion() : changed();
  }
}

async function readAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, position);
  if (bytesRead < length) throw new UnusableDownload('The cached part of the file was damaged.');
  noteSpentBuffer(buffer);
  return buffer;
}

function changed(): UnusableDownload {
  return new UnusableDownload('The file changed on the parent while it was being fetched. Ask again.');
}

function isRefusal(error: unknown): boolean {
  return error instanceof Error && error.cause === 'refusal';
}
