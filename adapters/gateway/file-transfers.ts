/** Moves a file of any size to or from a slot, a part at a time. Calling again after a failure resumes. */
import { Mutex } from 'async-mutex';
import { createReadStream } from 'node:fs';
import { appendFile, mkdir, readdir, rm, stat, truncate } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { z } from 'zod';
import { BeachheadError } from '../../model/errors';
import { blobReference, type BlobReference } from '../../model/fleet/images';
import { MAX_BYTES } from '../../model/limits';
import { parseJson } from '../../model/values/parse';
import { MINUTE } from '../../model/values/quantities';
import { sha256OfFile } from '../pki/digest';
import { unlessMissing } from '../system/files';
import type { GatewayClient } from './client';
import { fetchSealed } from './sealed-transfers';

const PART = MAX_BYTES.slotPart;

/** Long enough to send a part at 16 kbit/s. A dead link is noticed sooner, by the activity's missed heartbeats. */
const SEND_PART_WITHIN = 10 * MINUTE;

// When a link drops, Temporal retries a step whose first try may still be running here.
const downloading = new Mutex();

export async function uploadFile(
  gateway: GatewayClient,
  slot: string,
  path: string,
  { digest, size }: BlobReference,
  signal: AbortSignal,
): Promise<void> {
  const begun = z.object({ parts: z.int() });
  const { parts } = await gateway.post(`/v1/slots/${slot}/file`, { digest, size }, begun, signal);
  for (let index = parts; index * PART < size; index++) {
    const start = index * PART;
    const body = await unlessMissing(buffer(createReadStream(path, { start, end: start + PART - 1 })));
    if (!body) throw new BeachheadError('NotFound', `${basename(path)} is no longer on this host.`);
    const reply = await gateway.send(`/v1/slots/${slot}/parts/${index}?digest=${digest}`, {
      method: 'PUT',
      headers: { 'content-type': 'application/octet-stream' },
      body,
      signal,
      headersTimeout: SEND_PART_WITHIN,
    });
    await reply.body.dump();
  }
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
  return downloading.runExclusive(async () => {
    const { digest, size } = parseJson(blobReference, String(await fetch('file')), "the gateway's reply");
    await mkdir(folder, { recursive: true, mode: 0o700 });
    for (const name of await readdir(folder)) if (name !== digest) await rm(join(folder, name));
    const path = join(folder, digest);
    await appendFile(path, '', { mode: 0o600 });

    const held = Math.floor((await stat(path)).size / PART);
    await truncate(path, held * PART);
    for (let index = held; index * PART < size; index++)
      await appendFile(path, await fetch(`parts/${index}`));
    if ((await sha256OfFile(path)) === digest) return path;

    await rm(path);
    // In a resumed download, a power cut may have damaged the earlier bytes, so a retry can help. Only a mismatch in a
    // fresh download shows that the source is corrupt.
    throw held > 0
      ? new BeachheadError('Unavailable', 'The resumed download was damaged.')
      : new BeachheadError('Corrupt', 'The download does not have the digest that the server gave for it.');
  });
}
