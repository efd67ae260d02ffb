import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sha256 } from '../../adapters/pki/digest';
import { PERMISSIONS } from '../../model/fleet/permissions';
import { HOUR, MINUTE } from '../../model/values/quantities';
import { refusal, routesOf, TokenHolder } from '../support/callers';
import { certificate } from '../support/certificates';
import { eventually } from '../support/conditions';
import { StandInParent } from '../support/parent';
import { stopEverything, TestServer } from '../support/server';

const uyuni = new StandInParent('localhost');
const root = certificate('/CN=root');
let server: TestServer, operator: TokenHolder, routes: string[], uyuniUrl: string;

beforeAll(async () => {
  server = await new TestServer().start();
  const tls = certificate('/CN=uyuni', { issuer: root, names: ['localhost'] });
  uyuniUrl = `https://localhost:${(await uyuni.listen({ port: 0, host: '127.0.0.1' }, tls)).address().port}`;
  await server.connectUyuni(uyuniUrl, uyuni.api.login, root.crt);
  operator = await TokenHolder.of(server, { name: 'desk', role: 'operator' });
  routes = await routesOf(server);
});
afterAll(async () => {
  await uyuni.close();
  await stopEverything();
});

describe('the table of permissions', () => {
  /** The routes that get past the guard. No request has a body or names anything that exists. */
  async function openTo(rights: object) {
    const holder = await TokenHolder.of(server, {
      name: `t${sha256(JSON.stringify(rights)).slice(0, 8)}`,
      ...rights,
    });
    const open = [];
    for (const route of routes)
      if ((await holder.ask(route.replace(/:\w+/g, 'x'))).status !== 403) open.push(route);
    return open;
  }
  const without = (all: string[], some: string[]) => all.filter((each) => !some.includes(each));

  const SECRETS = [
    'GET /boot-files/:digest',
    'GET /commands/:id/line',
    'GET /commands/:id/nodes/:name',
    'GET /nodes/:name/tunnels/:port',
    'GET /proxies/:fqdn/config',
  ];
  const reading = () =>
    without(routes, SECRETS).filter((route) => route.startsWith('GET') || route === 'POST /fleet/plan');

  test('has every route of the server, and no other', () => {
    expect([...PERMISSIONS.keys()].filter((key) => key.includes(' /')).sort()).toEqual(routes);
  });

  test('opens every route to an admin', async () => {
    expect(await openTo({ role: 'admin' })).toEqual(routes);
  });

  test.each(['viewer', 'read-only'])('lets the role %s read, but no secret', async (role) => {
    expect(await openTo({ role })).toEqual(reading());
  });

  test('adds the daily work for an operator', async () => {
    expect(without(await openTo({ role: 'operator' }), reading())).toEqual([
      'DELETE /invitations/:name',
      'DELETE /join-requests/:name',
      'DELETE /nodes/:name',
      'DELETE /proxies/:fqdn',
      'PATCH /nodes/:name',
      'PATCH /proxies/:fqdn',
      'POST /clusters/:name/backups',
      'POST /operations/:id/cancel',
      'POST /proxies',
      'POST /purges',
      'POST /renewals',
      'POST /revocations',
      'POST /upgrades',
      'POST /warmings',
    ]);
  });

  test('lets an uploader only publish', async () => {
    expect(await openTo({ role: 'uploader' })).toEqual([
      'GET /boot-files',
      'GET /boot-files/:digest',
      'POST /cobbler-syncs',
      'PUT /boot-files/:digest',
    ]);
  });

  test('keeps what concerns the whole fleet from an admin with a selector', async () => {
    expect(without(routes, await openTo({ selector: 'region=north' }))).toEqual([
      'DELETE /secrets/:name',
      'DELETE /tokens/:name',
      'GET /addresses',
      'GET /boot-files',
      'GET /boot-files/:digest',
      'GET /doctor',
      'GET /secrets',
      'GET /tokens',
      'POST /clusters/:name/adoption',
      'POST /cobbler-syncs',
      'POST /images',
      'POST /nodes/:name/adoption',
      'POST /proxies/:fqdn/adoption',
      'POST /rotations',
      'POST /server/backups',
      'POST /server/resume',
      'POST /tokens',
      'PUT /authorities/serving',
      'PUT /boot-files/:digest',
      'PUT /secrets/:name',
      'PUT /uyuni',
    ]);
  });
});

