import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { readCertificates } from '../../adapters/pki/certificates';
import { certificate, openssl, saved, verifyStrictly } from '../support/certificates';
import { StandInParent } from '../support/parent';
import { stopEverything, TestServer } from '../support/server';
import { filesIn, Mgrctl, pythonCall } from '../support/uyuni-clients';

const CA_PASSWORD = 'sésame <&> ouvre-toi';
const root = certificate('/C=DE/O=Müller/CN=Uyuni CA', { kind: 'rsa', days: 400 });
const between = certificate('/CN=Between', { issuer: root });
const lockedKey = String(
  openssl('rsa', '-in', root.keyFile, '-aes256', '-traditional', '-passout', `pass:${CA_PASSWORD}`),
);
const leafFor = (...names: string[]) => certificate(`/CN=${names[0]}`, { issuer: between, names });

let server: TestServer;
let url: string;
let fleetCa: string;
let session: string;
let mgrctl: Mgrctl;

const rpc = (method: string, ...words: unknown[]) =>
  pythonCall(`${url}/rpc/api`, saved(fleetCa), method, ...words);
const configure = (fields: object) => rpc('proxy.container_config', session, ...Object.values(fields));

async function operator(method: string, path: string, body?: object) {
  const headers = { authorization: `Bearer ${server.apiToken}` };
  const fields = method === 'GET' ? '' : JSON.stringify(body ?? {});
  return JSON.parse((await new Mgrctl(url, fleetCa).send(method, `/api/v1${path}`, fields, headers)).text);
}

/** The three forms, with their parameters in XML-RPC's order. */
const plain = (proxyName: string) => ({
  proxyName,
  proxyPort: 8022,
  server: 'up.example.com',
  maxCache: 1024,
  email: 'ops@example.com',
});
const own = (name: string, leaf = leafFor(name)) => ({
  ...plain(name),
  rootCA: root.certificate,
  intermediateCAs: [between.certificate],
  proxyCrt: leaf.certificate,
  proxyKey: leaf.key,
});
const generated = (name: string) => ({
  ...plain(name),
  caCrt: root.certificate,
  caKey: lockedKey,
  caPassword: `${CA_PASSWORD}\n`,
  cnames: [],
  ...Object.fromEntries(['country', 'state', 'city', 'org', 'orgUnit', 'sslEmail'].map((each) => [each, ''])),
});

async function verified(tarball: Buffer) {
  const files = await filesIn(tarball);
  const chain = readCertificates('server_crt', files.httpd.server_crt);
  verifyStrictly('sslserver', files.config.ca_crt, chain);
  expect(files.config.ca_crt).toBe(root.certificate);
  expect(chain[0].checkPrivateKey(createPrivateKey(files.httpd.server_key))).toBe(true);
  return { ...files, leaf: chain[0] };
}

const records = () =>
  server
    .recordFiles()
    .filter((file) => !/\/store\/(sessions|revocation)/.test(file))
    .map((file) => [file, readFileSync(file, 'base64')]);

beforeAll(async () => {
  // Both clients speak HTTPS, which the API offers only when it does not listen on loopback alone.
  server = await new TestServer({ logLevel: 'debug' }).start('--listen', '0.0.0.0:0');
  url = `https://localhost:${new URL(server.apiUrl).port}`;
  fleetCa = (await server.json('cert', 'root', 'fleet')).pem;
  ({ result: session } = await rpc('auth.login', 'admin', server.apiToken));
  mgrctl = new Mgrctl(url, fleetCa);
  await mgrctl.login(server.apiToken);
});
afterAll(stopEverything);

