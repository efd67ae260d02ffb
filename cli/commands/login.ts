import { Option, type Command } from 'commander';
import { createHash, randomBytes } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { callApi } from '../../client/api';
import type { Connection } from '../../client/connection';
import { loginFile, storedLogin } from '../../client/stored-login';
import { BeachheadError, invalid, messageOf } from '../../model/errors';
import type { Caller } from '../../model/fleet/access';
import { formatTime } from '../../model/values/text';
import { print, tell, warn } from '../output';
import { askSecretly, hasTerminal, readLine } from '../prompt';
import type { TrustOptions } from '../server-trust';

export function addLoginCommands(program: Command): void {
  program
    .command('login <url>')
    .description("sign in to a server, and keep the connection for this user's later commands")
    .option('--with-token', 'read an API token from standard input, even if the server has single sign-on')
    .option('--fingerprint <sha256>', 'the fleet CA\'s, as "cert fingerprint" prints it on the server')
    .addOption(new Option('--ca <file>', "the CA of the server's certificate").conflicts('fingerprint'))
    .action(logIn);

  program
    .command('logout')
    .description('forget the stored connection, and end it at the server if it came by single sign-on')
    .action(async () => {
      const login = await storedLogin().catch(() => undefined);
      await rm(loginFile(), { force: true });
      if (login) await signOut(login);
      print({ url: login?.url }, ({ url }) => (url ? `Signed out of ${url}.` : 'No connection is stored.'));
    });
}

async function logIn(typed: string, options: TrustOptions & { withToken?: boolean }): Promise<void> {
  const { describeRights } = await import('../../model/fleet/access.js');
  const { caFor } = await import('../server-trust.js');
  const { writeAtomically } = await import('../../adapters/system/files.js');
  const url = await serverAt(typed);
  const anonymous = { url, token: '', ca: await caFor(url, options) };
  const { oidc } = await callApi<{ oidc: boolean }>('GET', '/sign-in', undefined, anonymous);
  const token = oidc && !options.withToken ? await singleSignOn(anonymous) : await readSecret('API token:');
  const connection = { ...anonymous, token };
  // Node would refuse any other in a header, with a message about the header.
  const isSendable = /^[\w-]+$/.test(token);
  const caller = isSendable && (await callApi<Caller | null>('GET', '/session', undefined, connection));
  if (!caller)
    throw new BeachheadError(
      'Unauthorized',
      `This is no token of ${url}, or it has expired or been revoked. Nothing was stored.`,
    );

  const earlier = await storedLogin().catch(() => undefined);
  await writeAtomically(loginFile(), `${JSON.stringify(connection, null, 2)}\n`);
  if (earlier && earlier.token !== token) await signOut(earlier);
  const until = caller.expiresAt === undefined ? '' : `, until ${formatTime(caller.expiresAt)}`;
  print(
    { url, ...caller },
    () => `Signed in to ${url} as ${caller.name} (${describeRights(caller)})${until}.`,
  );
  warn(
    ['BEACHHEAD_URL', 'BEACHHEAD_DATA', 'BEACHHEAD_TOKEN']
      .filter((name) => process.env[name])
      .map((name) => `${name} is set, and commands go by it. Unset it to use this sign-in.`),
  );
}

async function serverAt(typed: string): Promise<string> {
  const { webAddress } = await import('../../model/values/addresses.js');
  const { parseInput } = await import('../../model/values/parse.js');
  const { isPrivateRoute } = await import('../../model/fleet/single-sign-on.js');
  // People paste the address of whichever page they have open.
  const url = parseInput(webAddress, typed.replace(/[?#].*/s, ''), 'url').replace(/\/api\/v1$/, '');
  if (isPrivateRoute(url)) return url;
  throw invalid('url: must start with https://, or the token would cross the network unencrypted');
}

/** The code is pasted, so that this also works over SSH, where a browser cannot reach the CLI's own port. */
async function singleSignOn(server: Connection): Promise<string> {
  const verifier = randomBytes(32).toString('base64url');
  const challenge = createHash('sha256').update(verifier).digest('hex');
  tell(
    `Open this address in a browser, and sign in:\n  ${server.url}/api/v1/oidc/start?challenge=${challenge}`,
  );
  const code = await readSecret('Then paste the code that it shows:');
  return (await callApi<{ token: string }>('POST', '/oidc/token', { code, verifier }, server)).token;
}

async function signOut(login: Connection): Promise<void> {
  await callApi('DELETE', '/session', undefined, login).catch((error: unknown) => {
    warn([
      `The connection to ${login.url} is forgotten here, but that server was not told. ${messageOf(error)}`,
    ]);
  });
}

async function readSecret(question: string): Promise<string> {
  const [line = ''] = hasTerminal() ? await askSecretly(question) : [await readLine()];
  if (line.trim() === '') throw invalid('Nothing was entered, and nothing was stored.');
  return line.trim();
}