describe('a token', () => {
  const recordOf = (token: string) =>
    JSON.parse(readFileSync(join(server.data, 'store/api-tokens', sha256(token)), 'utf8'));

  test('made with --read-only is stored and shown as before', async () => {
    const made = await server.json('token', 'create', 'old', '--read-only');
    expect(made).toEqual({ name: 'old', role: 'read-only', token: expect.any(String) });
    expect(recordOf(made.token)).toEqual({
      format: 1,
      name: 'old',
      role: 'read-only',
      createdAt: expect.any(String),
    });
  });

  test('with limits has a format that an earlier release refuses, and is listed with them', async () => {
    const made = await server.json(
      'token',
      'create',
      'temp',
      '--selector',
      ' Region = North ',
      '--ttl',
      '2 days',
    );
    expect(recordOf(made.token)).toMatchObject({ format: 2, selector: 'region=north' });
    expect((await server.cli(['token', 'list'])).stdout).toMatch(
      /^temp +admin .* UTC .* UTC +region=north$/m,
    );
  });

  test('stops working when it expires, and its name is then free', async () => {
    const brief = await TokenHolder.of(server, { name: 'brief', ttl: '1s' });
    await eventually(async () =>
      expect(await brief.ask('GET /nodes')).toMatchObject(refusal(401, 'expired')),
    );
    expect((await brief.ask('GET /session')).body).toBeNull();
    expect((await server.temporalCli(['workflow', 'list'], brief.token)).status).toBe(1);
    const again = await TokenHolder.of(server, { name: 'brief', ttl: '1h' });
    expect((await again.ask('GET /session')).body).toMatchObject({
      name: 'brief',
      expiresAt: expect.any(String),
    });
    expect((await server.json('token', 'list')).filter(({ name }) => name === 'brief')).toHaveLength(1);
  });

  test("gets no cluster's credentials that outlast it", async () => {
    const holder = await TokenHolder.of(server, { name: 'hour', ttl: '1h' });
    const kubeadm = [
      {
        apiVersion: 'kubeadm.k8s.io/v1beta4',
        kind: 'ClusterConfiguration',
        controlPlaneEndpoint: 'k8s.example.com:6443',
      },
    ];
    await holder.run('POST /clusters', {
      name: 'k',
      driver: 'kubeadm',
      initNode: 'k1',
      configuration: { kubeadm },
    });
    const { body } = await holder.ask('POST /clusters/k/credentials', { ttl: '7d' });
    expect(Date.parse(body.expiresAt)).toBeLessThan(Date.now() + HOUR + MINUTE);
  });

  test.each([
    [{ role: 'root' }, 'must be viewer, operator, admin or uploader'],
    [{ selector: '' }, 'selector:'],
    [{ selector: 'north' }, 'NAME=VALUE'],
    [{ ttl: '5' }, 'with a unit'],
    [{ role: 'uploader', selector: 'a=b' }, 'has no use for an uploader'],
  ])('is not made with %j', async (fields, words) => {
    expect(await server.http('POST', '/tokens', { name: 'bad', ...fields })).toMatchObject(
      refusal(400, words),
    );
  });
});

