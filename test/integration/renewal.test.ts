import { randomBytes, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { GatewayClient } from '../../adapters/gateway/client';
import { fingerprintOf } from '../../adapters/pki/certificates';
import { sha256 } from '../../adapters/pki/digest';
import { createCsr, newPrivateKey } from '../../adapters/pki/keys';
import { freePort } from '../../adapters/system/ports';
import { splitHostPort } from '../../model/values/addresses';
import { certificate, chainAt, openssl, saved, verifyStrictly } from '../support/certificates';
import { eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { argumentOf, BareNode, BareProxy, postAs, tarballOf } from '../support/site';
import { WorkingNode } from '../support/working-node';

const HOST = { hostname: 'h', version: '1', engine: '2', containers: [], images: [] };
const parent = { server: 'up.example.com' };

let server: TestServer;
const nodes: WorkingNode[] = [];

const working = async (name: string) => nodes[nodes.push(await WorkingNode.join(server, name)) - 1];
const rootOf = async (ca: string) => (await server.json('cert', 'root', ca)).pem;
const renewalWith = async (route) =>
  postAs(route, '/v1/identity/renewal', { csr: createCsr(await newPrivateKey(), 'x') });
const expired = (node: WorkingNode) =>
  eventually(async () =>
    expect(Date.parse((await node.certificate()).validTo) + 1000).toBeLessThan(Date.now()),
  );

async function endAll() {
  await Promise.all(nodes.splice(0).map((node) => node.switchOff()));
  await stopEverything();
}

describe('by hand', () => {
  const heard = [];
  let status = 200;
  const webhook = createServer(async (request, response) => {
    heard.push({ url: request.url, status, ...(await json(request)) });
    response.writeHead(status).end();
  });

  beforeAll(async () => {
    await once(webhook.listen(0, '127.0.0.1'), 'listening');
    const webhookFile = saved(`\uFEFFhttp://127.0.0.1:${webhook.address().port}/hook?key=hush\r\n`);
    server = await new TestServer({ parent, certificates: { webhookFile, every: '30d' } }).start();
  });
  afterAll(async () => {
    webhook.close();
    await endAll();
  });

  test('a node gets a new key while one of its activities runs on', async () => {
    const node = await working('busy');
    const before = await node.held();
    let [runs, finish] = [0, undefined];
    node.steps = { describeHost: () => ++runs && new Promise((resolve) => (finish = resolve)) };
    await node.switchOff();
    await node.switchOn();
    const asked = server.json('node', 'status', 'busy');
    await eventually(() => expect(runs).toBe(1));

    for (let times = 0; times < 2; times++)
      expect((await server.json('cert', 'renew', 'BUSY')).outcomes).toEqual([
        { role: 'node', name: 'busy', state: 'renewed' },
      ]);
    finish(HOST);
    expect([(await asked).host, runs]).toEqual([HOST, 1]);
    await server.keepHistory('renew-node-by-hand', await server.lastOf('renewCertificates'));

    const after = await node.held();
    expect(after.key).not.toBe(before.key);
    verifyStrictly('sslclient', after.root, [after.certificate]);
    expect(await server.certificateStatus('node', 'busy')).toMatchObject({
      state: 'valid',
      fingerprint: fingerprintOf(after.certificate),
    });
    await expect(renewalWith(before)).rejects.toThrow('another host has renewed its key');
  });

  test('a renewal whose reply is lost leaves the old key good, and one whose adoption is lost the new', async () => {
    const { identity, connection } = await BareNode.join(server, 'unlucky');
    await connection.close();
    await renewalWith(identity);
    const key = await newPrivateKey();
    const next = {
      ...identity,
      key,
      ...(await postAs(identity, '/v1/identity/renewal', { csr: createCsr(key, 'x') })),
    };
    for (let times = 0; times < 2; times++) await renewalWith(next);
    expect(await postAs(next, '/v1/identity/trial', {})).toEqual({});
    await expect(postAs(next, '/v1/identity/renewal', { csr: createCsr(key, 'x') })).rejects.toThrow(
      'must be for a new key',
    );
  });

  test('a node that has renewed since the backup that the server was restored from still works', async () => {
    const node = await working('restored');
    const [record, issued] = ['store/certificates/node/restored', await node.certificate()];
    const backup = server.file(record);
    // Certificates are dated to the second.
    await eventually(() => expect(Date.now()).toBeGreaterThan(Date.parse(issued.validFrom) + 3_601_000));
    await server.json('cert', 'renew', 'restored');
    writeFileSync(join(server.data, record), backup);
    await server.json('cert', 'renew', 'restored');
    expect((await server.certificateStatus('node', 'restored')).fingerprint).toBe(
      sha256((await node.certificate()).raw),
    );
  });

  test("the gateway's changes under an open connection, and passes strict checks", async () => {
    const node = await working('steady');
    const address = { ...splitHostPort(server.local.info.gateway[0]), ca: await rootOf('fleet') };
    const [before] = await chainAt(address);
    await server.json('cert', 'renew', 'gateway');
    const [after] = await chainAt(address);
    expect(after.publicKey.equals(before.publicKey)).toBe(false);
    verifyStrictly('sslserver', address.ca, [after]);
    expect(await server.certificateStatus('gateway', 'gateway')).toMatchObject({
      fingerprint: sha256(after.raw),
      names: ['127.0.0.1'],
    });
    expect(await server.json('cert', 'renew', node.name)).toMatchObject({ outcomes: [{ state: 'renewed' }] });
  });

  test("a second server takes up the gateway's new certificate, and a revocation", async () => {
    const second = new TestServer({
      parent,
      advertise: server.local.info.gateway,
      temporal: { address: server.temporalAddress },
      certificates: { every: '30d' },
    });
    for (const name of ['store', 'master.key']) symlinkSync(join(server.data, name), join(second.data, name));
    const address = `127.0.0.1:${await freePort()}`;
    await second.start('--gateway', address);
    const { identity, connection } = await BareNode.join(server, 'shared');
    await connection.close();

    await server.json('cert', 'renew', 'gateway');
    const { fingerprint } = await server.certificateStatus('gateway', 'gateway');
    for (const each of [address, ...server.local.info.gateway])
      await eventually(async () =>
        expect(sha256((await chainAt({ ...splitHostPort(each), ca: identity.root }))[0].raw)).toBe(
          fingerprint,
        ),
      );

    const call = () => postAs({ ...identity, gateways: [address] }, '/v1/identity/trial', {});
    await call();
    await server.json('cert', 'revoke', 'shared');
    await eventually(() => expect(call()).rejects.toMatchObject({ code: 'Revoked' }));
    await second.stop();
  });

  test('a proxy with no container gets a new tarball, whose subject prints as it was typed', async () => {
    const fqdn = 'kasse.example.com';
    await server.json(
      'proxy',
      'add',
      fqdn,
      '--org',
      'Müller & Söhne, 東京 🛒',
      '--country',
      'de',
      '--cert-email',
      'a@example.com',
    );
    const before = await tarballOf(server, fqdn);
    expect((await server.json('cert', 'renew', fqdn)).outcomes).toEqual([
      { role: 'proxy', name: fqdn, state: 'stored' },
    ]);
    const { httpd, ca_crt, gateway } = await tarballOf(server, fqdn);
    expect(httpd.server_key).not.toBe(before.httpd.server_key);
    expect(gateway).toEqual(before.gateway);

    verifyStrictly('sslserver', ca_crt, [httpd.server_crt]);
    const printed = openssl(
      'x509',
      '-in',
      saved(httpd.server_crt),
      '-noout',
      '-serial',
      '-subject',
      '-nameopt',
      'utf8,sep_multiline',
    );
    const { serial, subject } = await server.certificateStatus('proxy', fqdn);
    expect(String(printed)).toMatch(
      new RegExp(`^serial=${serial.toUpperCase()}\\n[^]*O=Müller & Söhne, 東京 🛒\\n`),
    );
    expect(subject).toBe(`C=DE, O=Müller & Söhne\\, 東京 🛒, CN=${fqdn}, emailAddress=a@example.com`);
    expect(await server.allHistories()).not.toContain('PRIVATE KEY');
  });

  test('a certificate that fails its handshake is dropped, and the list, the metrics and the webhook say so', async () => {
    const fqdn = 'failing.example.com';
    const { tarballDigest, fingerprint } = await server.json('proxy', 'add', fqdn);
    const proxy = await BareProxy.enrol(await BareProxy.accessOf(server, fqdn));
    const renewing = server.cli(['cert', 'renew', fqdn, '--role', 'proxy']);
    const task = await proxy.poll();
    const { certificate: sent } = await proxy.post('/v1/proxy-tls', { wants: argumentOf(task).fingerprint });
    expect(fingerprintOf(sent.pem)).toBe(argumentOf(task).fingerprint);
    const failure = {
      message: 'No handshake.',
      applicationFailureInfo: { type: 'NotServing', nonRetryable: true },
    };
    await proxy.connection.workflowService.respondActivityTaskFailed({ taskToken: task.taskToken, failure });
    await proxy.connection.close();

    expect(await renewing).toMatchObject({ status: 1, stdout: expect.stringContaining('No handshake.') });
    await server.keepHistory('renew-proxy-failing', await server.lastOf('renewCertificates'));
    expect(await server.json('proxy', 'show', fqdn)).toMatchObject({ tarballDigest, fingerprint });
    expect(fingerprintOf((await proxy.post('/v1/proxy-tls', { presents: sent.pem })).certificate.pem)).toBe(
      fingerprint,
    );
    expect((await server.cli(['cert', 'list'])).stderr).toContain(
      `The certificate of ${fqdn} was not renewed.`,
    );
    expect(await server.metrics()).toContain(
      `beachhead_certificate_renewal_failed{role="proxy",name="${fqdn}"} 1`,
    );
    expect(heard.splice(0)).toMatchObject([
      { event: 'certificate.renewal-failed', name: fqdn, url: '/hook?key=hush' },
    ]);
    await server.json('proxy', 'remove', fqdn);
  });

  test('a brought certificate is warned of once, when the webhook takes it, and never renewed', async () => {
    const fqdn = 'own.example.com';
    const [soon, late] = [10, 100].map((days) => certificate('/CN=own', { names: [fqdn], days }));
    await server.json('proxy', 'add', fqdn, '--cert', soon.crt, '--key', soon.keyFile);
    expect(await server.cli(['cert', 'renew', fqdn])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('--cert FILE'),
    });

    status = 500;
    expect(await server.json('cert', 'renew')).toMatchObject({
      due: 0,
      warnings: [expect.stringContaining('answers 500')],
    });
    status = 200;
    for (let times = 0; times < 2; times++) await server.json('cert', 'renew');
    const expiry = new Date(new X509Certificate(soon.certificate).validTo);
    expect(heard.splice(0).filter((each) => each.status === 200)).toMatchObject([
      { event: 'certificate.expiring', role: 'proxy', name: fqdn, notAfter: expiry.toISOString() },
    ]);
    expect(await server.allHistories()).not.toContain('hush');
    expect((await server.cli(['cert', 'list'])).stdout).toMatch(
      /own\.example\.com +proxy +expiring .* by hand/,
    );
    await eventually(async () =>
      expect(await server.metrics()).toContain(
        `beachhead_certificate_expiry_timestamp_seconds{role="proxy",name="${fqdn}"} ${expiry.getTime() / 1000}\n`,
      ),
    );

    await server.json('proxy', 'set', fqdn, '--cert', late.crt, '--key', late.keyFile);
    expect(await server.certificateStatus('proxy', fqdn)).toMatchObject({ state: 'valid', renews: false });
  });

  test('revocation ends an open poll and an open download, and allows no renewal', async () => {
    const node = await BareNode.join(server, 'stolen');
    const digest = sha256('large');
    mkdirSync(join(server.data, 'store/image-archives'), { recursive: true });
    writeFileSync(join(server.data, 'store/image-archives', digest), randomBytes(64 << 20));
    const gateway = new GatewayClient(node.identity.gateways, node.identity);
    const { body } = await gateway.send(`/v1/images/${digest}`);
    const poll = node.poll().catch(({ details }) => details);

    expect(await server.json('cert', 'revoke', 'stolen', '--reason', 'break-in')).toMatchObject({
      kind: 'node',
      state: 'revoked',
    });
    await server.keepHistory('revoke-certificate', await server.lastOf('revokeCertificate'));
    expect(await poll).toContain('no longer stolen');
    const slowly = async () => {
      for (const chunks = body[Symbol.asyncIterator](); !(await chunks.next()).done;)
        await server.http('GET', '/nodes/stolen');
    };
    await expect(slowly()).rejects.toMatchObject({ code: expect.stringMatching(/UND_ERR|ECONNRESET/) });
    await expect(renewalWith(node.identity)).rejects.toMatchObject({ code: 'Revoked' });
    expect((await server.http('GET', '/nodes/stolen')).body.state).toBe('revoked');
    expect((await server.cli(['cert', 'renew', 'stolen'])).stderr).toContain('node add stolen --replace');
    await Promise.all([gateway.close(), node.connection.close()]);
  });

  test('a revoked proxy cannot enrol until `proxy set` gives it new keys', async () => {
    const fqdn = 'twin.example.com';
    await server.json('proxy', 'add', fqdn);
    await working(fqdn);
    const access = await BareProxy.accessOf(server, fqdn);
    expect(await server.cli(['cert', 'revoke', fqdn])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('role: is required'),
    });
    await server.json('cert', 'revoke', fqdn, '--role', 'proxy');
    await expect(BareProxy.enrol(access)).rejects.toMatchObject({ code: 'Revoked' });
    expect(await server.certificateStatus('node', fqdn)).toMatchObject({ state: 'valid' });

    expect(await server.json('proxy', 'set', fqdn)).toMatchObject({ changed: true });
    await (await BareProxy.enrol(await BareProxy.accessOf(server, fqdn))).connection.close();
    await expect(BareProxy.enrol(access)).rejects.toMatchObject({ code: 'Revoked' });
  });

  test('a container keeps its old key through a renewal, and an earlier container cannot come back with a new one', async () => {
    const fqdn = 'moved.example.com';
    await server.json('proxy', 'add', fqdn);
    const access = await BareProxy.accessOf(server, fqdn);
    const as = (container: string) => BareProxy.enrol(access, { container: container.repeat(8) });
    const [first, renewed] = [await as('a'), await as('a')];
    await renewed.post('/v1/identity/adoption', {});
    await first.post('/v1/identity/trial', {});
    const second = await as('b');
    for (const each of [first, renewed])
      await expect(each.post('/v1/identity/adoption', {})).rejects.toMatchObject({ code: 'Revoked' });
    await expect(as('a')).rejects.toMatchObject({ code: 'Revoked' });

    const undated = new X509Certificate(second.route.certificate).raw
      .toString('latin1')
      .replace(/\d{12}Z/g, 'x'.repeat(13));
    const presents = String(new X509Certificate(Buffer.from(undated, 'latin1')));
    await expect(second.post('/v1/proxy-tls', { presents })).rejects.toThrow('has a damaged date');
    await Promise.all([first, renewed, second].map(({ connection }) => connection.close()));
  });

  test('a damaged record is named, and keeps no other from its renewal', async () => {
    writeFileSync(join(server.data, 'store/nodes/damaged'), '{');
    rmSync(join(server.data, 'store/certificates/node/steady'));
    expect(await server.json('cert', 'renew')).toMatchObject({ due: 1, outcomes: [] });
    expect(await server.certificateStatus('node', 'steady')).toMatchObject({ state: 'valid' });
    expect((await server.certificateStatus('node', 'damaged')).warning).toContain('Restore it from a backup');
  });

  test('a sweep with more due than one run takes goes on in the next, and waits for none of them', async () => {
    const record = JSON.parse(server.file('store/nodes/steady'));
    for (let count = 0; count < 300; count++)
      writeFileSync(
        join(server.data, `store/nodes/off${count}`),
        JSON.stringify({ ...record, name: `off${count}` }),
      );
    const { operation } = await server.json('cert', 'renew', '--no-wait');
    await eventually(async () =>
      expect((await server.operation(operation.id)).result).toMatchObject({ due: 300 }),
    );
    expect(
      (await server.history(operation.id)).events[0].workflowExecutionStartedEventAttributes
        .continuedExecutionRunId,
    ).not.toBe('');
    await server.reaches('renewal/node/off99', { note: expect.stringContaining('waiting for off99') });
  });

  test.each([
    [['cert', 'renew', 'nobody'], 'no such certificate of nobody'],
    [['cert', 'renew', 'busy', '--role', 'king'], 'role: must be one of'],
    [['cert', 'revoke', 'gateway'], 'cert rotate-ca fleet'],
    [['cert', 'rotate-ca', 'cluster'], 'Allowed choices'],
    [['operation', 'approve', 'nothing'], 'There is no operation'],
  ])('%j is refused', async (words, cause) => {
    expect(await server.cli(words)).toMatchObject({ status: 2, stderr: expect.stringContaining(cause) });
  });
});

