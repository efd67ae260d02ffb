import { mkdir, open, readFile, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { request, type Dispatcher } from 'undici';
import type { Piece } from '../../model/boot/tree';
import { BeachheadError, messageOf } from '../../model/errors';
import type { BlobReference } from '../../model/fleet/images';
import { MAX_BYTES } from '../../model/limits';
import type { Route } from '../../model/sites/engine';
import { OBJECT_KEY_HEADER } from '../../model/sites/gateway';
import { pieceUnder } from '../../model/sites/transfers';
import { MINUTE, SECOND } from '../../model/values/quantities';
import { sha256, sha256OfFile } from '../pki/digest';
import { unseal } from '../pki/sealing';
import { unlessMissing } from '../system/files';
import { discard, httpClient, type Reply } from '../system/http-client';
import type { Log } from '../system/log';
import { Pacer } from '../system/pacer';
import { capped, readCapped } from '../system/streams';
import type { GatewayClient } from './client';
import { resuming } from './resuming';

const AVOID_BUCKET_FOR = 10 * MINUTE;
const SEAL_OVERHEAD = 64;
const BUCKET_TIMEOUTS = {
  connect: { timeout: 5 * SECOND },
  headersTimeout: 15 * SECOND,
  bodyTimeout: MINUTE,
};

interface Opened {
  reply: Reply;
  route: Route;
  objectKey: string;
}

/** Fetches objects from the bucket where the site can reach it, and through the gateway where it cannot. */
export class Downloads {
  /** By HTTP proxy, since the gateway's client may go over to another. */
  private readonly bucketClients = new Map<string | undefined, Dispatcher>();
  private readonly pacer = new Pacer();
  private avoidBucketUntil = 0;

  constructor(
    private readonly gateway: GatewayClient,
    readonly log: Log,
  ) {}

  async tarball(
    fqdn: string,
    { digest }: BlobReference,
    signal: AbortSignal,
  ): Promise<{ tarball: Buffer; route: Route }> {
    return this.fetch(
      `/v1/proxies/${fqdn}/tarballs/${digest}`,
      undefined,
      signal,
      async ({ reply, route, objectKey }) => {
        const sealed = await readCapped(reply.body, MAX_BYTES.tarball + SEAL_OVERHEAD, 'The tarball');
        const tarball = unseal(Buffer.from(objectKey, 'base64'), sealed, `the tarball of ${fqdn}`);
        checkDigest(`The tarball of ${fqdn}`, sha256(tarball), digest);
        return { tarball, route };
      },
    );
  }

  /** Downloads a blob, verifies its digest and returns its path. An interrupted download resumes at the next call. */
  async imageBlob(
    { digest, size }: BlobReference,
    folder: string,
    signal: AbortSignal,
    rate?: number,
  ): Promise<string> {
    await mkdir(folder, { recursive: true });
    const path = join(folder, digest);
    const wasBegun = (await sizeOf(path)) > 0;
    await resuming(signal, async (moved) => {
      for (let held = await sizeOf(path); held < size; held = await sizeOf(path)) {
        const end = Math.min(size, held + pieceUnder(rate));
        await Promise.all([
          this.append(`/v1/images/${digest}`, path, { held, end, maxBytes: size }, signal, moved),
          rate !== undefined && this.pacer.pace(end - held, rate, signal),
        ]);
        // The store's copy is short, as the digest will show.
        if ((await sizeOf(path)) < end) break;
      }
    });
    await checkFile('The image archive', path, digest, wasBegun);
    return path;
  }

  /** Keeps the manifest at `path`, so that a sync which is tried again does not fetch it again. */
  async bootManifest(digest: string, path: string, signal: AbortSignal): Promise<Buffer> {
    const wasBegun = (await sizeOf(path)) > 0;
    if (wasBegun && (await sha256OfFile(path)) === digest) return readFile(path);
    await mkdir(dirname(path), { recursive: true });
    await resuming(signal, async (moved) => {
      // Its size is not known, and a range that begins at its end would be refused.
      const held = Math.max(0, (await sizeOf(path)) - 1);
      await this.append(
        `/v1/boot-files/${digest}`,
        path,
        { held, maxBytes: MAX_BYTES.bootBlob },
        signal,
        moved,
      );
    });
    await checkFile('The manifest', path, digest, wasBegun);
    return readFile(path);
  }

  bootPiece(
    { blob, offset, length }: Piece,
    signal: AbortSignal,
    take: (chunk: Buffer) => void,
  ): Promise<void> {
    return this.fetch(
      `/v1/boot-files/${blob}`,
      `${offset}-${offset + length - 1}`,
      signal,
      async ({ reply }) => {
        if (Number(reply.headers['content-length']) !== length) {
          discard(reply);
          throw new BeachheadError(
            'Corrupt',
            `The store's blob ${blob} lacks bytes that its manifest names.`,
          );
        }
        for await (const chunk of reply.body) take(chunk as Buffer);
      },
    );
  }

  async close(): Promise<void> {
    await Promise.all([...this.bucketClients.values()].map((client) => client.destroy()));
  }

  /** Writes an object's bytes from `held` on, and before `end`, to the same place in a file. */
  private append(
    object: string,
    path: string,
    { held, end, maxBytes }: { held: number; end?: number; maxBytes: number },
    signal: AbortSignal,
    moved: () => void,
  ): Promise<void> {
    const last = end === undefined || end === maxBytes ? '' : end - 1;
    return this.fetch(
      object,
      held > 0 || last !== '' ? `${held}-${last}` : undefined,
      signal,
      async ({ reply }) => {
        const start = reply.statusCode === 206 ? held : 0;
        // A stream would drop the bytes that it has not yet written when the link is cut.
        const file = await open(path, 'a');
        try {
          await file.truncate(start);
          for await (const chunk of capped(reply.body, maxBytes - start, 'The download')) {
            await file.appendFile(chunk);
            moved();
          }
        } finally {
          await file.close();
        }
      },
    );
  }

  private get bucket(): Dispatcher {
    const { httpProxy } = this.gateway.route;
    const client = this.bucketClients.get(httpProxy) ?? httpClient(BUCKET_TIMEOUTS, httpProxy);
    this.bucketClients.set(httpProxy, client);
    return client;
  }

  private async fetch<Value>(
    path: string,
    range: string | undefined,
    signal: AbortSignal,
    read: (opened: Opened) => Promise<Value>,
  ): Promise<Value> {
    const headers: Record<string, string> = range === undefined ? {} : { range: `bytes=${range}` };
    const query = performance.now() < this.avoidBucketUntil ? '' : '?redirect=1';
    const reply = await this.gateway.send(path + query, { headers, signal });
    const objectKey = String(reply.headers[OBJECT_KEY_HEADER]);
    if (reply.statusCode !== 307) return read({ reply, route: 'gateway', objectKey });

    await reply.body.dump();
    const url = new URL(String(reply.headers.location));
    let direct: Reply | undefined;
    try {
      direct = await request(url, { headers, signal, dispatcher: this.bucket });
      if (direct.statusCode >= 300) throw new Error(`it answered ${direct.statusCode}`);
      return await read({ reply: direct, route: 'bucket', objectKey });
    } catch (error) {
      if (direct) discard(direct);
      signal.throwIfAborted();
      // The URL's query is a credential, so only its origin is logged.
      this.log.info(
        `Cannot use the bucket at ${url.origin} (${messageOf(error)}); going through the gateway`,
      );
      this.avoidBucketUntil = performance.now() + AVOID_BUCKET_FOR;
      // Some bytes may have been written, so `range` is out of date. Fail, and let the retry work out a new range.
      if (direct && direct.statusCode < 300) throw new BeachheadError('Unavailable', messageOf(error));
      return this.fetch(path, range, signal, read);
    }
  }
}

async function sizeOf(path: string): Promise<number> {
  return (await unlessMissing(stat(path)))?.size ?? 0;
}

async function checkFile(what: string, path: string, digest: string, wasResumed: boolean): Promise<void> {
  const found = await sha256OfFile(path);
  if (found !== digest) await rm(path);
  // In a resumed download, a power cut may have damaged the earlier bytes, so a retry can help. Only a mismatch in a
  // fresh download shows that the store's copy is corrupt.
  if (found !== digest && wasResumed)
    throw new BeachheadError('Unavailable', 'The resumed download was damaged.');
  checkDigest(what, found, digest);
}

function checkDigest(what: string, found: string, expected: string): void {
  if (found === expected) return;
  throw new BeachheadError(
    'Corrupt',
    `${what} has the digest ${found}, not ${expected}. The store's copy is damaged.`,
  );
}
