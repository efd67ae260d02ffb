import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parse } from 'yaml';
import { unpackTarball } from '../../adapters/formats/archive';
import { certificate, openssl, saved } from '../support/certificates';
import { StandInParent } from '../support/parent';
import { stopEverything, TestServer } from '../support/server';
import { scratch, succeeded } from '../support/shell';

const FQDN = 'shop.example.com';
const PARENT = ['--server', 'up.example.com'];

let server: TestServer;

beforeAll(async () => {
  server = await new TestServer().start();
});
afterAll(stopEverything);

const stored = () => server.recordFiles();

async function filesOf(fqdn: string) {
  const file = join(scratch(), 'proxy.tar.gz');
  await server.json('proxy', 'config', fqdn, '-o', file);
  const [config, { httpd }, { ssh }, ours] = (await unpackTarball(readFileSync(file))).map(({ content }) =>
    parse(String(content)),
  );
  return { config, httpd, ssh, ours };
}

/** OpenSSL must accept the chain as a client gets it, against the tarball's root alone. */
async function verified(fqdn: string) {
  const { config, httpd } = await filesOf(fqdn);
  const chain = saved(httpd.server_crt);
  openssl(
    'verify',
    '-x509_strict',
    '-purpose',
    'sslserver',
    '-verify_hostname',
    fqdn,
    '-CAfile',
    saved(config.ca_crt),
    '-untrusted',
    chain,
    chain,
  );
  const leaf = new X509Certificate(httpd.server_crt);
  expect(leaf.checkPrivateKey(createPrivateKey(httpd.server_key))).toBe(true);
  return { leaf, root: config.ca_crt, chain: httpd.server_crt };
}

async function refuses(words: string[], reason: string) {
  const before = stored();
  expect(await server.cli(words)).toMatchObject({ status: 2, stderr: expect.stringContaining(reason) });
  expect(stored()).toEqual(before);
}

