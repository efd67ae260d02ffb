import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { BeachheadError, hasCode, invalid, messageOf } from '../model/errors';
import { dataDirectoryIn, type LocalConnection } from '../model/fleet/local-server';
import { baseOf, type Connection } from './connection';
import { storedLogin } from './stored-login';

/** The first that there is of BEACHHEAD_URL, BEACHHEAD_DATA, the stored login and the default data directory. */
export async function findServer(): Promise<Connection> {
  const { BEACHHEAD_URL: url, BEACHHEAD_TOKEN: token, BEACHHEAD_CA: caFile } = process.env;
  if (url) {
    if (!/^https?:\/\/./.test(url))
      throw new BeachheadError('InvalidInput', 'BEACHHEAD_URL: must start with https:// or http://');
    if (!token) throw new BeachheadError('InvalidInput', 'BEACHHEAD_TOKEN: is required with BEACHHEAD_URL');
    const ca = caFile
      ? await readFile(caFile, 'utf8').catch((error: unknown) => {
          throw invalid(`BEACHHEAD_CA: cannot read ${caFile} (${messageOf(error)})`);
        })
      : undefined;
    return { url: baseOf(url), token: token.trim(), ca };
  }

  const login = process.env.BEACHHEAD_DATA ? undefined : await storedLogin();
  if (login) return { ...login, token: token?.trim() || login.token };

  const data = resolve(dataDirectoryIn(process.env, homedir()));
  const read = (name: string): Promise<string | undefined> =>
    readFile(join(data, name), 'utf8').catch((error: unknown) => {
      if (!hasCode(error, 'ENOENT')) throw error;
      return undefined;
    });
  const [connection, localToken] = await Promise.all([read('connection.json'), read('api-token')]);
  if (connection && localToken)
    return { ...(JSON.parse(connection) as LocalConnection), token: token?.trim() || localToken.trim() };
  throw new BeachheadError(
    'Misconfigured',
    `No server has run in ${data}. Start one with "beachhead server", or set BEACHHEAD_DATA to its ` +
      'data directory. For one elsewhere, run "beachhead login URL", or set BEACHHEAD_URL and BEACHHEAD_TOKEN.',
  );
}
