import { Client } from '@temporalio/client';
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { Authority } from '../../adapters/pki/authority';
import { runProgram } from '../../adapters/system/programs';
import { proxyView } from '../../model/views';
import { eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { scratch, succeeded } from '../support/shell';

describe('onboarding, on the embedded defaults', () => {
  let server: TestServer;
  const PARENT = ['--server', 'uyuni.example.com'];

  beforeAll(async () => {
    server = await new TestServer({
      images: { proxy: `registry.test/proxy@sha256:${'0'.repeat(64)}` },
    }).start();
  });
  afterAll(stopEverything);

  async function unpacked(fqdn: string) {
    const folder = scratch();
    await server.json('proxy', 'config', fqdn, '-o', join(folder, 'config.tar.gz'));
    await runProgram(['tar', '-xpzf', join(folder, 'config.tar.gz'), '-C', folder]);
    const yaml = (name: string) =>
      parse(readFileSync(join(folder, `${name}.yaml`), 'utf8'), { version: '1.1' });
    return {
      folder,
      config: yaml('config'),
      httpd: yaml('httpd').httpd,
      ssh: yaml('ssh').ssh,
      ours: yaml('beachhead'),
    };
  }

  const start = (client: Client, workflowId: string, input: unknown, type = 'onboardProxy') =>
    client.workflow.start(type, {
      workflowId,
      taskQueue: 'beachhead',
      args: input === undefined ? [] : [input],
    });

  test("ends, without a node, in a tarball with Uyuni's files and keys", async () => {
    const flags = ['--cname', 'Alias.example.com', '--max-cache', '2 GB', '--email', 'ops@example.com'];
    const result = await server.json('proxy', 'add', ' Shop1.Example.COM. ', ...PARENT, ...flags);
    expect(result).toMatchObject({ fqdn: 'shop1.example.com', state: 'ready', changed: true });

    const { folder, config, httpd, ssh, ours } = await unpacked('shop1.example.com');
    const modes = Object.fromEntries(
      readdirSync(folder).map((name) => [name, statSync(join(folder, name)).mode & 0o777]),
    );
    expect(modes).toEqual({
      'config.tar.gz': 0o600,
      'config.yaml': 0o644,
      'httpd.yaml': 0o600,
      'ssh.yaml': 0o600,
      'beachhead.yaml': 0o600,
    });
    expect(config).toEqual({
      server: 'uyuni.example.com',
      proxy_fqdn: 'shop1.example.com',
      max_cache_size_mb: 2048,
      email: 'ops@example.com',
      server_version: expect.any(String),
      ca_crt: (await server.json('cert', 'root', 'serving')).pem,
      replace_fqdns: ['uyuni.example.com'],
    });
    expect(Object.keys(ssh)).toEqual(['server_ssh_key_pub', 'server_ssh_push', 'server_ssh_push_pub']);
    expect(httpd.system_id).toMatch(/<name>system_id<\/name><value><string>ID-\d+</);
    expect(ours.gateway.addresses).toEqual(server.local.info.gateway);

    const certificate = new X509Certificate(httpd.server_crt);
    expect(certificate.subjectAltName).toBe('DNS:shop1.example.com, DNS:alias.example.com');
    expect(certificate.checkPrivateKey(createPrivateKey(httpd.server_key))).toBe(true);
    writeFileSync(join(folder, 'ca.crt'), config.ca_crt);
    const verify = [
      'openssl',
      'verify',
      '-x509_strict',
      '-purpose',
      'sslserver',
      '-CAfile',
      join(folder, 'ca.crt'),
    ];
    expect(await runProgram(verify, httpd.server_crt)).toContain('OK');

    const stored = server
      .storedFiles()
      .map((file) => readFileSync(file, 'latin1'))
      .join();
    expect(stored).toContain('shop1.example.com');
    for (const secret of ['PRIVATE KEY', ours.gateway.enrolment_key, server.apiToken])
      expect(stored).not.toContain(secret);
    const tarballs = server.recordFiles().filter((file) => file.includes('/tarballs/'));
    await expect(runProgram(['gzip', '-t', ...tarballs])).rejects.toThrow('not in gzip format');
  });

  test('changes nothing the second time, and points a different request to `proxy set`', async () => {
    const once = await server.json('proxy', 'add', 'twice.example.com', ...PARENT);
    const twice = await server.json(
      'proxy',
      'add',
      'https://TWICE.example.com/',
      '--server',
      'https://Uyuni.example.com:443/',
    );
    expect(twice).toEqual({ ...once, changed: false });

    const message =
      'twice.example.com already exists, with server https://uyuni.example.com, not https://other.example.com. ' +
      'Change it with "beachhead proxy set twice.example.com".';
    const input = { fqdn: 'twice.example.com', server: 'other.example.com' };
    expect(await server.http('POST', '/proxies', input)).toMatchObject({
      status: 409,
      body: { error: { code: 'Conflict', message } },
    });
    await server.withTemporal((client) => start(client, 'conflicting', input));
    expect((await server.ended('conflicting')).error).toEqual({
      code: 'Conflict',
      message: expect.stringContaining(message),
    });

    const changed = await server.json('proxy', 'set', 'twice.example.com', '--server', 'other.example.com');
    expect(changed).toMatchObject({
      server: 'https://other.example.com',
      fingerprint: once.fingerprint,
      changed: true,
    });
    expect(server.recordFiles().filter((file) => file.includes('/tarballs/twice.'))).toHaveLength(1);
  });

  test('answers POST with 202 and the address of the operation', async () => {
    const { status, headers, body } = await server.http('POST', '/proxies', {
      fqdn: 'api.example.com',
      server: 'uyuni.example.com',
    });
    expect([status, headers.get('location')]).toEqual([202, `/api/v1/operations/${body.operation.id}`]);
    expect(await server.ended(body.operation.id)).toMatchObject({
      state: 'done',
      summary: 'Onboard api.example.com',
    });
    await server.keepHistory('onboard-to-a-tarball', body.operation.id);
  });

  test("starts from a bare `temporal workflow start`, under any id, even its lock's", async () => {
    const temporal = async (...words: string[]) =>
      succeeded(await server.temporalCli(['workflow', ...words]));
    for (const [fqdn, id] of [
      ['bare.example.com', 'any id / will do'],
      ['own.example.com', 'proxy/own.example.com'],
    ]) {
      const input = JSON.stringify({ fqdn, server: 'uyuni.example.com' });
      await temporal(
        'start',
        '--type',
        'onboardProxy',
        '--task-queue',
        'beachhead',
        '--workflow-id',
        id,
        '--input',
        input,
      );
      expect(await server.ended(id)).toMatchObject({
        state: 'done',
        summary: `Onboard ${fqdn}`,
        result: { fqdn },
      });
      await eventually(async () =>
        expect(await temporal('list', '--query', `BeachheadProxy = '${fqdn}'`)).toContain(id),
      );
    }
  });

  test('makes one proxy of eight that start at once', async () => {
    const results = await server.withTemporal((client) =>
      Promise.all(
        Array.from({ length: 8 }, async (_, i) =>
          (
            await start(client, `crowd-${i}`, { fqdn: 'crowd.example.com', server: 'a.example.com' })
          ).result(),
        ),
      ),
    );
    expect(results.filter(({ changed }) => changed)).toHaveLength(1);
    expect(new Set(results.map(({ fingerprint }) => fingerprint)).size).toBe(1);
  });

  test('waits for a node that has not joined, holds its lock meanwhile, and leaves nothing when cancelled', async () => {
    await server.invite('shipped', '--ttl', '14d');
    const before = server.recordFiles();
    const add = ['proxy', 'add', 'waiting.example.com', ...PARENT, '--node', 'shipped', '--no-wait'];
    const { id } = (await server.json(...add)).operation;
    await server.reaches(id, {
      state: 'running',
      note: expect.stringMatching(/^waiting for shipped since \d{4}-.* UTC$/),
    });
    expect((await server.json(...add)).operation.id).toBe(id);
    await eventually(async () =>
      expect(await server.json('operation', 'list', '--running')).toContainEqual(
        expect.objectContaining({ id }),
      ),
    );

    await server.withTemporal((client) =>
      start(client, 'queued', { fqdn: 'waiting.example.com' }, 'updateProxy'),
    );
    await server.reaches('queued', {
      label: `Wait for ${id}, which holds proxy/waiting.example.com`,
      state: 'running',
    });

    expect(await server.json('operation', 'cancel', id)).toMatchObject({ state: 'cancelled' });
    expect((await server.ended('queued')).error.code).toBe('NotFound');
    expect(server.recordFiles().filter((file) => !file.includes('/revocations/'))).toEqual(before);
    await server.keepHistory('onboard-cancelled-while-waiting', id);
    await server.keepHistory('update-behind-a-lock', 'queued');
  });

  test('is cancelled by the removal of the node that it waits for', async () => {
    await server.invite('lost');
    const { id } = (
      await server.json('proxy', 'add', 'orphan.example.com', ...PARENT, '--node', 'lost', '--no-wait')
    ).operation;
    await server.reaches(id, { label: 'Check that its ports are free on lost' });
    await server.json('node', 'remove', 'lost');
    expect(await server.ended(id)).toMatchObject({ state: 'cancelled' });
    expect((await server.http('GET', '/proxies/orphan.example.com')).status).toBe(404);
  });

  test('frees the lock and the name when it is terminated', async () => {
    const { id } = (
      await server.json('proxy', 'add', 'killed.example.com', ...PARENT, '--node', 'shipped', '--no-wait')
    ).operation;
    await server.reaches(id, { label: 'Check that its ports are free on shipped' });
    await server.withTemporal((client) => client.workflow.getHandle(id).terminate());
    expect(await server.json('proxy', 'add', 'killed.example.com', ...PARENT)).toMatchObject({
      state: 'ready',
      changed: true,
    });
  });

  test('leaves a proxy as it was when a change that waits for a node is cancelled', async () => {
    await server.json('proxy', 'add', 'steady.example.com', ...PARENT);
    const record = async () => proxyView.parse(await server.json('proxy', 'show', 'steady.example.com'));
    const before = await record();
    const change = ['--node', 'shipped', '--cname', 'new.example.com', '--no-wait'];
    const { id } = (await server.json('proxy', 'set', 'steady.example.com', ...change)).operation;
    await server.reaches(id, { label: 'Check that its ports are free on shipped' });
    await server.json('operation', 'cancel', id);
    expect(await record()).toEqual(before);
    expect(new X509Certificate((await unpacked('steady.example.com')).httpd.server_crt).subjectAltName).toBe(
      'DNS:steady.example.com',
    );
  });

  test('takes the longest name that DNS allows', async () => {
    const fqdn = `${'a'.repeat(63)}.${'b'.repeat(63)}.${'c'.repeat(63)}.${'d'.repeat(61)}`;
    await server.json('proxy', 'add', fqdn, ...PARENT);
    expect(new X509Certificate((await unpacked(fqdn)).httpd.server_crt).checkHost(fqdn)).toBe(fqdn);
    expect(await server.json('proxy', 'remove', fqdn)).toMatchObject({ state: 'removed' });
    expect(
      server.recordFiles().filter((file) => file.includes(fqdn) && !file.includes('/revocations/')),
    ).toEqual([]);
  });

  test("reads a parent's CA the same however its file was saved", async () => {
    const { certificate } = await Authority.create('Parent CA');
    const forms = [
      certificate,
      new X509Certificate(certificate).raw,
      Buffer.from(`\ufeffIssued by us\r\n${certificate.replaceAll('\n', '\r\n')}`, 'utf16le'),
      certificate.replace(/^/gm, '    ') + certificate,
    ];
    const changes = [];
    for (const form of forms) {
      const file = join(scratch(), 'ca');
      writeFileSync(file, form);
      changes.push(
        (await server.json('proxy', 'add', 'private.example.com', ...PARENT, '--server-ca', file)).changed,
      );
    }
    expect(changes).toEqual([true, false, false, false]);
    expect((await unpacked('private.example.com')).ours.parent.ca_crt).toBe(certificate);
  });

  describe('refuses bad input in the same words everywhere, and stores nothing', () => {
    const good = { fqdn: 'bad.example.com', server: 'uyuni.example.com' };

    test.each([
      [
        { ...good, fqdn: 'shop1' },
        'fqdn: "shop1" is not fully qualified; add the domain, as in shop1.example.com',
      ],
      [
        { ...good, fqdn: 'a.example.com; rm -rf' },
        'fqdn: "a.example.com; rm -rf" must be a name alone, with no space, port or path',
      ],
      [
        { ...good, server: 'ftp://x.example.com' },
        'server: "ftp://x.example.com" must look like https://HOST or http://HOST',
      ],
      [
        { ...good, server: 'bad.example.com' },
        'server: https://bad.example.com is this proxy itself; give the server or proxy above it',
      ],
      [
        { fqdn: good.fqdn },
        'server: is required, since no default parent is set (parent.server in the settings)',
      ],
      [
        { ...good, node: 'nobody' },
        'node: There is no node named nobody. Add it with "beachhead node add nobody", or see "beachhead node list".',
      ],
    ])('%j', async (input, message) => {
      const before = server.recordFiles();
      const { fqdn, ...options } = input;
      const typed = await server.cli([
        'proxy',
        'add',
        fqdn,
        ...Object.entries(options).flatMap(([name, value]) => [`--${name}`, value]),
        '--json',
      ]);
      const error = { code: 'InvalidInput', message };
      expect({ ...typed, stdout: JSON.parse(typed.stdout) }).toEqual({
        status: 2,
        stdout: { error },
        stderr: `beachhead: ${message}\n`,
      });
      expect(await server.http('POST', '/proxies', input)).toMatchObject({ status: 400, body: { error } });
      await server.withTemporal((client) => start(client, message, input));
      expect((await server.ended(message)).error).toEqual(error);
      expect(server.recordFiles()).toEqual(before);
    });

    test.each([
      ['shop.example.com', 'input: must be an object of named fields'],
      [[good], 'input: must be an object of named fields'],
      [{ ...good, fqdn: 7 }, 'fqdn: must be text'],
      [{ server: good.server }, 'fqdn: is required'],
      [
        { ...good, parent: 'x' },
        expect.stringMatching(/^input: has no field "parent"; the fields are fqdn, server, /),
      ],
    ])('the JSON %j', async (input, message) => {
      const error = { code: 'InvalidInput', message };
      expect(await server.http('POST', '/proxies', JSON.stringify(input))).toMatchObject({
        status: 400,
        body: { error },
      });
      const { workflowId } = await server.withTemporal((client) =>
        start(client, JSON.stringify(input), input),
      );
      expect((await server.ended(workflowId)).error).toEqual(error);
    });

    test('text that is not JSON', async () => {
      const text = '{"fqdn": "bad.example.com",';
      const message = 'input: must be an object of named fields';
      expect((await server.http('POST', '/proxies', text)).body.error.message).toMatch(
        /^input: is not valid JSON/,
      );
      await server.withTemporal((client) =>
        client.workflowService.startWorkflowExecution({
          namespace: 'default',
          workflowId: 'not-json',
          requestId: 'not-json',
          workflowType: { name: 'onboardProxy' },
          taskQueue: { name: 'beachhead' },
          input: {
            payloads: [{ metadata: { encoding: Buffer.from('json/plain') }, data: Buffer.from(text) }],
          },
        }),
      );
      expect((await server.ended('not-json')).error).toEqual({ code: 'InvalidInput', message });
    });

    test('a body past the limit', async () => {
      const { status, body } = await server.http('POST', '/proxies', { ...good, email: 'x'.repeat(270_000) });
      expect([status, body.error.message]).toEqual([413, 'The body is larger than the limit of 256 KiB.']);
    });

    test.each([
      [['node', 'add', 'shop 1'], 'name: "shop 1" must be letters'],
      [['node', 'set', 'x', '--unset', 'labels'], 'unset: "labels" must be one of bandwidth, window'],
      [
        ['proxy', 'set', 'x.example.com', '--unset', 'constructor'],
        'unset: "constructor" must be one of node,',
      ],
      [['node', 'add', 'x', '--ttl', '14'], 'ttl: "14" must be a number with a unit'],
      [
        ['node', 'add', 'x', '--engine', 'tcp://x.example.com'],
        'engineSecret: is required for a tcp:// engine',
      ],
      [
        ['node', 'add', 'x', '--engine', 'ssh://x', '--engine-secret', 'absent'],
        'engineSecret: there is no secret named absent',
      ],
      [['node', 'status', '..'], 'name: ".." is not a name'],
      [['node', 'remove', 'nobody'], 'There is no node named nobody'],
      [['node', 'add'], "missing required argument 'name'"],
      [['operation', 'cancel', 'nothing'], 'There is no operation "nothing"'],
      [['image', 'push', __filename], 'archive: must be what "docker save" writes'],
    ])('beachhead %j', async (words, message) => {
      const before = server.recordFiles();
      expect(await server.cli(words)).toMatchObject({
        status: 2,
        stdout: '',
        stderr: expect.stringContaining(message),
      });
      expect(server.recordFiles()).toEqual(before);
    });
  });
});
