import { once } from 'node:events';
import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { connect, createSecureServer } from 'node:http2';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { Authority } from '../../adapters/pki/authority';
import { newPrivateKey, publicKeyOf } from '../../adapters/pki/keys';
import { tryPort } from '../../adapters/ports';
import { runProgram } from '../../adapters/programs';
import { splitHostPort } from '../../model/addresses';
import { eventually } from '../support/conditions';
import { beachhead, stopEverything, TestServer } from '../support/server';
import { scratch } from '../support/shell';
import { BareNode } from '../support/site';

afterEach(stopEverything);

const onboard = (server: TestServer, fqdn: string) =>
  server.json('proxy', 'add', fqdn, '--server', 'parent.example.com');

async function temporalOf(server: TestServer) {
  return Number(await runProgram(['pgrep', '-P', String(server.local.child.pid), 'temporal']));
}

function portIsFreed(address: string) {
  const { host, port } = splitHostPort(address);
  return eventually(async () => expect(await tryPort(host, port)).toBe(port));
}

test('a first start founds a fleet, and later starts keep it', async () => {
  const server = await new TestServer().start();
  const { info } = server.local;
  expect(info).toMatchObject({ firstStart: true, api: expect.stringMatching(/^http:\/\/127\.0\.0\.1:\d+$/) });
  expect(await (await fetch(info.temporalUi!)).text()).toContain('<html');
  for (const file of ['master.key', 'api-token'])
    expect(statSync(join(server.data, file)).mode & 0o777).toBe(0o600);

  const fingerprints = await server.json('cert', 'fingerprint');
  expect(fingerprints.fleet).not.toBe(fingerprints.serving);
  expect((await fetch(`${info.api}/healthz`)).status).toBe(200);
  expect((await fetch(`${info.api}/api/v1/nodes`)).status).toBe(401);
  expect(
    (await fetch(`${info.api}/api/v1/nodes`, { headers: { authorization: 'Bearer wrong' } })).status,
  ).toBe(401);
  const { paths } = await (await fetch(`${info.api}/api/v1/openapi.json`)).json();
  expect(paths['/api/v1/proxies'].post.requestBody.content['application/json'].schema.required).toEqual([
    'fqdn',
  ]);

  const proxy = await onboard(server, 'kept.example.com');
  const { joinCommand } = await server.invite('kept');
  await expect(new TestServer({}, server.data).start()).rejects.toThrow(
    `Another server is using ${server.data}`,
  );
  expect(await server.stop()).toBe('exit status 0');
  await portIsFreed(info.temporal);

  await server.start('--gateway', info.gateway[0]);
  expect(server.local.info.firstStart).toBe(false);
  expect(await server.json('cert', 'fingerprint')).toEqual(fingerprints);
  expect(proxy).toMatchObject(await server.json('proxy', 'show', 'kept.example.com'));
  expect((await server.json('node', 'token', 'kept')).joinCommand).toBe(joinCommand);
  await server.stop();

  const masterKey = join(server.data, 'master.key');
  writeFileSync(masterKey, 'ab'.repeat(32));
  await expect(server.start()).rejects.toThrow('sealed under another master key');
  rmSync(masterKey);
  await expect(server.start()).rejects.toThrow(`holds a fleet, but ${masterKey} is missing`);
  rmSync(join(server.data, 'store'), { recursive: true });
  await expect(server.start()).rejects.toThrow('belongs to a fleet, but');
});

test('a Temporal that dies is restarted, and one whose server dies goes with it', async () => {
  const server = await new TestServer().start();
  const pid = await temporalOf(server);
  process.kill(pid, 'SIGKILL');
  await eventually(() => onboard(server, 'after.example.com'));
  expect(await temporalOf(server)).not.toBe(pid);

  await server.stop('SIGKILL');
  await portIsFreed(server.temporalAddress);
  await server.start();
  expect(await server.json('proxy', 'list')).toMatchObject([{ fqdn: 'after.example.com', state: 'ready' }]);
});

test("SIGTERM lets a request finish, and does not wait for a node's open poll", async () => {
  const server = await new TestServer().start();
  const node = await BareNode.join(server, 'polling');
  const status = server.http('GET', '/nodes/polling/status');
  const task = await node.take('describeHost');
  const poll = node.poll().catch(({ code }) => code);

  const stopped = server.stop();
  await eventually(() => expect(server.file('server.log')).toContain('Draining'));
  await node.complete(task, { hostname: 'h', version: '1', engine: '2', containers: [], images: [] });
  expect(await status).toMatchObject({ status: 200, body: { host: { hostname: 'h' } } });
  expect(await stopped).toBe('exit status 0');
  expect([1, 14]).toContain(await poll);
  await node.connection.close();
});

