import { BeachheadError } from '../../model/errors';
import { formatBytes } from '../../model/values/text';

export function tooLarge(what: string, limit: number): BeachheadError {
  return new BeachheadError('TooLarge', `${what} is larger than the limit of ${formatBytes(limit)}.`);
}

/** Passes a stream on, and fails as soon as it exceeds the limit. */
export async function* capped(
  source: AsyncIterable<unknown>,
  limit: number,
  what: string,
): AsyncGenerator<Buffer> {
  let size = 0;
  for await (const chunk of source as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > limit) throw tooLarge(what, limit);
    yield chunk;
  }
}

export async function readCapped(
  source: AsyncIterable<unknown>,
  limit: number,
  what: string,
): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for await (const chunk of capped(source, limit, what)) chunks.push(chunk);
  return Buffer.concat(chunks);
}