describe('a certificate of your own', () => {
  const root = certificate('/CN=Root');
  const upper = certificate('/CN=Upper', { issuer: root });
  const lower = certificate('/CN=Lower', { issuer: upper });
  const ec = certificate('/CN=shop', { issuer: lower, names: ['*.example.com'] });
  const rsa = certificate('/CN=shop', { issuer: lower, names: [FQDN], kind: 'rsa' });
  const cas = saved(upper.certificate + root.certificate + lower.certificate);
  const password = ['--password-file', saved('sésame\r\n')];
  const made = (...words: string[]) => saved(openssl(...words));
  const pfx = (own, ...more) =>
    made(
      'pkcs12',
      '-export',
      '-in',
      own.crt,
      '-inkey',
      own.keyFile,
      '-certfile',
      cas,
      '-passout',
      'pass:sésame',
      ...more,
    );
  const locked = (...how: string[]) => made(...how, '-in', rsa.keyFile, '-passout', 'pass:sésame');
  const bundle = (form: string) =>
    made('crl2pkcs7', '-nocrl', '-certfile', cas, '-certfile', rsa.crt, '-outform', form);
  const windows = (text: string) => saved(Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le'));

  beforeAll(() => server.json('proxy', 'add', FQDN, ...PARENT));

  test.each([
    ['three files', ec, () => ['--cert', ec.crt, '--key', ec.keyFile, '--ca', cas]],
    [
      'one file in any order, with notes',
      rsa,
      () => [
        '--cert',
        saved(
          [root.certificate, rsa.key, openssl('x509', '-text', '-in', rsa.crt), readFileSync(cas)].join(
            'Note\n',
          ),
        ),
      ],
    ],
    [
      'UTF-16, and lines run together',
      ec,
      () => ['--cert', windows(ec.certificate), '--key', saved(ec.key.replaceAll('\n', ' ')), '--ca', cas],
    ],
    [
      'DER',
      ec,
      () => [
        '--cert',
        made('x509', '-in', ec.crt, '-outform', 'der'),
        '--key',
        made('ec', '-in', ec.keyFile, '-outform', 'der'),
        '--ca',
        cas,
      ],
    ],
    [
      'PKCS #7 and an encrypted key',
      rsa,
      () => ['--cert', bundle('pem'), '--key', locked('rsa', '-traditional', '-des3'), ...password],
    ],
    [
      'both of those as DER',
      rsa,
      () => ['--cert', bundle('der'), '--key', locked('pkcs8', '-topk8', '-outform', 'der'), ...password],
    ],
    ['PKCS #12 with an ECDSA key', ec, () => ['--cert', pfx(ec), ...password]],
    [
      'PKCS #12 as Windows exports it',
      rsa,
      () => [
        '--cert',
        pfx(rsa, '-keypbe', 'PBE-SHA1-3DES', '-certpbe', 'PBE-SHA1-3DES', '-macalg', 'sha1'),
        ...password,
      ],
    ],
  ])('is read from %s', async (_, own, flags) => {
    expect(await server.json('proxy', 'set', FQDN, ...flags())).toMatchObject({ tls: 'own', nextSteps: [] });
    expect(await verified(FQDN)).toMatchObject({
      root: root.certificate,
      chain: own.certificate + lower.certificate + upper.certificate,
    });
  });

  const leaf = (options) => {
    const { crt, keyFile } = certificate('/CN=shop', { issuer: root, names: [FQDN], ...options });
    return ['--cert', crt, '--key', keyFile, '--ca', root.crt];
  };

  test.each([
    ['key: is the wrong key', () => ['--cert', rsa.crt, '--key', ec.keyFile, '--ca', cas]],
    [
      '"Lower" is signed by "Upper", which was not given',
      () => ['--cert', ec.crt, '--key', ec.keyFile, '--ca', root.crt, '--ca', lower.crt],
    ],
    ['"shop" expired on', () => leaf({ days: 0 })],
    ['does not cover the name other.example.org', () => [...leaf({}), '--cname', 'other.example.org']],
    ['the password is wrong', () => ['--cert', pfx(rsa), '--password-file', saved('other')]],
    ['key: is encrypted; give its password', () => ['--cert', rsa.crt, '--key', locked('pkcs8', '-topk8')]],
    ['is a CA, not a server', () => ['--cert', root.crt, '--key', root.keyFile]],
    ['too weak', () => leaf({ kind: 'weak' })],
    ['is a certificate request', () => ['--cert', join(dirname(ec.crt), 'csr'), '--key', ec.keyFile]],
    ['cut short', () => ['--cert', ec.crt, '--key', saved(ec.key.slice(0, 100))]],
    ['has no use with tls none', () => [...leaf({}), '--tls', 'none']],
  ])('is refused with nothing stored: %s', (reason, flags) =>
    refuses(
      ['proxy', 'add', `${reason.includes('CA') ? 'ca' : 'shop'}.example.com`, ...PARENT, ...flags()],
      reason,
    ),
  );

  test('comes into no history, and leaves the store with its proxy', async () => {
    expect(await server.allHistories()).not.toMatch(/PRIVATE KEY|sésame/);
    expect(stored().filter((file) => file.includes('/secrets/'))).toHaveLength(1);
    await server.json('proxy', 'remove', FQDN);
    expect(stored().filter((file) => file.includes('/secrets/'))).toEqual([]);
  });

  test('is named in a workflow by a stored secret, which is not needed again', async () => {
    const input = {
      fqdn: 'ui.example.com',
      server: 'up.example.com',
      certificate: ec.certificate + readFileSync(cas),
      keySecret: 'ui-key',
    };
    succeeded(await server.cli(['secret', 'set', 'ui-key'], ec.key));
    await server.withTemporal((client) =>
      client.workflow.execute('onboardProxy', { workflowId: 'ui', taskQueue: 'beachhead', args: [input] }),
    );
    succeeded(await server.cli(['secret', 'set', 'ui-key'], rsa.key));
    await server.json('proxy', 'set', input.fqdn, '--cname', 'more.example.com');
    expect((await verified(input.fqdn)).leaf.toString()).toBe(ec.certificate);
  });

  test('can be left for later, or to a terminator, and the result says what to do', async () => {
    const later = await server.json('proxy', 'add', 'later.example.com', ...PARENT, '--tls', 'own');
    expect(later.nextSteps).toEqual([expect.stringMatching(/server\.crt.*server\.key.*beside config\.yaml/)]);
    expect(Object.keys((await filesOf('later.example.com')).httpd)).toEqual(['system_id']);
    const none = succeeded(
      await server.cli(['proxy', 'set', 'later.example.com', '--tls', 'none', '--http-port', '8080']),
    );
    expect(none).toMatch(/terminator must answer on port 443 .* forward to port 8080/);
    await server.json('proxy', 'set', 'later.example.com', '--tls', 'generated');
    await verified('later.example.com');
  });
});

test('an answer file, as Windows saves it, sets the parent, the subject, the names and the HTTP proxy', async () => {
  const lines = [
    ...[
      'RHN_PARENT=up.example.com',
      'TRACEBACK_EMAIL=ops@example.com',
      'CA_CHAIN=/nowhere/ca',
      'SSL_CNAME_ASK="b.example.com a.example.com"',
    ],
    ...[
      'SSL_ORG="Müller, Söhne"',
      'SSL_ORGUNIT=IT',
      'SSL_COMMON=Shop 1',
      'SSL_CITY=Köln',
      'SSL_STATE=NRW',
      'SSL_COUNTRY=de',
      'SSL_EMAIL=pki@example.com',
    ],
    ...['HTTP_PROXY=cache:3128', 'HTTP_USERNAME=ann', "HTTP_PASSWORD='s3cr@t'"],
  ];
  const file = saved(`\ufeff${lines.join('\r\n').replace('Shop 1', '"Shop 1"')}`);
  const outcome = await server.cli([
    'proxy',
    'add',
    'answers.example.com',
    '--answers',
    file,
    '--org-unit',
    'Tills',
    '--json',
  ]);
  expect(outcome.stderr).toContain('there is no /nowhere/ca here');
  expect(JSON.parse(succeeded(outcome))).toMatchObject({
    server: 'https://up.example.com',
    email: 'ops@example.com',
    httpProxy: 'http://ann@cache:3128',
  });

  const { leaf } = await verified('answers.example.com');
  expect(leaf.subject).toBe(
    'C=DE\nST=NRW\nL=Köln\nO=Müller\\, Söhne\nOU=Tills\nCN=Shop 1\nemailAddress=pki@example.com',
  );
  expect(leaf.subjectAltName).toBe('DNS:answers.example.com, DNS:a.example.com, DNS:b.example.com');
  expect((await filesOf('answers.example.com')).ours.http_proxy).toBe('http://ann:s3cr%40t@cache:3128');
  expect(await server.allHistories()).not.toContain('s3cr');
  await server.json('proxy', 'set', 'answers.example.com', '--unset', 'http-proxy');
  expect((await filesOf('answers.example.com')).ours.http_proxy).toBeUndefined();
});

// One story: each test goes on from the state that the last one left.
describe('under Uyuni', () => {
  const uyuni = new StandInParent('localhost');
  const root = certificate('/C=DE/O=Müller/CN=Uyuni CA', { kind: 'rsa' });
  let url: string;

  beforeAll(async () => {
    const listening = await uyuni.listen(
      { port: 0, host: '127.0.0.1' },
      certificate('/CN=uyuni', { issuer: root, names: ['localhost'] }),
    );
    url = `https://localhost:${listening.address().port}`;
    succeeded(await server.cli(['secret', 'set', 'uyuni'], uyuni.api.login.password));
    succeeded(await server.cli(['secret', 'set', 'ca'], 'spacewalk'));
  });
  afterAll(() => uyuni.close());

  test('`uyuni connect` stores a login only if it works', async () => {
    const connect = (...flags) =>
      server.cli(['uyuni', 'connect', `${url}/rpc/api`, '--password-secret', 'uyuni', ...flags]);
    const before = stored();
    expect(await connect('--user', 'admin')).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('give its CA'),
    });
    expect(await connect('--user', 'other', '--ca', root.crt)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('username is incorrect'),
    });
    expect(stored()).toEqual(before);
    expect(await connect('--user', 'admin', '--ca', root.crt)).toMatchObject({
      status: 0,
      stderr: expect.stringContaining('cert import-ca'),
    });
  });

  test("onboarding stops without Uyuni's CA, unless ours is asked for", async () => {
    await refuses(
      ['proxy', 'add', 'a.example.com'],
      "whose clients trust only Uyuni's CA, and that has not been imported",
    );
    expect(await server.json('proxy', 'add', 'ours.example.com', '--our-ca')).toMatchObject({
      server: url,
      uyuni: true,
    });
    expect((await verified('ours.example.com')).leaf.issuer).toContain('Beachhead serving CA');
  });

  test.each(['ec', 'ed25519'])(
    'an imported CA may be an %s intermediate, and a proxy moves to it when it is next set',
    async (kind) => {
      const other = certificate('/CN=Company');
      const issuing = certificate('/CN=Ausstellende Behörde', { issuer: other, kind });
      const flags = ['cert', 'import-ca', '--cert', issuing.crt, '--key', issuing.keyFile];
      await refuses(flags, 'the root is missing');
      expect((await server.json(...flags, '--ca', other.crt)).warnings).toContainEqual(
        expect.stringContaining('later.example.com keeps'),
      );
      expect(await server.json('proxy', 'set', 'later.example.com')).toMatchObject({ changed: true });
      expect(await verified('later.example.com')).toMatchObject({
        root: other.certificate,
        chain: expect.stringContaining(issuing.certificate),
      });
      await refuses(['proxy', 'add', 'a.example.com'], 'the CA that has been imported is another');
    },
  );

  test("with Uyuni's CA, an FQDN alone registers a proxy, and its tarball has Uyuni's system id", async () => {
    const key = saved(openssl('rsa', '-in', root.keyFile, '-aes256', '-passout', 'pass:spacewalk'));
    const flags = [
      'cert',
      'import-ca',
      '--cert',
      saved(openssl('x509', '-text', '-in', root.crt)),
      '--key',
      key,
      '--password-secret',
    ];
    await refuses([...flags, 'uyuni'], 'key: the password is wrong');
    await server.json(...flags, 'ca');

    await server.json('proxy', 'add', 'a.example.com', '--max-cache', '500');
    const { leaf, root: trusted } = await verified('a.example.com');
    const { systemId, ...registered } = uyuni.api.systems.get('a.example.com');
    expect(registered).toMatchObject({ server: 'localhost', maxCache: 500, certificate: leaf.toString() });
    expect(await filesOf('a.example.com')).toMatchObject({
      httpd: { system_id: systemId },
      config: { server_version: '2026.04' },
    });
    expect([trusted, uyuni.api.sessions.size]).toEqual([root.certificate, 0]);
    expect(await server.allHistories()).not.toContain(systemId.slice(-80, -60));
  });

  test("a new proxy serves its parent's boot files, and adding one again does not bring that default back", async () => {
    const fqdn = 'ours.example.com';
    expect((await filesOf(fqdn)).ours).toMatchObject({ tftp: true, tftp_from: 'parent' });
    await server.json('proxy', 'set', fqdn, '--tftp-from', 'sync');
    // A tarball from before the setting has no such key either, so its container is not replaced.
    expect((await filesOf(fqdn)).ours).not.toHaveProperty('tftp_from');
    expect(await server.json('proxy', 'add', fqdn, '--our-ca')).toMatchObject({
      tftp: true,
      tftpFrom: 'sync',
    });
  });

  test('a change that Uyuni need not hear of works while it is down, and its refusal leaves nothing', async () => {
    uyuni.outage = 503;
    await server.json('proxy', 'set', 'a.example.com', '--max-cache', '600');
    expect((await filesOf('a.example.com')).httpd.system_id).toBe(
      uyuni.api.systems.get('a.example.com').systemId,
    );
    uyuni.outage = undefined;
    expect(
      await server.cli(['proxy', 'add', 'b.example.com', '--server', 'unknown.example.com', '--uyuni']),
    ).toMatchObject({
      status: 1,
      stderr: expect.stringContaining(
        'Uyuni refuses proxy.containerConfig: Could not find proxy unknown.example.com',
      ),
    });
    expect(stored().filter((file) => /(proxies|tarballs)\/b\./.test(file))).toEqual([]);
  });

  test('a proxy keeps its first SSH pair when it is registered again, and one below it lets in that and the server', async () => {
    const pairOf = (fqdn: string) => uyuni.api.systems.get(fqdn).ssh;
    const first = pairOf('a.example.com');
    const flags = ['--ssh-port', '2222', '--allow-path', 'docs/*', '--allow-path', '/docs/'];
    expect(await server.json('proxy', 'set', 'a.example.com', ...flags)).toMatchObject({ ssh: true });
    const second = pairOf('a.example.com');
    expect(uyuni.api.systems.get('a.example.com').sshPort).toBe(2222);
    expect(await filesOf('a.example.com')).toMatchObject({
      ssh: { server_ssh_push: first.key, server_ssh_push_pub: first.pub },
      ours: {
        ports: { ssh: 2222 },
        allow_paths: ['/docs'],
        ssh_keys: { authorised: [], identities: [second.key] },
      },
    });

    await server.json('proxy', 'add', 'below.example.com', '--server', 'a.example.com');
    expect(await filesOf('below.example.com')).toMatchObject({
      ssh: { server_ssh_key_pub: second.pub },
      ours: { ssh_keys: { authorised: [first.pub, uyuni.api.sshPair.pub] } },
    });
    expect(await server.allHistories()).not.toContain(first.key.split('\n')[10]);

    await refuses(
      ['proxy', 'set', 'a.example.com', '--ssh-port', '443'],
      'sshPort: 443 is another of its ports',
    );
    await refuses(
      ['proxy', 'set', 'a.example.com', '--allow-path', 'https://a/b'],
      'must be the start of a path',
    );
    await refuses(['proxy', 'set', 'later.example.com', '--ssh'], 'ssh: needs a proxy under Uyuni');
    await refuses(['proxy', 'set', 'later.example.com', '--allow-path', '/a'], 'forwards every path');
  });

  test('`proxy import` keeps the system id and the certificate, adds our identity, and warns', async () => {
    const between = certificate('/CN=Between', { issuer: root });
    const own = certificate('/CN=stock', {
      issuer: between,
      names: ['stock.example.com', 'alias.example.com', '*.wild.example.com'],
    });
    const tarballWith = async (key) =>
      saved(
        await uyuni.api.containerConfig(
          'stock.example.com',
          'localhost',
          300,
          'ops@example.com',
          root.certificate,
          [between.certificate],
          own.certificate,
          key,
        ),
      );
    await refuses(['proxy', 'import', await tarballWith(root.key)], 'is the wrong key');
    await refuses(['proxy', 'import', own.crt], 'not a gzip tar archive');

    const [file, calls] = [await tarballWith(own.key), uyuni.api.calls.length];
    const result = await server.json('proxy', 'import', file);
    await server.keepHistory('import-to-a-tarball', await server.lastOf('importProxy'));
    expect(result).toMatchObject({
      fqdn: 'stock.example.com',
      cnames: ['alias.example.com'],
      maxCacheMb: 300,
      tls: 'own',
    });
    expect(result.warnings).toContainEqual(expect.stringContaining('Traditional clients'));
    expect(await filesOf('stock.example.com')).toMatchObject({
      httpd: {
        system_id: uyuni.api.systems.get('stock.example.com').systemId,
        server_crt: own.certificate + between.certificate,
      },
      ssh: { server_ssh_push_pub: uyuni.api.systems.get('stock.example.com').ssh.pub },
      ours: { uyuni: true, gateway: { identity: expect.stringContaining('/proxy/stock.example.com/') } },
    });
    expect(await server.json('proxy', 'import', file)).toMatchObject({ changed: false });
    expect(uyuni.api.calls).toHaveLength(calls);
  });
});