test('off loopback, the API uses TLS from the fleet CA', async () => {
  const server = await new TestServer().start('--listen', '0.0.0.0:0', '--advertise', 'hub.example.com:7443');
  const { port, origin } = new URL(server.apiUrl);
  expect(origin).toBe(`https://hub.example.com:${port}`);
  await expect(fetch(`http://127.0.0.1:${port}/healthz`)).rejects.toThrow();

  const caFile = join(scratch(), 'fleet.crt');
  writeFileSync(caFile, (await server.cli(['cert', 'root', 'fleet'])).stdout);
  const remote = { BEACHHEAD_URL: `https://127.0.0.1:${port}/`, BEACHHEAD_TOKEN: server.apiToken };
  expect(await beachhead(['node', 'list'], remote)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('Set BEACHHEAD_CA'),
  });
  expect(await beachhead(['node', 'list', '--json'], { ...remote, BEACHHEAD_CA: caFile })).toMatchObject({
    status: 0,
    stdout: '[]\n',
  });
});

test('a port in use is named before anything is made', async () => {
  const taken = createServer().listen(0, '127.0.0.1');
  await once(taken, 'listening');
  const address = `127.0.0.1:${taken.address().port}`;
  const server = new TestServer();
  await expect(server.start('--gateway', address)).rejects.toThrow(
    `${address} is in use. Stop what has it, or choose another with --gateway.`,
  );
  expect(() => server.file('master.key')).toThrow();
  taken.close();
});

// The dev server has no TLS and no keys, so a relay in front of it stands in for a secured Temporal.
test('an outside Temporal is reached in its own namespace, by mTLS or by API key', async () => {
  const owner = await new TestServer().start();
  const temporal = connect(`http://${owner.temporalAddress}`).on('error', () => undefined);
  const made = await Authority.create('Temporal CA');
  const ca = new Authority(made.certificate, made.key);
  const { key, certificate: cert } = await ca.issueServer(['127.0.0.1']);

  const front = createSecureServer({
    key,
    cert,
    ca: ca.certificate,
    requestCert: true,
    rejectUnauthorized: false,
  });
  front.on('stream', (stream, headers) => {
    stream.on('error', () => undefined);
    if (!stream.session!.socket['authorized'] && headers.authorization !== 'Bearer the-key') {
      stream.respond(
        { 'content-type': 'application/grpc', 'grpc-status': 16, 'grpc-message': 'who?' },
        { endStream: true },
      );
      return;
    }
    const upstream = temporal.request({ ...headers, ':scheme': 'http' }).on('error', () => stream.close());
    let trailers = {};
    upstream.on('trailers', (received) => (trailers = received));
    upstream.on('response', (received) => {
      if (stream.destroyed) return;
      const waitForTrailers = !('grpc-status' in received);
      stream.respond(received, { waitForTrailers, endStream: !waitForTrailers });
      if (waitForTrailers) upstream.pipe(stream);
    });
    stream
      .on('wantTrailers', () => stream.sendTrailers(trailers))
      .on('close', () => upstream.close(8))
      .pipe(upstream);
  });
  await once(front.listen(0, '127.0.0.1'), 'listening');

  const folder = scratch();
  const file = (name: string, content: string) => (
    writeFileSync(join(folder, name), content),
    join(folder, name)
  );
  const clientKey = await newPrivateKey();
  const clientCertificate = ca.issueIdentity(publicKeyOf(clientKey), 'beachhead', 'urn:client');
  const base = { address: `127.0.0.1:${front.address().port}`, caFile: file('ca', ca.certificate) };
  const ways = {
    'by-certificate': { certFile: file('cert', clientCertificate), keyFile: file('key', clientKey) },
    'by-key': { apiKeyFile: file('api-key', 'the-key\r\n') },
  };
  try {
    for (const [namespace, credentials] of Object.entries(ways)) {
      await runProgram([
        process.env.TEST_TEMPORAL!,
        'operator',
        'namespace',
        'create',
        '-n',
        namespace,
        '--address',
        owner.temporalAddress,
      ]);
      const server = await new TestServer({ temporal: { ...base, namespace, ...credentials } }).start();
      await (await BareNode.join(server, 'n1')).connection.close();
      expect(await onboard(server, 'far.example.com')).toMatchObject({ state: 'ready' });
      expect(readFileSync(server.local.logFile, 'utf8')).not.toContain('the-key');
      await server.stop();
    }
    expect(await owner.json('operation', 'list')).toEqual([]);
    await expect(new TestServer({ temporal: base }).start()).rejects.toThrow(
      /Cannot use the namespace default .*who\?/,
    );
  } finally {
    front.close();
    temporal.destroy();
  }
});
