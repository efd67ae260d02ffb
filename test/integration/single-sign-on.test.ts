import { fork, spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { chromium, type Browser, type Page } from 'playwright-core';
import { CLI, ROOT } from '../../adapters/system/installation';
import { freePort } from '../../adapters/system/ports';
import { findOnPath } from '../../adapters/system/programs';
import { isolatedEnvironment } from '../../scripts/src/local-server';
import { certificate, saved } from '../support/certificates';
import { eventually } from '../support/conditions';
import { adopt, beachhead, stopEverything, TestServer } from '../support/server';
import { scratch, succeeded } from '../support/shell';

const SECRET = 'hush+%/ secret';
const ACCOUNTS = {
  ada: { email: 'Ada@example.com', email_verified: true, groups: ['staff', 'north', 'it'] },
  nils: { email: 'nils@example.com', groups: ['north', 'staff'] },
  mallory: {
    email: 'ada@example.com',
    email_verified: false,
    preferred_username: 'local',
    groups: ['staff'],
  },
  guest: { email: '<b>guest</b>@example.com', groups: ['visitors'] },
};

let server: TestServer, second: TestServer, browser: Browser, provider: ChildProcess, oidc: object;

beforeAll(async () => {
  const root = certificate('/CN=root');
  const { crt, keyFile } = certificate('/CN=provider', { issuer: root, names: ['localhost'] });
  const [port, apiPort] = [await freePort(), await freePort()];
  const url = `http://127.0.0.1:${apiPort}`;
  oidc = {
    issuer: `https://localhost:${port}`,
    caFile: root.crt,
    clientId: 'beachhead',
    clientSecretFile: saved(`${SECRET}\r\n`),
    groups: [
      { group: 'it', role: 'admin' },
      { group: 'north', role: 'operator', selector: 'region=north' },
      { group: 'staff', role: 'viewer' },
    ],
  };
  // The server starts before its provider does.
  server = await new TestServer({ oidc }).start('--listen', `127.0.0.1:${apiPort}`);
  const client = {
    client_id: 'beachhead',
    client_secret: SECRET,
    redirect_uris: [`${url}/api/v1/oidc/callback`],
  };
  const clients = [
    client,
    { ...client, client_id: 'posting', token_endpoint_auth_method: 'client_secret_post' },
  ];
  const settings = JSON.stringify({ port, crt, keyFile, clients, accounts: ACCOUNTS });
  provider = fork(join(ROOT, 'test/support/openid-provider.mjs'), [settings], {
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  });
  adopt(provider);
  await once(provider, 'message');

  // It has TLS, as one that others reach does. Browsers come back to the first, as they might behind a load balancer.
  second = new TestServer({ oidc: { ...oidc, url }, temporal: { address: server.temporalAddress } });
  for (const name of ['store', 'master.key']) symlinkSync(join(server.data, name), join(second.data, name));
  await second.start('--listen', '0.0.0.0:0');

  // The provider is on another site than the server, as far as cookies are concerned.
  browser = await chromium.launch({
    executablePath: findOnPath('chromium'),
    args: ['--host-resolver-rules=MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
  });
});
afterAll(async () => {
  await browser?.close();
  await stopEverything();
});

const secondUrl = () => `https://127.0.0.1:${new URL(second.apiUrl).port}`;
const newPage = () => browser.newPage({ ignoreHTTPSErrors: true });

async function atProvider(page: Page, account: string) {
  await page.locator('[name=login]').fill(account);
  await page.locator('[name=password]').fill('any');
  await page.getByRole('button', { name: 'Sign-in' }).click();
  await page.getByRole('button', { name: 'Continue' }).click();
}

async function signIn(account: string, start = `${server.apiUrl}/api/v1/oidc/start`) {
  const page = await newPage();
  await page.goto(start);
  await atProvider(page, account);
  return page;
}

/** A request as the web page makes it. */
async function call(page: Page, method: string, path: string, body?: object) {
  await page.waitForURL((url) => url.pathname === '/');
  return page.evaluate(
    async ([method, path, body]) => {
      const headers = {
        'beachhead-page': localStorage.getItem('beachhead-page-key'),
        ...(body && { 'content-type': 'application/json' }),
      };
      const response = await fetch(`/api/v1${path}`, { method, headers, body });
      return { status: response.status, body: await response.json() };
    },
    [method, path, JSON.stringify(body)],
  );
}

const signedIn = async () =>
  (await server.http('GET', '/tokens')).body.filter(({ sso }) => sso).map(({ name }) => name);

describe('in a browser', () => {
  test('a person gets the role of the first group that they are in, and the audit trail names them', async () => {
    const page = await newPage();
    const asked = page.waitForRequest(/localhost:\d+\/auth\?/);
    await page.goto(`${server.apiUrl}/#/tokens`);
    await page.getByRole('link', { name: 'Sign in with single sign-on' }).click();
    expect(Object.fromEntries(new URL((await asked).url()).searchParams)).toMatchObject({
      code_challenge_method: 'S256',
      state: expect.any(String),
      nonce: expect.any(String),
      scope: 'openid email profile groups',
    });
    await atProvider(page, 'ada');
    await page.waitForURL(`${server.apiUrl}/#/tokens`);
    await page.getByText('By single sign-on').first().waitFor();
    expect((await call(page, 'GET', '/session')).body).toMatchObject({
      name: 'ada@example.com',
      role: 'admin',
      sso: true,
    });
    await call(page, 'PUT', '/secrets/s', { value: 'v' });
    expect(await server.json('audit', '--actor', 'ada@example.com')).toMatchObject([
      { token: 'ada@example.com', request: 'PUT /api/v1/secrets/s', status: 200 },
      { action: 'Sign in', subject: 'admin' },
    ]);

    await page.goto(`${server.apiUrl}/temporal/namespaces/default/workflows`);
    await page.getByText('watchHealth').first().waitFor();
    await page.goto(server.apiUrl);
    await call(page, 'DELETE', '/session');
    expect((await call(page, 'GET', '/nodes')).status).toBe(401);
    expect(await signedIn()).toEqual([]);
  });

  test("a group's selector holds, and revoking the person's name ends their sign-in", async () => {
    await server.invite('elsewhere');
    const page = await signIn('nils');
    expect((await call(page, 'GET', '/session')).body).toMatchObject({
      role: 'operator',
      selector: 'region=north',
    });
    expect(await call(page, 'GET', '/nodes')).toEqual({ status: 200, body: [] });
    await server.json('token', 'revoke', 'nils@example.com');
    expect((await call(page, 'GET', '/nodes')).status).toBe(401);
  });

  test("an unverified address or a chosen user name does not pass for another's, and next cannot leave the server", async () => {
    const page = await signIn(
      'mallory',
      `${server.apiUrl}/api/v1/oidc/start?next=${encodeURIComponent('@localhost/')}`,
    );
    expect((await call(page, 'GET', '/session')).body).toMatchObject({
      name: 'local@localhost',
      role: 'viewer',
    });
    expect(page.url()).toMatch(new RegExp(`^${server.apiUrl}/`));
  });

  test('a person in no group is told so, and is in the audit trail', async () => {
    const page = await signIn('guest');
    expect(await page.getByRole('alert').textContent()).toMatch(/^<b>guest<\/b>@example.com is in no group/);
    expect((await server.json('audit'))[0]).toMatchObject({ action: 'Sign in', status: 403 });
  });

  test('a refusal at the provider is shown', async () => {
    const page = await newPage();
    await page.goto(`${server.apiUrl}/api/v1/oidc/start`);
    await page.getByText('Cancel').click();
    expect(await page.getByRole('alert').textContent()).toContain('refused the sign-in');
  });

  test('a sign-in that one server began is finished by another, and its answer works once and only in that browser', async () => {
    const page = await newPage();
    const answered = page.waitForRequest(/oidc\/callback/);
    await page.goto(`${secondUrl()}/api/v1/oidc/authorize`);
    const cookies = (await page.context().cookies()).filter(({ name }) => name.startsWith('beachhead'));
    await atProvider(page, 'nils');
    expect((await call(page, 'GET', '/session')).body).toMatchObject({ name: 'nils@example.com' });

    const other = await newPage();
    await other.goto((await answered).url());
    expect(await other.getByRole('alert').textContent()).toContain('did not begin in this browser');
    await other.context().addCookies(cookies);
    await other.reload();
    expect(await other.getByRole('alert').textContent()).toContain('refused the sign-in');
  });
});

describe('beachhead login', () => {
  const home = scratch();
  const file = join(home, 'beachhead/login.json');
  const remote = { BEACHHEAD_DATA: '', XDG_CONFIG_HOME: home, XDG_DATA_HOME: home };
  const cli = (words: string[], input = '') => beachhead(words, remote, input);
  let fingerprint: string, token: string;

  beforeAll(async () => {
    fingerprint = (await server.json('cert', 'fingerprint')).fleet;
    ({ token } = await server.json('token', 'create', 'laptop', '--role', 'viewer'));
  });

  /** Starts it, and signs in at the address that it prints. */
  async function bySingleSignOn(account: string) {
    const words = [CLI, 'login', secondUrl(), '--fingerprint', fingerprint];
    const child = spawn(process.execPath, words, { env: { ...isolatedEnvironment(home), ...remote } });
    adopt(child);
    let said = '';
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (said += text));
    const page = await signIn(account, await eventually(() => /https:\S+challenge=\w+/.exec(said)[0]));
    const paste = async (code: string) => {
      child.stdin.write(`${code}\n`);
      await once(child, 'close');
      return said;
    };
    return { code: await page.locator('#code').textContent(), paste };
  }

  test.each([
    [() => [secondUrl()], 'Give --fingerprint'],
    [() => [secondUrl(), '--fingerprint', '0'.repeat(64)], 'no CA with that fingerprint'],
    [() => [secondUrl(), '--ca', certificate('/CN=other').crt], 'Cannot reach the server'],
    [() => [secondUrl().replace('https://127.0.0.1', 'http://0.0.0.0')], 'must start with https://'],
  ])('stores nothing for a server that it cannot trust (%#)', async (words, advice) => {
    const { status, stderr } = await cli(['login', ...words(), '--with-token'], token);
    expect([status > 0, stderr, existsSync(file)]).toEqual([true, expect.stringContaining(advice), false]);
  });

  test.each(['bht_wrong', 'two words', ''])('stores nothing for the token %j', async (wrong) => {
    const { stderr } = await cli(['login', server.apiUrl, '--with-token'], wrong);
    expect([stderr, existsSync(file)]).toEqual([expect.stringMatching(/nothing was stored/i), false]);
  });

  test("keeps a token and the fleet's CA where only its user reads them, until the logout", async () => {
    const typed = fingerprint.toUpperCase().replace(/..(?!$)/g, '$&:');
    const words = [
      'login',
      `${secondUrl().replace('https://', '')}/#/systems`,
      '--fingerprint',
      typed,
      '--with-token',
    ];
    expect(succeeded(await cli(words, `\ufeff${token}\r\n`))).toBe(
      `Signed in to ${secondUrl()} as laptop (viewer).\n`,
    );
    expect([statSync(file).mode & 0o777, statSync(join(home, 'beachhead')).mode & 0o777]).toEqual([
      0o600, 0o700,
    ]);
    expect(succeeded(await cli(['node', 'list']))).toContain('elsewhere');

    succeeded(await cli(['logout']));
    expect((await cli(['node', 'list'])).stderr).toContain('beachhead login URL');
    expect((await server.json('token', 'list')).map(({ name }) => name)).toContain('laptop');
  });

  test("asks at a terminal whether the fingerprint is the fleet's", async () => {
    const line = `${process.execPath} ${CLI} login ${secondUrl()} --with-token`;
    const child = spawn('script', ['-qec', line, '/dev/null'], {
      env: { ...isolatedEnvironment(home), ...remote },
    });
    adopt(child);
    let said = '';
    child.stdout.on('data', (text) => (said += text));
    for (const [question, answer] of [
      [fingerprint, 'y'],
      ['API token:', token],
    ]) {
      await eventually(() => expect(said).toContain(question));
      child.stdin.write(`${answer}\r`);
    }
    await once(child, 'close');
    expect(said).toContain('as laptop');
    expect(said).not.toContain(token);
  });

  test('goes through single sign-on, whose code is of use only to the terminal that asked, and no restore undoes its logout', async () => {
    const [mine, other] = [await bySingleSignOn('ada'), await bySingleSignOn('nils')];
    expect(await other.paste(mine.code)).toContain('The code is wrong');
    expect(await mine.paste(mine.code)).toMatch(/as ada@example.com \(admin\), until /);
    expect(succeeded(await cli(['node', 'list']))).toContain('elsewhere');

    const kept = JSON.parse(readFileSync(file, 'utf8')).token;
    const backup = join(scratch(), 'backup');
    await server.json('server', 'backup', backup, '--unencrypted');
    succeeded(await cli(['logout']));
    const heir = new TestServer();
    await heir.json('server', 'restore', backup);
    await (await heir.start()).json('server', 'resume');
    for (const { apiUrl } of [server, heir]) {
      const after = await beachhead(['node', 'list'], { BEACHHEAD_URL: apiUrl, BEACHHEAD_TOKEN: kept });
      expect(after.stderr).toContain('missing or wrong');
    }
    await heir.stop();
  });

  test('names a damaged file, which a logout removes', async () => {
    writeFileSync(file, `{"token": "${token}`);
    const { stderr } = await cli(['node', 'list']);
    expect([stderr.includes('is damaged'), stderr.includes(token)]).toEqual([true, false]);
    succeeded(await cli(['logout']));
    expect(existsSync(file)).toBe(false);
  });
});

test('a wrong client secret is named, and the right one may go in the body', async () => {
  await second.stop();
  const restartWith = async (changes: object) => {
    const { host } = new URL(server.apiUrl);
    await server.stop();
    server.configure({ oidc: { ...oidc, clientId: 'posting', clientAuth: 'post', ...changes } });
    await server.start('--listen', host);
  };
  await restartWith({ clientSecretFile: saved('wrong') });
  expect(await (await signIn('ada')).getByRole('alert').textContent()).toContain('Check oidc.clientId');
  await restartWith({});
  expect((await call(await signIn('ada'), 'GET', '/session')).body).toMatchObject({ role: 'admin' });
});

test('while the provider is away, a sign-in says so and tokens go on working', async () => {
  provider.kill();
  await once(provider, 'exit');
  const response = await fetch(`${server.apiUrl}/api/v1/oidc/start`);
  expect([response.status, await response.text()]).toEqual([
    503,
    expect.stringContaining('cannot be reached'),
  ]);
  expect((await server.http('GET', '/sign-in')).body).toEqual({ oidc: true });
  expect((await server.http('GET', '/nodes')).status).toBe(200);
  expect(server.file('server.log')).not.toContain('hush');
});
