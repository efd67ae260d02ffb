/** Prints every key in the store of a data directory. */
import { readFile } from 'node:fs/promises';
import { parse } from 'yaml';
import { DataDirectory } from '../../adapters/system/data-directory';
import { settings } from '../../model/settings';
import { runToExit } from '../../workers/entry';
import { storeFor } from '../../workers/server/first-start';

runToExit(async () => {
  const data = new DataDirectory(process.argv[2] ?? '');
  const { s3 } = settings.parse(parse(await readFile(data.file('settings.yaml'), 'utf8')));
  console.log((await (await storeFor(data, s3)).list('')).join('\n'));
});