describe("spacecmd's calls", () => {
  test('log in, reuse a remembered session, and log out', async () => {
    expect(Number((await rpc('api.getVersion')).result)).toBeGreaterThanOrEqual(10.8);
    expect(await rpc('auth.login', 'admin', 'admin')).toEqual({
      fault: expect.stringContaining('an API token'),
    });
    const { result: key } = await rpc('auth.login', 'anyone', server.apiToken);
    expect(key).toMatch(/^[^:\s]+$/);
    expect(await rpc('user.listAssignableRoles', `${key}\n`)).toEqual({ result: [] });
    expect(await rpc('auth.logout', `${key}\n`)).toEqual({ result: 1 });
    expect(await rpc('user.list_assignable_roles', key)).toEqual({
      fault: expect.stringContaining('Log in again'),
    });
  });

  test('onboard a proxy with its own certificate, and return the tarball that `proxy config` gives', async () => {
    const leaf = leafFor('own.example.com', 'alias.example.com', '*.wild.example.com', 'short');
    const { result } = await configure({ ...own('own.example.com', leaf), proxyPort: 2222 });
    expect(await verified(result)).toMatchObject({
      config: {
        proxy_fqdn: 'own.example.com',
        server: 'up.example.com',
        max_cache_size_mb: 1024,
        email: 'ops@example.com',
      },
      httpd: { server_crt: leaf.certificate + between.certificate },
    });
    expect(await operator('GET', '/proxies/own.example.com')).toMatchObject({
      state: 'ready',
      sshPort: 2222,
      cnames: ['alias.example.com'],
    });
    const file = saved('');
    await server.json('proxy', 'config', 'own.example.com', '-o', file);
    expect(readFileSync(file)).toEqual(result);
    expect(
      (await operator('GET', '/audit')).find(({ action }) => action.includes('containerConfig')),
    ).toMatchObject({
      token: 'local',
      request: 'POST /rpc/api',
      subject: 'own.example.com',
      status: 200,
      operation: expect.stringMatching(/^onboardProxy-/),
    });
  });

  test("have a CA sign once, for as long as it lasts, and leave the fleet's CAs as they were", async () => {
    const authorities = await operator('GET', '/authorities');
    const subject = { country: 'de', city: 'Köln', org: 'A & <B>', sslEmail: 'pki@example.com' };
    const { result } = await configure({
      ...generated('signed.example.com'),
      cnames: ['b.example.com'],
      ...subject,
    });
    const { leaf } = await verified(result);
    expect(leaf.subject).toBe(
      'C=DE\nL=Köln\nO=A & \\<B\\>\nCN=signed.example.com\nemailAddress=pki@example.com',
    );
    expect(leaf.subjectAltName).toBe('DNS:signed.example.com, DNS:b.example.com');
    expect(leaf.validTo.slice(0, 6)).toBe(new X509Certificate(root.certificate).validTo.slice(0, 6));
    expect(await operator('GET', '/authorities')).toEqual(authorities);
  });

  test('change a proxy by each further call, and keep its identity and the settings that the call lacks', async () => {
    const name = 'again.example.com';
    const first = await filesIn(
      (await rpc('proxy.containerConfig', session, ...Object.values(plain(name)))).result,
    );
    expect(first.httpd.server_crt).toBeUndefined();
    await server.json('proxy', 'set', name, '--label', 'region=north', '--server', 'up.example.com:8443');

    const secrets = () => server.storedFiles().filter((file) => file.includes('/secrets/')).length;
    const before = secrets();
    const second = await verified((await configure({ ...generated(name), maxCache: 5, email: '' })).result);
    const third = await verified((await configure(own(name))).result);
    expect(second.config).toMatchObject({ max_cache_size_mb: 5, email: '' });
    expect(third.leaf.fingerprint).not.toBe(second.leaf.fingerprint);
    expect([third.httpd.system_id, third.ours.gateway]).toEqual([first.httpd.system_id, first.ours.gateway]);
    expect(secrets()).toBe(before + 1);
    expect(await operator('GET', `/proxies/${name}`)).toMatchObject({
      labels: { region: 'north' },
      server: 'https://up.example.com:8443',
    });
  });

  test.each([
    ['system.listSystems', ['key'], 'Call any other at the Uyuni server'],
    ['proxy.container_config', ['key', 'a.example.com'], 'takes 6 or 10 or 16 arguments'],
    ['constructor', [], 'Could not find the method'],
  ])('get a fault for %s with %j', async (method, words, cause) => {
    expect(await rpc(method, ...words)).toEqual({ fault: expect.stringContaining(cause) });
  });

  const login = (value: string, start = '') =>
    `${start}<methodCall><methodName>auth.login</methodName><params><param><value>a</value></param>` +
    `<param><value>${value}</value></param></params></methodCall>`;
  test.each([
    ['an entity', () => login('&t;', `<!DOCTYPE a [<!ENTITY t "${server.apiToken}">]>`), 'undefined entity'],
    [
      'an external entity',
      () => login('&t;', `<!DOCTYPE a [<!ENTITY t SYSTEM "file://${saved(server.apiToken)}">]>`),
      'undefined entity',
    ],
    [
      'deep nesting',
      () => login('<array><data><value>'.repeat(5000) + '</value></data></array>'.repeat(5000)),
      'nested more than',
    ],
    ['too many bytes', () => login('x'.repeat(300_000)), 'limit of 256 KiB'],
    ['a cut', () => login('x').slice(0, -5), 'not an XML-RPC call'],
    ['nothing', () => '', 'not an XML-RPC call'],
  ])('get a fault with the status 200 for a body with %s', async (_, body, cause) => {
    const { status, text } = await mgrctl.send('POST', '/rhn/rpc/api', body(), {
      'content-type': 'text/xml',
    });
    expect({ status, text }).toEqual({ status: 200, text: expect.stringMatching(`<fault>.*${cause}`) });
  });
});

