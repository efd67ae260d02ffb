import { fingerprintOf } from '../../adapters/pki/certificates';
import { runProgram } from '../../adapters/system/programs';
import { splitHostPort } from '../../model/values/addresses';
import { certificate, chainAt, saved, verifyStrictly } from '../support/certificates';
import { eventually } from '../support/conditions';
import { beachhead, stopEverything, TestServer } from '../support/server';
import { BareNode, BareProxy, postAs, tarballOf } from '../support/site';
import { WorkingNode } from '../support/working-node';

const [PARENT, CHILD] = ['parent.example.com', 'child.example.com'];

let server: TestServer;
const nodes: WorkingNode[] = [];

const working = async (name: string, invitation?) =>
  nodes[nodes.push(await WorkingNode.join(server, name, invitation)) - 1];
const rootsOf = async (ca: string) => (await server.cli(['cert', 'root', ca])).stdout;
const begin = async (...words: string[]) =>
  (await server.json('cert', 'rotate-ca', ...words, '--no-wait')).operation.id;
const asksApproval = (id: string) =>
  server.reaches(id, { state: 'running', note: expect.stringContaining(`operation approve ${id}`) });

beforeAll(async () => {
  server = await new TestServer({
    parent: { server: 'up.example.com' },
    certificates: { every: '30d' },
  }).start();
  await server.json('proxy', 'add', PARENT);
  await server.json('proxy', 'add', CHILD, '--server', PARENT);
});
afterAll(async () => {
  await Promise.all(nodes.map((node) => node.switchOff()));
  await stopEverything();
});

test('a serving rotation that is cancelled before its approval leaves the old root alone', async () => {
  const before = await rootsOf('serving');
  const id = await begin('serving');
  await asksApproval(id);
  expect(await begin('serving')).toBe(id);
  await server.json('operation', 'cancel', id);
  expect(await rootsOf('serving')).toBe(before);
});

test('a serving rotation has both roots trusted, and presents the new one only once approved', async () => {
  const old = await rootsOf('serving');
  const id = await begin('serving');
  await asksApproval(id);
  expect((await server.operation(id)).steps.at(-1).note).toContain(`proxy/${CHILD} (not reached)`);
  const next = (await rootsOf('serving')).replace(old, '');
  expect(await server.json('cert', 'fingerprint')).toMatchObject({
    serving: fingerprintOf(old),
    'serving-next': fingerprintOf(next),
  });
  expect(await tarballOf(server, CHILD)).toMatchObject({ ca_crt: old, parent: { ca_crt: next } });
  expect((await server.json('proxy', 'client-setup', PARENT)).script).toContain(next.trim());
  await server.json('cert', 'renew', PARENT);
  expect((await tarballOf(server, PARENT)).ca_crt).toBe(old);

  await server.json('operation', 'approve', id);
  expect((await server.ended(id)).result).toMatchObject({
    fingerprint: fingerprintOf(next),
    behind: { count: 0 },
  });
  await server.keepHistory('rotate-serving-ca', id);
  await server.keepHistory('renewal-sweep', await server.lastOf('renewCertificates'));
  expect(await rootsOf('serving')).toBe(next);
  const { httpd, ca_crt, parent } = await tarballOf(server, CHILD);
  verifyStrictly('sslserver', next, [httpd.server_crt]);
  expect([ca_crt, parent.ca_crt]).toEqual([next, undefined]);
  expect((await server.cli(['operation', 'approve', id])).stderr).toContain('has already ended');
});

test('a fleet rotation outlasts a killed server, and whoever was away returns with the old root', async () => {
  const [old, access] = [await rootsOf('fleet'), await BareProxy.accessOf(server, CHILD)];
  const [online, away] = [await working('online'), await working('away')];
  const shipped = await server.invite('shipped');
  await away.switchOff();

  const id = await begin('fleet');
  expect(await server.cli(['operation', 'approve', id])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('is not waiting'),
  });
  await server.reaches(id, { label: 'Reissue from the new root' });
  await server.restart('SIGKILL');
  const { result } = await server.ended(id);
  await server.keepHistory('rotate-fleet-ca', id);
  const root = await rootsOf('fleet');
  expect(result.fingerprint).toBe(fingerprintOf(root));
  expect(result.behind.listed).toContainEqual({ role: 'node', name: 'away' });
  expect((await tarballOf(server, CHILD)).gateway.ca_crt).toBe(root);
  expect(await server.certificateStatus('node', 'away')).toMatchObject({ oldRoot: true, state: 'expired' });
  await eventually(async () => expect((await online.held()).root).toBe(root));

  const chain = await chainAt({ ...splitHostPort(server.local.info.gateway[0]), ca: old });
  for (const trusted of [old, root]) verifyStrictly('sslserver', trusted, chain);
  await expect(postAs(await away.held(), '/v1/check-in', { version: '1', proxies: [] })).rejects.toThrow(
    'its CA is retired',
  );
  await away.switchOn();
  expect(await server.certificateStatus('node', 'away')).toMatchObject({ oldRoot: false, state: 'valid' });

  expect((await (await working('shipped', shipped)).held()).root).toBe(root);
  const proxy = await BareProxy.enrol(access);
  expect(proxy.route.root).toBe(root);
  await proxy.connection.close();
  await server.json('proxy', 'remove', CHILD);
});

