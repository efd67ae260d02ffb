/** Moves a file of any size to or from a slot, a piece at a time. Calling again after a failure resumes. */
import { Mutex } from 'async-mutex';
import { createReadStream } from 'node:fs';
import { appendFile, mkdir, readdir, rm, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { BeachheadError } from '../../model/errors';
import { blobReference, type BlobReference } from '../../model/fleet/images';
import { MAX_BYTES } from '../../model/limits';
import { nextPiece, pieceUnder, SMALLEST_PIECE, uploadTerms } from '../../model/sites/transfers';
import { bytesPerSecond, nextSpan } from '../../model/values/link-policy';
import { parseJson } from '../../model/values/parse';
import { sha256OfFile } from '../pki/digest';
import { unlessMissing } from '../system/files';
import { Pacer } from '../system/pacer';
import type { GatewayClient } from './client';
import { resuming } from './resuming';
import { fetchSealed } from './sealed-transfers';

const PART = MAX_BYTES.slotPart;

// When a link drops, Temporal retries a step whose first try may still be running here.
const downloading = new Mutex();
const uploading = new Mutex();

interface Upload extends BlobReference {
  path: string;
  /** Sends nothing outside the site's window. The site's cap applies in any case. */
  inWindow?: boolean;
}

/** Returns the time at which the window opens next, if it is closed before all has been sent. */
export function uploadFile(
  gateway: GatewayClient,
  slot: string,
  { path, digest, size, inWindow }: Upload,
  signal: AbortSignal,
): Promise<number | undefined> {
  const pacer = new Pacer();
  const send = async (moved: () => void): Promise<number | undefined> => {
    const terms = await gateway.post(`/v1/slots/${slot}/file`, { digest, size }, uploadTerms, signal);
    const rate = terms.bandwidth === undefined ? undefined : bytesPerSecond(terms.bandwidth);
    for (const { index, offset, start, length } of piecesOf(terms.held, size, pieceUnder(rate))) {
      const now = Date.now();
      const opens = inWindow && terms.window !== undefined ? nextSpan(terms.window, now).from : now;
      if (opens > now) return opens;
      const body = await unlessMissing(buffer(createReadStream(path, { start, end: start + length - 1 })));
      if (!body) throw new BeachheadError('NotFound', `${basename(path)} is no longer on this host.`);
      const sending = gateway.send(`/v1/slots/${slot}/parts/${index}?digest=${digest}&offset=${offset}`, {
        method: 'PUT',
        headers: { 'content-type': 'application/octet-stream' },
        body,
        signal,
      });
      const [reply] = await Promise.all([sending, rate !== undefined && pacer.pace(length, rate, signal)]);
      await reply.body.dump();
      moved();
    }
    return undefined;
  };
  return uploading.runExclusive(() => resuming(signal, send));
}

/**
 * Downloads a slot's file, verifies its digest and returns its path. Everything else in `folder` is deleted. The file
 * is named by its digest, so a download can resume from another slot that has the same content.
 */
export function downloadFile(
  gateway: GatewayClient,
  slot: string,
  folder: string,
  signal: AbortSignal,
): Promise<string> {
  const fetch = (what: string): Promise<Buffer> => fetchSealed(gateway, `/v1/slots/${slot}/${what}`, signal);
  const receive = async (moved: () => void): Promise<string> => {
    const { digest, size } = parseJson(blobReference, String(await fetch('file')), "the gateway's reply");
    await mkdir(folder, { recursive: true, mode: 0o700 });
    for (const name of await readdir(folder)) if (name !== digest) await rm(join(folder, name));
    const path = join(folder, digest);
    await appendFile(path, '', { mode: 0o600 });

    const held = (await stat(path)).size;
    for (const { index, offset, length } of piecesOf(held, size)) {
      await appendFile(path, await fetch(`parts/${index}?offset=${offset}&length=${length}`));
      moved();
    }
    if ((await sha256OfFile(path)) === digest) return path;

    await rm(path);
    // In a resumed download, a power cut may have damaged the earlier bytes, so a retry can help. Only a mismatch in a
    // fresh download shows that the source is corrupt.
    throw held > 0
      ? new BeachheadError('Unavailable', 'The resumed download was damaged.')
      : new BeachheadError('Corrupt', 'The download does not have the digest that the server gave for it.');
  };
  return downloading.runExclusive(() => resuming(signal, receive));
}

/** Each piece lies within one of the store's parts, and is sized by how long the caller took over the last. */
function* piecesOf(
  from: number,
  size: number,
  most = Infinity,
): Generator<Record<'index' | 'offset' | 'start' | 'length', number>> {
  for (let start = from, wanted = SMALLEST_PIECE; start < size;) {
    const offset = start % PART;
    const length = Math.min(wanted, most, PART - offset, size - start);
    const began = performance.now();
    yield { index: Math.floor(start / PART), offset, start, length };
    if (length === wanted) wanted = nextPiece(length, performance.now() - began);
    start += length;
  }
}
