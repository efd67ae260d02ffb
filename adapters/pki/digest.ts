import { createHash, timingSafeEqual } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { noteSpentBuffer } from '../system/spent-buffers';

export function sha256(content: string | Uint8Array): string {
  return createHash('sha256').update(content).digest('hex');
}

export function sha256OfFile(path: string): Promise<string> {
  return digestOfFile('sha256', path);
}

export async function digestOfFile(algorithm: string, path: string): Promise<string> {
  const hash = createHash(algorithm);
  for await (const chunk of createReadStream(path) as AsyncIterable<Buffer>) {
    hash.update(chunk);
    noteSpentBuffer(chunk);
  }
  return hash.digest('hex');
}

/** Compares in constant time, so that timing does not reveal where two secrets differ. */
export function sameSecret(a: string | Uint8Array, b: string | Uint8Array): boolean {
  return timingSafeEqual(Buffer.from(sha256(a)), Buffer.from(sha256(b)));
}
