/** Sends a client a file that is in the cache, or on its way there. */
import fresh from 'fresh';
import { open } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import parseRange from 'range-parser';
import { discard } from '../../adapters/system/http-client';
import { compareVersions, validatorsFor, versionIn } from '../../model/proxies/cache/freshness';
import { single, type Headers } from '../../model/proxies/cache/requests';
import { INTERNAL } from '../layout';
import type { FileReply } from './bodies';
import type { CacheStatus } from './fetcher';
import { fileOf, type Entry } from './store';
import type { Transfer } from './transfer';

/** A range that starts this far past the downloaded bytes is fetched separately, or its client would wait too long. */
const FAR_AHEAD = 8 * 1024 * 1024;

export const CACHE_STATUS = 'X-Cache-Status';

type FetchRange = (range: Headers, signal: AbortSignal) => Promise<FileReply>;

export class Delivery {
  constructor(
    private readonly request: IncomingMessage,
    private readonly response: ServerResponse,
    private readonly hungUp: AbortSignal,
  ) {}

  /** nginx sends the file, and so deals with ranges and conditions. */
  sendStored(entry: Entry, status: CacheStatus): ServerResponse {
    if (entry.state === 'absent') return this.response.writeHead(404, { 'content-length': 0 });
    return this.response.writeHead(200, {
      ...headersOf(entry, status),
      'x-accel-redirect': `${INTERNAL.objects}/${entry.id}`,
      'content-length': 0,
    });
  }

  refuseRange(size: number | undefined): ServerResponse {
    return this.response.writeHead(416, { 'content-range': `bytes */${String(size)}` });
  }

  async sendGrowing(transfer: Transfer, status: CacheStatus, fetchRange: FetchRange): Promise<void> {
    const { request, response } = this;
    const { entry } = transfer;
    // With no size, a range cannot be answered. One that starts within the file gets the whole of it.
    const from = /^bytes=(\d+)-/.exec(request.headers.range ?? '')?.[1];
    if (from !== undefined && entry.version.size === undefined)
      await transfer.reach(Number(from), this.hungUp);
    const { size } = entry.version;
    const validators = validatorsFor(entry.date, size);
    const headers = { ...headersOf(entry, status), ...validators, 'accept-ranges': 'bytes' };
    if (fresh(request.headers, validators)) return void response.writeHead(304, headers).end();

    const range = this.rangeOf(size, validators);
    if (range === 'unsatisfiable') return void this.refuseRange(size).end();
    const { start, end } = range ?? { start: 0, end: (size ?? Infinity) - 1 };
    const begin = (): ServerResponse =>
      response.writeHead(range ? 206 : 200, {
        ...headers,
        ...(size !== undefined && { 'content-length': end + 1 - start }),
        ...(range && { 'content-range': `bytes ${start}-${end}/${String(size)}` }),
      });
    if (request.method === 'HEAD') return void begin().end();

    const file = await open(fileOf(entry));
    try {
      const ahead =
        start - transfer.held > FAR_AHEAD ? await this.fetchAhead(entry, fetchRange, start, end) : undefined;
      begin().flushHeaders();
      await pipeline(ahead?.body ?? transfer.read(file, start, end + 1, this.hungUp), response);
    } finally {
      await file.close();
    }
    return undefined;
  }

  /** Returns undefined if the whole file should be sent, as when If-Range names another version. */
  rangeOf(
    size: number | undefined,
    validators: Record<string, string>,
  ): { start: number; end: number } | 'unsatisfiable' | undefined {
    const { range, 'if-range': condition } = this.request.headers;
    if (range === undefined || size === undefined) return undefined;
    if (condition !== undefined && !Object.values(validators).includes(String(condition))) return undefined;
    const ranges = parseRange(size, range, { combine: true });
    if (ranges === -1) return 'unsatisfiable';
    return ranges !== -2 && ranges.type === 'bytes' && ranges.length === 1 ? ranges[0] : undefined;
  }

  private async fetchAhead(
    entry: Entry,
    fetchRange: FetchRange,
    start: number,
    end: number,
  ): Promise<FileReply | undefined> {
    const reply = await fetchRange({ range: `bytes=${start}-${end}` }, this.hungUp);
    const exact = single(reply.headers['content-range'])?.startsWith(`bytes ${start}-${end}/`);
    if (exact && compareVersions(entry.version, versionIn(reply.headers)) === 'same') return reply;
    discard(reply);
    return undefined;
  }
}

function headersOf({ type }: Entry, status: CacheStatus): Record<string, string> {
  return { 'content-type': type ?? 'application/octet-stream', [CACHE_STATUS]: status };
}
