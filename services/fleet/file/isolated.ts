import { Mutex } from 'async-mutex';
import { join } from 'node:path';
import { DIST } from '../../../adapters/system/installation';
import { runIsolated } from '../../../adapters/system/isolated';
import { tooLarge } from '../../../adapters/system/streams';
import { invalid } from '../../../model/errors';
import { FLEET_FILE_READER, MAX_BYTES } from '../../../model/limits';
import { joinParts, type Part, type Reading } from './read';

const READER = join(DIST, 'workers', 'server', 'fleet-file-reader.js');

/** One file at a time, so that the reader's bound on memory is also the bound for all requests together. */
const reader = new Mutex();

/** Like `readFleetFile`, in another process, so that no file can stall the server or exhaust its memory. */
export async function readIsolated(text: string, signal?: AbortSignal): Promise<Reading> {
  if (Buffer.byteLength(text) > MAX_BYTES.fleetFile) throw tooLarge('The file', MAX_BYTES.fleetFile);
  const { heapMiB, seconds } = FLEET_FILE_READER;
  const release = await turnToRead(signal);
  const parts = await runIsolated<Part>(READER, text, { heapMiB, within: seconds * 1000, signal }).finally(
    release,
  );
  if (Array.isArray(parts)) return joinParts(parts);
  const needs = parts === 'out of time' ? `${seconds} seconds` : `${heapMiB} MiB of memory, or than is free,`;
  throw invalid(`file: takes more than ${needs} to read. Split it, and apply each part without --prune.`);
}

/** Gives up when the signal aborts. Otherwise the files of clients that have gone would pile up behind a slow one. */
function turnToRead(signal: AbortSignal | undefined): Promise<() => void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    signal?.addEventListener('abort', () => {
      reject(signal.reason as Error);
    });
    void reader.acquire().then((release) => {
      if (signal?.aborted) release();
      else resolve(release);
    });
  });
}
