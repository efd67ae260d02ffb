import { readFile } from 'node:fs/promises';
import { MAX_SENTENCE_LENGTH } from '../model/proxies/status';

/** Reads what another process of the container has written of its state. An empty note means that all is well. */
export async function readNote(path: string): Promise<string | undefined> {
  return (await readFile(path, 'utf8').catch(() => '')).slice(0, MAX_SENTENCE_LENGTH) || undefined;
}
