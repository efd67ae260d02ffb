import { readFile } from 'node:fs/promises';
import { parse } from 'yaml';
import type { ObjectStore } from '../../adapters/store/object-store';
import { DataDirectory } from '../../adapters/system/data-directory';
import { settings } from '../../model/settings';
import { storeFor } from '../../workers/server/first-start';

/** The store that a data directory's settings name. A lab's can be reached only by a program that runs on its hub. */
export async function storeOf(path: string): Promise<ObjectStore> {
  const data = new DataDirectory(path);
  const { s3 } = settings.parse(parse(await readFile(data.file('settings.yaml'), 'utf8')));
  return storeFor(data, s3);
}