test('a second rotation waits for stragglers if told to, and asks before it shuts out a node that is online', async () => {
  const stubborn = await BareNode.join(server, 'stubborn');
  const id = await begin('fleet', '--within', '3s');
  const { taskToken } = await stubborn.take('renewIdentity');
  const message = 'Activity function renewIdentity is not registered on this Worker';
  await stubborn.service.respondActivityTaskFailed({
    taskToken,
    failure: { message, applicationFailureInfo: { type: 'NotFoundError' } },
  });
  await asksApproval(id);
  expect((await server.operation(id)).steps.slice(-2)).toMatchObject([
    { note: 'still on the old root: stubborn' },
    { note: expect.stringContaining('The image of stubborn is too old') },
  ]);
  await postAs(stubborn.identity, '/v1/identity/trial', {});

  // Cancelled this late it stays half done, and the next one goes on from there.
  const { fleet } = await server.json('cert', 'fingerprint');
  await server.json('operation', 'cancel', id);
  await server.json('cert', 'revoke', 'stubborn');
  await stubborn.connection.close();
  expect(await server.json('cert', 'rotate-ca', 'fleet')).toMatchObject({
    fingerprint: fleet,
    behind: { count: 0 },
  });
});

test("the API's certificate is renewed, and a remote CLI with the first root still trusts it", async () => {
  const first = JSON.parse(server.file('store/fleet/root')).authorities.fleet.certificate;
  await server.stop();
  await server.start(
    '--listen',
    '0.0.0.0:0',
    '--advertise',
    'localhost:0',
    '--gateway',
    server.local.info.gateway[0],
  );
  const port = Number(new URL(server.apiUrl).port);
  const remote = {
    BEACHHEAD_URL: `https://127.0.0.1:${port}`,
    BEACHHEAD_TOKEN: server.apiToken,
    BEACHHEAD_CA: saved(first),
  };
  const [before] = await chainAt({ host: '127.0.0.1', port, ca: first });
  expect(await beachhead(['cert', 'renew', 'api'], remote)).toMatchObject({ status: 0 });
  const chain = await chainAt({ host: '127.0.0.1', port, ca: first });
  expect(chain[0].fingerprint).not.toBe(before.fingerprint);
  verifyStrictly('sslserver', first, chain);
  expect(
    (await server.json('cert', 'list')).filter(({ role }) => ['api', 'gateway'].includes(role)),
  ).toMatchObject([
    { state: 'valid', names: ['localhost', '127.0.0.1'] },
    { state: 'valid', names: ['localhost', '127.0.0.1', '::1'] },
  ]);

  const scrape = (...flags: string[]) =>
    runProgram(['curl', '-s', '--cacert', remote.BEACHHEAD_CA, ...flags, `${remote.BEACHHEAD_URL}/metrics`]);
  expect(await scrape()).toContain('Unauthorized');
  expect(await scrape('-H', `Authorization: Bearer ${server.apiToken}`)).toContain(
    'beachhead_certificate_old_root{role="api",name="api"} 0',
  );
});

test('an imported CA is not ours to rotate, and a sweep reissues from it', async () => {
  const own = certificate('/CN=Own CA', { days: 900 });
  await server.json('cert', 'import-ca', '--cert', own.crt, '--key', own.keyFile);
  expect(await server.cli(['cert', 'rotate-ca', 'serving'])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('cert import-ca'),
  });
  await server.json('cert', 'renew');
  verifyStrictly('sslserver', own.certificate, [(await tarballOf(server, PARENT)).httpd.server_crt]);
});