describe("mgrctl's requests", () => {
  test('log in, test the cookie, and log out', async () => {
    const client = new Mgrctl(url, fleetCa);
    for (const path of ['api/getVersion', 'api/systemVersion?'])
      expect(await client.call('GET', path)).toEqual({
        status: 200,
        success: true,
        result: expect.any(String),
      });
    expect(await client.login('wrong')).toMatchObject({
      success: false,
      message: expect.stringContaining('an API token'),
    });
    expect((await client.call('GET', 'user/listAssignableRoles')).status).toBe(401);
    expect(await client.login(server.apiToken)).toEqual({ status: 200, success: true });
    expect((await client.call('GET', 'user/listAssignableRoles?')).status).toBe(200);
    expect((await client.call('POST', 'auth/logout')).status).toBe(200);
    expect((await client.call('GET', 'user/listAssignableRoles')).status).toBe(401);
  });

  test('take null for a list, one value for a list, and digits for a number', async () => {
    const direct = certificate('/CN=j1', { issuer: root, names: ['j1.example.com'] });
    await verified(await mgrctl.createConfig({ ...own('j1.example.com', direct), intermediateCAs: null }));
    await verified(await mgrctl.createConfig({ ...generated('j2.example.com'), cnames: null }));
    const typed = {
      ...generated('j2.example.com'),
      proxyPort: '22',
      maxCache: '7',
      cnames: 'j3.example.com',
    };
    const { config, leaf } = await verified(await mgrctl.createConfig(typed));
    expect([config.max_cache_size_mb, leaf.subjectAltName]).toEqual([
      7,
      'DNS:j2.example.com, DNS:j3.example.com',
    ]);
  });

  test('both succeed when two ask for a new proxy at once', async () => {
    const forms = [own('twice.example.com'), own('twice.example.com')];
    for (const tarball of await Promise.all(forms.map((form) => mgrctl.createConfig(form))))
      await verified(tarball);
  });

  test.each([
    ['POST', 'proxy/container_config', { ...plain('x.example.com'), extra: 1 }, 400, 'must be exactly'],
    ['POST', 'proxy/containerConfig', [], 400, 'must be a JSON object'],
    ['GET', `proxy/containerConfig?${new URLSearchParams(plain('x.example.com'))}`, null, 400, 'by POST'],
    ['GET', 'system/listSystems', null, 404, 'Could not find the method'],
  ])('are refused for %s %s with %j', async (method, path, body, status, cause) => {
    expect(await mgrctl.call(method, path, body)).toEqual({
      status,
      success: false,
      message: expect.stringContaining(cause),
    });
  });

  describe.each(['new.example.com', 'own.example.com'])('change nothing when the call for %s has', (name) => {
    test.each([
      ['an address as its name', () => plain('192.0.2.1'), 'proxyName: "192.0.2.1" is an IP address'],
      ['no port', () => ({ ...plain(name), proxyPort: 0 }), 'proxyPort: "0" must be'],
      ['an empty certificate', () => ({ ...own(name), proxyCrt: '' }), 'proxyCrt: is required'],
      [
        'the wrong key',
        () => ({ ...own(name), proxyKey: between.key, intermediateCAs: [] }),
        'is the wrong key',
      ],
      ['an encrypted key', () => ({ ...own(name), proxyKey: lockedKey }), 'proxyKey: must be unencrypted'],
      [
        'a gap in the chain',
        () => ({ ...own(name), intermediateCAs: [] }),
        'an intermediate or the root is missing',
      ],
      ['a CA as the leaf', () => own(name, between), 'is a CA, not a server'],
      ["another host's certificate", () => own(name, leafFor('else.example.com')), 'does not cover the name'],
      [
        "another proxy's name",
        () => own(name, leafFor(name, 'b.example.com')),
        'is a name of the proxy signed.example.com',
      ],
      [
        'the wrong password',
        () => ({ ...generated(name), caPassword: 'no' }),
        'caKey: the password is wrong',
      ],
      ['a long country', () => ({ ...generated(name), country: 'Germany' }), 'country: "Germany" must be'],
    ])('%s', async (_, form, cause) => {
      const before = records();
      expect(await mgrctl.call('POST', 'proxy/containerConfig', form())).toEqual({
        status: 200,
        success: false,
        message: expect.stringContaining(cause),
      });
      expect(records()).toEqual(before);
    });
  });
});

