/** The connection that `beachhead login` keeps. */
import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { attempt, BeachheadError, hasCode } from '../model/errors';
import type { Connection } from './connection';

export function loginFile(): string {
  return join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'beachhead', 'login.json');
}

export async function storedLogin(): Promise<Connection | undefined> {
  const text = await readFile(loginFile(), 'utf8').catch((error: unknown) => {
    if (!hasCode(error, 'ENOENT', 'ENOTDIR')) throw error;
  });
  if (text === undefined) return undefined;
  // The parser's own message is dropped, since it could quote the token.
  const { url, token, ca } = attempt(() => JSON.parse(text) as Partial<Connection> | null) ?? {};
  if (typeof url === 'string' && typeof token === 'string') return { url, token, ca };
  throw new BeachheadError(
    'Misconfigured',
    `${loginFile()} is damaged. Run "beachhead login URL" again, or "beachhead logout".`,
  );
}
