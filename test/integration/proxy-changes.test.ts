import { X509Certificate } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fingerprintOf } from '../../adapters/pki/certificates';
import { eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { scratch } from '../support/shell';
import { argumentOf, BareProxy, tarballOf } from '../support/site';
import { WorkingNode } from '../support/working-node';

const parent = { server: 'up.example.com' };
const imageOf = (digit: string) => `registry.test/proxy@sha256:${digit.repeat(64)}`;
const [OLD, NEW] = ['0', '1'].map(imageOf);

let server: TestServer;
const nodes: WorkingNode[] = [];
/** What any node was last told to start, by FQDN. */
const started = {};

/** It has no engine. Like a real node, it starts only what it has staged. */
async function nodeNamed(name: string) {
  const staged = new Map();
  const node = await WorkingNode.join(server, name, undefined, {
    checkPorts: () => undefined,
    fetchImage: () => undefined,
    removeOldImages: () => undefined,
    prefetchImages: () => true,
    stageTarball: ({ tarball }) => staged.set(tarball.digest, true) && 'gateway',
    unstageTarball: ({ tarball }) => void staged.delete(tarball.digest),
    startProxy: (deployment) => {
      expect(staged.has(deployment.tarball.digest)).toBe(true);
      started[deployment.fqdn] = deployment;
      return [];
    },
  });
  nodes.push(node);
  return node;
}

async function endAll() {
  await Promise.all(nodes.splice(0).map((node) => node.switchOff()));
  await stopEverything();
}

/** Starts a change that holds the proxy's lock until its node is back. */
async function waitingChange(fqdn: string, ...flags: string[]): Promise<string> {
  const { operation } = await server.json('proxy', 'set', fqdn, ...flags, '--no-wait');
  await server.reaches(operation.id, { state: 'running', note: expect.stringContaining('waiting for') });
  return operation.id;
}

describe('once the server has a newer image', () => {
  const names = ['label', 'apply', 'move', 'bare', 'upgraded'];

  beforeAll(async () => {
    server = await new TestServer({ parent, images: { proxy: OLD } }).start();
    for (const name of ['n1', 'n2']) await nodeNamed(name);
    for (const name of names)
      await server.json('proxy', 'add', `${name}.test`, '--node', name === 'upgraded' ? 'n2' : 'n1');
    server.configure({ parent, images: { proxy: NEW } });
    await server.restart();
  });
  afterAll(endAll);

  test('a change of settings keeps the image', async () => {
    const before = started['label.test'];
    const result = await server.json('proxy', 'set', 'label.test', '--label', 'a=b');
    expect(result).toMatchObject({ image: OLD, changed: true });
    expect(result.previousImage).toBeUndefined();
    // With these two as they were, a node does not restart the container.
    expect(started['label.test']).toMatchObject({ image: before.image, configuration: before.configuration });

    for (const flags of [
      ['--label', 'a=b'],
      ['--max-cache', '1GB'],
    ])
      expect(await server.json('proxy', 'set', 'label.test', ...flags)).toMatchObject({ image: OLD });
  });

  test('an apply keeps it', async () => {
    const file = join(scratch(), 'fleet.yaml');
    writeFileSync(file, 'proxies:\n  - fqdn: apply.test\n    labels: { a: b }\n');
    await server.json('apply', '-f', file);
    expect((await server.http('GET', '/proxies/apply.test')).body).toMatchObject({
      labels: { a: 'b' },
      image: OLD,
    });
  });

  test('`proxy set` with no flags moves it, and says so', async () => {
    const { stdout } = await server.cli(['proxy', 'set', 'bare.test']);
    expect(stdout).toContain(`Its image has changed from ${OLD} to ${NEW}.`);
    expect(stdout).not.toContain('Nothing to change');
    expect(started['bare.test'].image.reference).toBe(NEW);
    expect(await server.json('proxy', 'set', 'bare.test')).toMatchObject({ changed: false, image: NEW });
  });

  test('`upgrade` moves it, and says so', async () => {
    expect((await server.cli(['upgrade', 'n2', '--only', 'proxy'])).stdout).toContain(NEW);
    expect(started['upgraded.test'].image.reference).toBe(NEW);
  });

  test('a move to another node keeps it, and a proxy that gets its first node has the newest', async () => {
    expect(await server.json('proxy', 'set', 'move.test', '--node', 'n2')).toMatchObject({ image: OLD });
    await server.json('proxy', 'add', 'placed.test');
    expect(await server.json('proxy', 'set', 'placed.test', '--node', 'n2')).toMatchObject({ image: NEW });
  });
});

describe('while a change waits for a node and holds the lock', () => {
  beforeAll(async () => {
    server = await new TestServer({ parent, images: { proxy: OLD }, certificates: { every: '30d' } }).start();
  });
  afterAll(endAll);

  /** A serving proxy whose node's worker is down. */
  async function stranded(name: string) {
    const fqdn = `${name}.test`;
    const node = await nodeNamed(name);
    await server.json('proxy', 'add', fqdn, '--node', name);
    const { httpd, gateway } = await tarballOf(server, fqdn);
    const proxy = await BareProxy.enrol(gateway);
    await node.switchOff();
    return { fqdn, node, proxy, pem: httpd.server_crt, change: await waitingChange(fqdn, '--label', 'a=b') };
  }

  /** Plays the container's part in a renewal, and returns what it presents afterwards. */
  async function takeUp(proxy: BareProxy, presents: string): Promise<string> {
    const task = await proxy.poll();
    const { fingerprint: wants } = argumentOf(task);
    const pem = (await proxy.post('/v1/proxy-tls', { presents, wants })).certificate?.pem ?? presents;
    await proxy.post('/v1/proxy-tls', { presents: pem, wants });
    await proxy.complete(task, null);
    return pem;
  }

  async function renewByHand(fqdn: string, proxy: BareProxy, presents: string): Promise<string> {
    const { operation } = await server.json('cert', 'renew', fqdn, '--role', 'proxy', '--no-wait');
    await server.reaches(operation.id, { label: expect.stringContaining('take it up') });
    const pem = await takeUp(proxy, presents);
    expect((await server.ended(operation.id)).result.outcomes).toMatchObject([{ state: 'renewed' }]);
    await server.keepHistory('renew-proxy-beside-a-change', operation.id);
    expect(pem).not.toBe(presents);
    return pem;
  }

  test('the certificate renews, and the change goes on with the new one', async () => {
    const { fqdn, node, proxy, pem, change } = await stranded('back');
    const renewed = await renewByHand(fqdn, proxy, await renewByHand(fqdn, proxy, pem));
    const fingerprint = fingerprintOf(renewed);
    expect(await server.certificateStatus('proxy', fqdn)).toMatchObject({ state: 'valid', fingerprint });
    expect((await server.http('GET', `/proxies/${fqdn}`)).body).toMatchObject({ fingerprint });

    await node.switchOn();
    expect(await takeUp(proxy, renewed)).toBe(renewed);
    expect((await server.ended(change)).result).toMatchObject({ labels: { a: 'b' }, fingerprint });
    await server.keepHistory('update-after-a-renewal', change);
    expect(started[fqdn].fingerprint).toBe(fingerprint);
    expect((await tarballOf(server, fqdn)).httpd.server_crt).toBe(renewed);
    expect(server.storedFiles().join()).not.toContain('interim');
    expect(await server.allHistories()).not.toContain('PRIVATE KEY');
    await proxy.connection.close();
  });

  test('a change that is cancelled leaves the new one, and the next sweep packs it', async () => {
    const { fqdn, node, proxy, pem, change } = await stranded('cancelled');
    const renewed = await renewByHand(fqdn, proxy, pem);
    await server.json('operation', 'cancel', change);
    await server.ended(change);
    expect((await proxy.post('/v1/proxy-tls', { presents: pem })).certificate.pem).toBe(renewed);

    await Promise.all([server.json('cert', 'renew'), takeUp(proxy, renewed)]);
    expect((await tarballOf(server, fqdn)).httpd.server_crt).toBe(renewed);
    expect(await server.json('cert', 'renew')).toMatchObject({ due: 0 });
    await Promise.all([proxy.connection.close(), node.switchOn()]);
  });

  test('one that fails its handshake is dropped', async () => {
    const { fqdn, node, proxy, pem, change } = await stranded('failing');
    const renewed = await renewByHand(fqdn, proxy, pem);
    const renewing = server.cli(['cert', 'renew', fqdn, '--role', 'proxy']);
    await proxy.connection.workflowService.respondActivityTaskFailed({
      taskToken: (await proxy.poll()).taskToken,
      failure: { message: 'No.', applicationFailureInfo: { type: 'NotServing', nonRetryable: true } },
    });
    expect(await renewing).toMatchObject({ status: 1 });
    expect((await proxy.post('/v1/proxy-tls', { presents: pem })).certificate.pem).toBe(renewed);

    await server.json('proxy', 'remove', fqdn);
    expect(await server.ended(change)).toMatchObject({ state: 'cancelled' });
    expect(server.storedFiles().join()).not.toContain('interim');
    await Promise.all([proxy.connection.close(), node.switchOn()]);
  });
});

describe('with a lifetime of seconds', () => {
  beforeAll(async () => {
    const certificates = { proxyLifetime: '12s', every: '1s' };
    server = await new TestServer({ parent, images: { proxy: OLD }, certificates }).start();
  });
  afterAll(endAll);

  test('sweeps renew a locked proxy, and operations that outwait their certificates start with new ones', async () => {
    const node = await nodeNamed('n1');
    await server.json('proxy', 'add', 'old.test', '--node', 'n1');
    await node.switchOff();
    const { operation } = await server.json('proxy', 'add', 'new.test', '--node', 'n1', '--no-wait');
    const waiting = [operation.id, await waitingChange('old.test', '--cname', 'alias.test')];
    const allExpiredAt = Date.now() + 13_000;

    await eventually(() => expect(Date.now()).toBeGreaterThan(allExpiredAt));
    await eventually(async () =>
      expect(Date.parse((await server.certificateStatus('proxy', 'old.test')).notAfter)).toBeGreaterThan(
        Date.now(),
      ),
    );

    // Later sweeps would hide what the operations themselves made.
    server.configure({ parent, images: { proxy: OLD }, certificates: { every: '30d' } });
    await server.restart();
    await node.switchOn();
    for (const id of waiting) {
      const { fqdn, fingerprint } = (await server.ended(id)).result;
      const { server_crt: pem } = (await tarballOf(server, fqdn)).httpd;
      expect([started[fqdn].fingerprint, fingerprintOf(pem)]).toEqual([fingerprint, fingerprint]);
      expect(Date.parse(new X509Certificate(pem).validTo)).toBeGreaterThan(Date.now());
    }
    expect((await server.certificateStatus('proxy', 'old.test')).names).toContain('alias.test');
  });
});