describe('an operator', () => {
  const FQDN = 'first.example.com';
  // Nothing runs these proxies, so no address in this file but Uyuni's is ever dialled.
  const plain = { server: 'up.example.com', uyuni: false };
  const places = { httpProxy: 'http://u@squid.example.com:3128', registries: ['r=https://corp.example.com'] };
  const secrets = { httpProxySecret: 'corp', registrySecrets: ['r=corp'] };
  const other = { httpProxy: 'http://u@other.example.com:3128', registries: ['r=https://other.example.com'] };
  const parentCa = certificate('/CN=parent').certificate;
  const change = (fields: object) => operator.ask(`PATCH /proxies/${FQDN}`, fields);

  beforeAll(async () => {
    const admin = await TokenHolder.of(server, { name: 'hq' });
    for (const name of ['corp', 'operator.corp'])
      await admin.ask(`PUT /secrets/${name}`, { value: 'u:hush' });
    await admin.run('POST /proxies', { fqdn: FQDN, ...plain, serverCa: parentCa, ...places, ...secrets });
    await admin.run('POST /proxies', { fqdn: 'second.example.com', ...plain, ...other });
  });

  test('adds, changes and removes a proxy under its own name, but gets no tarball', async () => {
    const fqdn = 'own.example.com';
    const added = await operator.run('POST /proxies', {
      fqdn,
      ...plain,
      serverCa: parentCa.replaceAll('\n', '\r\n'),
    });
    expect(added).toMatchObject({ state: 'done', startedBy: 'desk' });
    const httpProxy = 'http://u:mine@squid.example.com:3128';
    expect(await operator.run(`PATCH /proxies/${fqdn}`, { httpProxy })).toMatchObject({ state: 'done' });
    expect(await operator.ask(`GET /proxies/${fqdn}/config`)).toMatchObject(refusal(403, "needs an admin's"));
    expect(await operator.run(`DELETE /proxies/${fqdn}`)).toMatchObject({ state: 'done' });
  });

  test('cannot name a stored secret, and does not learn whether it exists', async () => {
    for (const secret of ['uyuni', 'absent'])
      for (const [route, fields] of [
        ['POST /proxies', { httpProxy: 'http://u@mine.example.com:1', httpProxySecret: secret }],
        ['POST /proxies', { registries: ['r=https://mine.example.com'], registrySecrets: [`r=${secret}`] }],
        ['POST /proxies', { certificate: root.certificate, keySecret: secret }],
        ['POST /proxies', { certificate: root.certificate, key: root.key, passwordSecret: secret }],
        ['POST /warmings', { all: true, repos: ['/repo'], tokenSecret: secret }],
      ] as const) {
        const body = route === 'POST /proxies' ? { fqdn: 'new.example.com', ...plain, ...fields } : fields;
        expect(await operator.ask(route, body)).toMatchObject(refusal(403, 'may name a stored secret'));
      }
  });

  test('can name one that an admin has offered', async () => {
    const fields = { fqdn: 'shared.example.com', ...plain, ...places, registrySecrets: ['r=operator.corp'] };
    expect(await operator.run('POST /proxies', fields)).toMatchObject({ state: 'done' });
  });

  test("keeps a proxy's secrets, but cannot have them sent elsewhere", async () => {
    const same = await operator.run(`PATCH /proxies/${FQDN}`, { ...places, ...secrets, maxCacheMb: 5 });
    expect(same).toMatchObject({ state: 'done' });
    for (const [field, value] of Object.entries(other))
      expect(await change({ ...secrets, [field]: value })).toMatchObject(refusal(403, 'stored secret'));
  });

  test('puts a proxy under Uyuni, but no server of its own upstream of any proxy', async () => {
    const mine = 'mine.example.com';
    expect(await operator.run('POST /proxies', { fqdn: mine, server: uyuniUrl, ourCa: true })).toMatchObject({
      result: { uyuni: true },
    });
    for (const fields of [
      // That a proxy has this name does not show whose server answers at it.
      { server: mine },
      { server: uyuniUrl.replace('https', 'http') },
      { httpProxy: `http://${mine}:1` },
      { registries: [`r=https://${mine}`] },
      { serverCa: certificate('/CN=mine').certificate },
    ]) {
      const refused = refusal(403, `${Object.keys(fields)}: an operator may choose only`);
      expect(await change(fields)).toMatchObject(refused);
      expect(await operator.ask('POST /proxies', { fqdn: 'new.example.com', ...fields })).toMatchObject(
        refused,
      );
    }
  });

  test('labels a node, but cannot open it to commands, cancel its join or read its line', async () => {
    const { operation, tokenText } = await server.invite('n1');
    expect(await operator.ask('PATCH /nodes/n1', { labels: { rack: '1' } })).toMatchObject({ status: 200 });
    for (const fields of [{ access: 'on' }, { httpProxy: 'http://mine.example.com:1' }])
      expect(await operator.ask('PATCH /nodes/n1', fields)).toMatchObject(refusal(403, "needs an admin's"));
    expect(await operator.ask(`POST /operations/${operation.id}/cancel`)).toMatchObject({ status: 403 });
    for (const path of [
      `/operations/${operation.id}`,
      '/nodes/n1',
      '/nodes/n1/support',
      '/audit',
      '/fleet',
      '/tokens',
    ])
      expect(await operator.ask(`GET ${path}`)).toMatchObject({ status: 200 });
    for (const secret of [tokenText, 'PRIVATE KEY', 'hush', server.apiToken])
      expect(operator.heard.join()).not.toContain(secret);
  });

  test('cannot choose the image of an upgrade', async () => {
    const resume = { images: { node: { reference: 'mine' } }, sites: [] };
    expect(await operator.ask('POST /upgrades', { all: true, resume })).toMatchObject(refusal(400, 'resume'));
  });
});