describe('access', () => {
  const clientWith = async (name: string, role: string) => {
    const client = new Mgrctl(url, fleetCa);
    return { client, login: await client.login((await operator('POST', '/tokens', { name, role })).token) };
  };

  test("follows the token's role, and each refusal is in the audit trail", async () => {
    expect((await clientWith('cobbler', 'uploader')).login).toMatchObject({ status: 403, success: false });
    const { client } = await clientWith('viewer', 'read-only');
    expect(await client.call('POST', 'proxy/containerConfig', plain('own.example.com'))).toMatchObject({
      status: 403,
      message: expect.stringContaining('is read-only'),
    });
    expect((await operator('GET', '/audit')).filter(({ status }) => status === 403)).toMatchObject([
      { token: 'viewer', request: 'POST /rhn/manager/api/proxy/containerConfig' },
      { token: 'cobbler', request: 'POST /rhn/manager/api/auth/login' },
    ]);
  });

  test('ends when the token is revoked', async () => {
    const { client } = await clientWith('leaver', 'admin');
    expect(await operator('DELETE', '/tokens/leaver')).toEqual({ name: 'leaver' });
    expect((await client.call('POST', 'proxy/containerConfig', plain('late.example.com'))).status).toBe(401);
  });

  test("by a session opens nothing else, and the web page's session does not open this API", async () => {
    const signIn = await mgrctl.send('POST', '/api/v1/session', JSON.stringify({ token: server.apiToken }));
    const [pageCookie, pageSecret] = signIn.headers['set-cookie'][0].split(/[=;]/);
    const statusOf = async (path: string, headers: object) =>
      (await mgrctl.send('GET', path, '', headers)).status;
    expect(await statusOf('/api/v1/proxies', { cookie: `${pageCookie}=${pageSecret}` })).toBe(200);
    for (const headers of [
      {},
      { cookie: `${pageCookie}=${session}` },
      { authorization: `Bearer ${session}` },
    ])
      expect(await statusOf('/api/v1/proxies', headers)).toBe(401);
    const roles = '/rhn/manager/api/user/listAssignableRoles';
    expect(await statusOf(roles, { cookie: `pxt-session-cookie=${pageSecret}` })).toBe(401);
  });
});

describe('with a connected Uyuni', () => {
  const uyuni = new StandInParent('localhost');
  const under = (name: string, parent = 'localhost') => ({ ...generated(name), server: parent });

  beforeAll(async () => {
    const tls = certificate('/CN=uyuni', { issuer: root, names: ['localhost'] });
    const { port } = (await uyuni.listen({ port: 0, host: '127.0.0.1' }, tls)).address();
    await server.connectUyuni(`localhost:${port}`, uyuni.api.login, root.crt);
  });
  afterAll(() => uyuni.close());

  test("the tarball has Uyuni's system id and SSH keys, also under a stock proxy", async () => {
    await uyuni.api.containerConfig('stock.example.com', 'localhost', 1, '');
    for (const form of [
      under('u1.example.com'),
      under('u1.example.com'),
      under('u2.example.com', 'stock.example.com'),
    ]) {
      const { httpd, ssh } = await verified(await mgrctl.createConfig(form));
      expect(httpd.system_id).toBe(uyuni.api.systems.get(form.proxyName).systemId);
      expect(ssh.server_ssh_push_pub).toMatch(/^ssh-/);
    }
  });

  test.each(['u3.example.com', 'u1.example.com'])("Uyuni's refusal changes nothing of %s", async (name) => {
    const before = records();
    expect(await configure(under(name, 'unknown.example.com'))).toEqual({
      fault: expect.stringContaining('Could not find proxy unknown.example.com'),
    });
    expect(records()).toEqual(before);
    expect((await operator('GET', '/audit'))[0]).toMatchObject({ subject: name, status: 502 });
  });
});

test('no key, password, token or session is in a history, the log or the store', async () => {
  const { file } = await server.json('proxy', 'config', 'signed.example.com', '-o', saved(''));
  const { httpd } = await filesIn(readFileSync(file));
  const lines = [root.key, lockedKey, httpd.server_key].map((pem) => pem.split('\n')[5]);
  const everything = [
    await server.allHistories(),
    ...[server.local.logFile, ...server.storedFiles()].map((file) => readFileSync(file, 'utf8')),
  ].join();
  expect(everything).toContain('signed.example.com');
  expect(
    [...lines, 'ouvre-toi', server.apiToken, session].filter((each) => everything.includes(each)),
  ).toEqual([]);
});

test('wrong passwords are limited', async () => {
  const statuses = [];
  while (statuses.length < 70 && statuses.at(-1) !== 429) statuses.push((await mgrctl.login('guess')).status);
  expect(statuses.at(-1)).toBe(429);
});
