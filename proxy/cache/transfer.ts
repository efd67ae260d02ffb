import { EventEmitter, once } from 'node:events';
import { open, type FileHandle } from 'node:fs/promises';
import { discard, type Reply } from '../../adapters/system/http-client';
import { pause } from '../../adapters/system/waiting';
import { hasCode, messageOf } from '../../model/errors';
import { compareVersions, hasValidator, versionIn } from '../../model/proxies/cache/freshness';
import { single, type Headers } from '../../model/proxies/cache/requests';
import { MINUTE, SECOND } from '../../model/values/quantities';
import { Unreachable } from './parent';
import { fileOf, type Entry } from './store';

/**
 * A resumed download refetches this many bytes and compares them, because Last-Modified cannot tell apart two versions
 * from the same second.
 */
const OVERLAP = 4096;
const GIVE_UP_AFTER = 3 * MINUTE;
const READ_SIZE = 128 * 1024;

/** The partial file cannot be completed, and must be discarded. */
export class UnusableDownload extends Unreachable {
  constructor(message: string) {
    super(502, message);
  }
}

/** Work that no client waits for. It keeps to a pace, and stops when told to. */
export interface Background {
  signal: AbortSignal;
  pace: (bytes: number) => Promise<void>;
}

export interface TransferParts {
  /** Asks the parent for the file again, with these further headers. */
  request: (headers: Headers, signal: AbortSignal) => Promise<Reply>;
  /** Called before each write, with the size that the file will then have. It may throw. */
  beforeWrite: (size: number, added: number) => void;
  /** Called once, before any reader learns of the end. */
  onEnd: (failure: Error | undefined, size: number) => void;
}

/** The headers for resuming after `held` bytes. With no validator, the whole file is fetched and compared instead. */
export function resumeHeaders({ version }: Entry, held: number): Headers {
  return hasValidator(version) && held > OVERLAP ? { range: `bytes=${held - OVERLAP}-` } : {};
}

/** One version of one file on its way from the parent. Any number of clients read it as it grows. */
export class Transfer {
  /** Gives the failure, if there was one. */
  readonly ended: Promise<Error | undefined>;
  private outcome: { failure: Error | undefined } | undefined;
  private readonly news = new EventEmitter().setMaxListeners(0);
  private readonly stopping = new AbortController();
  private progressAt = performance.now();

  constructor(
    readonly entry: Entry,
    public held: number,
    first: Reply,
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

  private async run(first: Reply): Promise<Error | undefined> {
    let failure: Error | undefined;
    try {
      const file = await open(fileOf(this.entry), 'r+');
      await this.fill(file, first)
        .then(() => file.sync())
        .finally(() => file.close());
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

  private async fill(file: FileHandle, first: Reply): Promise<void> {
    const { signal } = this.stopping;
    for (let reply: Reply | undefined = first; ; reply = undefined) {
      try {
        reply ??= await this.parts.request(resumeHeaders(this.entry, this.held), signal);
        await this.append(file, reply);
        if (this.held >= (this.entry.version.size ?? 0)) return;
        throw new Error('the parent sent only a part');
      } catch (error) {
        if (reply) discard(reply);
        signal.throwIfAborted();
        if (error instanceof UnusableDownload || hasCode(error, 'ENOSPC', 'EDQUOT', 'EIO')) throw error;
        const stalled = performance.now() - this.progressAt;
        if (stalled > GIVE_UP_AFTER || isRefusal(error))
          throw new Unreachable(502, `The transfer from the parent broke off: ${messageOf(error)}`);
        await pause(Math.min(50 + stalled / 2, 5 * SECOND), signal);
      }
    }
  }

  private async append(file: FileHandle, reply: Reply): Promise<void> {
    let position = this.startOf(reply);
    for await (const chunk of reply.body as AsyncIterable<Buffer>) {
      this.stopping.signal.throwIfAborted();
      const known = Math.min(this.held - position, chunk.length);
      if (known > 0 && !chunk.subarray(0, known).equals(await readAt(file, position, known))) throw changed();
      position += chunk.length;
      if (position > this.held) {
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

  /** The offset in the file at which a reply starts. Throws if the reply is for another version. */
  private startOf({ statusCode, headers }: Reply): number {
    if (statusCode === 416) throw changed();
    if (statusCode !== 200 && statusCode !== 206)
      throw new Error(`the parent answered ${statusCode}`, { cause: 'refusal' });
    const start =
      statusCode === 200 ? 0 : Number(/^bytes (\d+)-/.exec(single(headers['content-range']) ?? '')?.[1]);
    if (!(start <= this.held) || compareVersions(this.entry.version, versionIn(headers)) === 'different')
      throw changed();
    return start;
  }
}

async function readAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length, position);
  if (bytesRead < length) throw new UnusableDownload('The cached part of the file was damaged.');
  return buffer;
}

function changed(): UnusableDownload {
  return new UnusableDownload('The file changed on the parent while it was being fetched. Ask again.');
}

function isRefusal(error: unknown): boolean {
  return error instanceof Error && error.cause === 'refusal';
}