describe('beside the HTTP API', () => {
  let regional: TokenHolder;
  beforeAll(async () => {
    regional = await TokenHolder.of(server, { name: 'regional', selector: 'region=north' });
  });

  test('an operator reads Temporal and starts nothing there, and a token with a selector does neither', async () => {
    const start = ['workflow', 'start', '--type', 'probe', '--task-queue', 'beachhead', '--input', '{}'];
    const outcomes = await Promise.all(
      [operator, regional].flatMap(({ token }) =>
        [['workflow', 'list'], start].map((words) => server.temporalCli(words, token)),
      ),
    );
    expect(
      outcomes.map(({ status, stderr }) => status && /operator's|whole fleet/.exec(stderr)?.[0]),
    ).toEqual([0, "operator's", 'whole fleet', 'whole fleet']);
  });

  test('the same holds in the Temporal UI', async () => {
    const statusOf = async ({ token }: TokenHolder, method: string) =>
      (
        await fetch(`${server.apiUrl}/temporal/api/v1/namespaces/default/workflows`, {
          method,
          headers: { authorization: `Bearer ${token}`, connection: 'close' },
        })
      ).status;
    const statuses = [operator, regional].flatMap((each) => [statusOf(each, 'GET'), statusOf(each, 'POST')]);
    expect(await Promise.all(statuses)).toEqual([200, 403, 403, 403]);
  });

  test("neither gets a tarball from Uyuni's API", async () => {
    const call = (method: string, body: object, cookie = '') =>
      fetch(`${server.apiUrl}/rhn/manager/api/${method}`, {
        method: 'POST',
        headers: { cookie, connection: 'close' },
        body: JSON.stringify(body),
      });
    const login = ({ token }: TokenHolder) => call('auth/login', { login: 'any', password: token });
    expect((await login(regional)).status).toBe(403);
    const cookie = (await login(operator)).headers.get('set-cookie').split(';')[0];
    const form = {
      proxyName: 'a.example.com',
      proxyPort: 22,
      server: 'localhost',
      maxCache: 1,
      email: 'a@example.com',
    };
    expect((await call('proxy/containerConfig', form, cookie)).status).toBe(403);
  });
});
