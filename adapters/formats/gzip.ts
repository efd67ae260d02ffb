import { createReadStream, createWriteStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import { createGunzip, createGzip, gunzip } from 'node:zlib';

export async function isGzipped(path: string): Promise<boolean> {
  return startsAsGzip(await buffer(createReadStream(path, { end: 1 })));
}

/** Writes `${path}.gz`, and returns that path. */
export async function gzipFile(path: string): Promise<string> {
  await pipeline(createReadStream(path), createGzip(), createWriteStream(`${path}.gz`));
  return `${path}.gz`;
}

/** Writes a file beside `path`, and returns its path. */
export async function gunzipFile(path: string): Promise<string> {
  await pipeline(createReadStream(path), createGunzip(), createWriteStream(`${path}.plain`));
  return `${path}.plain`;
}

/** Unpacks content if it is gzipped. Gives nothing if it is damaged, or would exceed `maxBytes`. */
export async function plainOf(content: Buffer, maxBytes: number): Promise<Buffer | undefined> {
  if (!startsAsGzip(content)) return content;
  return promisify(gunzip)(content, { maxOutputLength: maxBytes }).catch(() => undefined);
}

function startsAsGzip(content: Buffer): boolean {
  return content.toString('hex', 0, 2) === '1f8b';
}
