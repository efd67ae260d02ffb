import { readdirSync, renameSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { sha256 } from '../../adapters/pki/digest';
import { beachhead, stopEverything, TestServer } from '../support/server';
import { succeeded } from '../support/shell';
import { plant } from '../support/trees';

let server: TestServer;

beforeAll(async () => {
  server = await new TestServer({ parent: { server: 'up.example.com' } }).start();
});
afterAll(stopEverything);

const bearer = (token: string) => ({ authorization: `Bearer ${token}` });
const statusOf = async (path: string, headers = {}, method = 'GET', at = server) =>
  (await fetch(at.apiUrl + path, { method, headers: { ...headers, connection: 'close' } })).status;
const postSession = (token: string) =>
  fetch(`${server.apiUrl}/api/v1/session`, {
    method: 'POST',
    headers: { 'content-type': 'application/json', connection: 'close' },
    body: JSON.stringify({ token }),
  });

test('/metrics takes a token, on loopback too', async () => {
  const { token } = await server.json('token', 'create', 'prometheus', '--read-only');
  expect([await statusOf('/metrics'), await statusOf('/metrics', bearer(token))]).toEqual([401, 200]);
});

describe('a session', () => {
  /** The headers that the page sends from then on. */
  const signIn = async () => {
    const response = await postSession(server.apiToken);
    const { pageKey } = await response.json();
    return { cookie: response.headers.get('set-cookie').split(';')[0], 'beachhead-page': pageKey };
  };
  const stored = () => readdirSync(join(server.data, 'store/sessions'));

  test('ends on the server when it signs out, and takes no other with it', async () => {
    const [mine, other] = [await signIn(), await signIn()];
    expect(await statusOf('/api/v1/nodes', mine)).toBe(200);
    expect(await statusOf('/api/v1/session', mine, 'DELETE')).toBe(200);
    expect([await statusOf('/api/v1/nodes', mine), await statusOf('/api/v1/nodes', other)]).toEqual([
      401, 200,
    ]);
  });

  test('is of no use to a program on another port, to which the browser sends the cookie too', async () => {
    const [{ cookie }, other] = [await signIn(), await signIn()];
    for (const headers of [{ cookie }, { cookie, 'beachhead-page': '1' }, { ...other, cookie }])
      expect(await statusOf('/api/v1/nodes', headers)).toBe(401);
    expect(await statusOf('/api/v1/nodes', { 'beachhead-page': other['beachhead-page'] })).toBe(401);
  });

  test('holds across a restart and on another server, and a sign-out there holds here', async () => {
    const session = await signIn();
    await server.restart();
    const second = new TestServer({ temporal: { address: server.temporalAddress } });
    for (const name of ['store', 'master.key']) symlinkSync(join(server.data, name), join(second.data, name));
    await second.start();
    const statuses = async () => [
      await statusOf('/api/v1/nodes', session),
      await statusOf('/api/v1/nodes', session, 'GET', second),
    ];
    expect(await statuses()).toEqual([200, 200]);
    await statusOf('/api/v1/session', session, 'DELETE', second);
    expect(await statuses()).toEqual([401, 401]);
    await second.stop();
  });

  test('expires, and its record goes at the next sign-in', async () => {
    const session = await signIn();
    const [name, value] = session.cookie.split('=');
    const past = value.replace(/^\d+/, String(Date.now() - 1));
    const record = (secret: string) => `${secret.split('.')[0]}-${sha256(secret)}`;
    const folder = join(server.data, 'store/sessions');
    renameSync(join(folder, record(value)), join(folder, record(past)));
    expect(await statusOf('/api/v1/nodes', { ...session, cookie: `${name}=${past}` })).toBe(401);
    await signIn();
    expect(stored()).not.toContain(record(past));
  });
});

describe('an uploader', () => {
  let token: string;
  const cli = (...words: string[]) =>
    beachhead([...words, '--json'], { BEACHHEAD_URL: server.apiUrl, BEACHHEAD_TOKEN: token });
  const publish = async (menu: string) =>
    JSON.parse(
      succeeded(await cli('cobbler', 'sync', '--trigger', '--tree', plant({ 'pxelinux.cfg/default': menu }))),
    );

  beforeAll(async () => {
    ({ token } = await server.json('token', 'create', 'cobbler', '--role', 'uploader'));
  });

  test('publishes a tree and then a changed one, follows each, and is in the audit trail', async () => {
    const [first, second] = [await publish('one'), await publish('two')];
    expect(second.snapshot).not.toBe(first.snapshot);
    expect((await server.http('GET', '/boot-files')).body.snapshot).toBe(second.snapshot);
    expect((await server.json('audit'))[0]).toMatchObject({
      token: 'cobbler',
      request: 'POST /api/v1/cobbler-syncs',
      status: 202,
    });
  });

  test('is refused by every other route, by /metrics and by the page', async () => {
    const { paths } = await (await fetch(`${server.apiUrl}/api/v1/openapi.json`)).json();
    const open = [];
    for (const [path, methods] of Object.entries(paths))
      for (const method of Object.keys(methods).map((each) => each.toUpperCase()))
        if ((await statusOf(path.replace(/{\w+}/g, 'x'), bearer(token), method)) !== 403)
          open.push(`${method} ${path.replace('/api/v1', '')}`);
    expect(open.sort()).toEqual([
      'GET /boot-files',
      'GET /boot-files/{digest}',
      'POST /cobbler-syncs',
      'PUT /boot-files/{digest}',
    ]);
    expect([await statusOf('/metrics', bearer(token)), (await postSession(token)).status]).toEqual([
      403, 403,
    ]);
  });

  test("cannot have a stored secret sent to a Cobbler, fetch a file, or see another's operation", async () => {
    succeeded(await server.cli(['secret', 'set', 'cobbler'], 'hush'));
    const { operation } = await server.json('proxy', 'add', 'proxy.example.com', '--no-wait');
    for (const words of [
      ['cobbler', 'sync', '--url', server.apiUrl],
      ['cobbler', 'sync'],
      ['operation', 'show', operation.id],
    ])
      expect(JSON.parse((await cli(...words)).stdout).error).toMatchObject({
        code: 'Refused',
        message: expect.stringContaining('can only publish boot files'),
      });
    expect(await statusOf(`/api/v1/boot-files/${sha256('two')}`, bearer(token))).toBe(403);
  });

  test.each([
    [['--role', 'root'], 'must be viewer, operator, admin or uploader'],
    [['--role', 'admin', '--read-only'], 'cannot be used with'],
  ])('is not made by %j', async (flags, cause) => {
    expect(await server.cli(['token', 'create', 'odd', ...flags])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(cause),
    });
  });
});