describe('by the Schedule', () => {
  const certificates = { nodeLifetime: '12s', proxyLifetime: '12s', every: '1s', grace: '1h' };

  beforeAll(async () => {
    server = await new TestServer({ parent, certificates }).start();
  });
  afterAll(endAll);

  test('an offline node holds up no other; it returns after its expiry, unless it was revoked or is too late', async () => {
    const [online, off, revoked, late] = [
      await working('on'),
      await working('off'),
      await working('revoked'),
      await working('late'),
    ];
    await Promise.all([off, revoked, late].map((node) => node.switchOff()));
    await server.json('cert', 'revoke', 'revoked');
    await server.json('proxy', 'add', 'a.example.com');

    const seen = { node: new Set(), proxy: new Set() };
    await eventually(async () => {
      for (const [role, name] of [
        ['node', online.name],
        ['proxy', 'a.example.com'],
      ])
        seen[role].add((await server.certificateStatus(role, name)).fingerprint);
      for (const each of Object.values(seen)) expect(each.size).toBeGreaterThan(2);
    });
    await server.keepHistory('renew-node', 'renewal/node/on');
    await server.keepHistory('renew-proxy-stored', 'renewal/proxy/a.example.com');
    expect((await server.json('operation', 'list')).map(({ type }) => type)).not.toContain(
      'renewCertificates',
    );

    await Promise.all([off, revoked, late].map(expired));
    expect(await server.certificateStatus('node', 'off')).toMatchObject({ state: 'expired' });
    const stale = await off.held();
    await expect(postAs(stale, '/v1/identity/trial', {})).rejects.toMatchObject({ code: 'Unauthorized' });
    await off.switchOn();
    expect((await off.held()).key).not.toBe(stale.key);
    await expect(renewalWith(stale)).rejects.toMatchObject({ code: 'Revoked' });
    await expect(revoked.switchOn()).rejects.toThrow('no longer revoked');

    server.configure({ parent, certificates: { ...certificates, grace: '1s' } });
    await server.restart();
    await expect(late.switchOn()).rejects.toThrow('To join it again, run "beachhead node token late"');
    expect(await server.certificateStatus('node', 'late')).toMatchObject({ state: 'lapsed' });
  });
});
