import { ApplicationFailure } from '@temporalio/common';
import { X509Certificate } from 'node:crypto';
import { fingerprintOf } from '../../adapters/pki/certificates';
import { Authority } from '../../adapters/pki/authority';
import { saved } from '../support/certificates';
import { eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { tarballOf } from '../support/site';
import { WorkingNode } from '../support/working-node';

const imageOf = (digit: string) => `registry.test/proxy@sha256:${digit.repeat(64)}`;
const settings = (proxyLifetime: string, digit = '0') => ({
  parent: { server: 'up.example.com' },
  images: { proxy: imageOf(digit) },
  certificates: { every: '30d', proxyLifetime },
});

let server: TestServer;
let node: WorkingNode;
let failsToServe = false;
let unanswered;

const steps = {
  checkPorts: () => undefined,
  stageTarball: () => 'gateway',
  prefetchImages: () => true,
  removeOldImages: () => undefined,
  fetchImage: () => (node.running.size > 0 ? 'present' : 'fetched'),
  unstageTarball: ({ fqdn, tarball }) =>
    node.running.get(fqdn)?.tarball.digest === tarball.digest ? 'in use' : 'dropped',
  startProxy: (deployment) => {
    const before = node.running.get(deployment.fqdn);
    // A container that fails gives way to the previous one, if there is one.
    if (!before) node.running.set(deployment.fqdn, deployment);
    if (failsToServe) throw ApplicationFailure.nonRetryable('The container does not serve.', 'NotServing');
    const same = before?.tarball.digest === deployment.tarball.digest;
    return { notes: [], warnings: [], container: same ? 'kept' : before ? 'replaced' : 'created' };
  },
};

/** Runs a command, and gives its operation as it is shown and as it is listed. */
async function operate(...words: string[]) {
  const { status, stdout, stderr } = await server.cli(words);
  const [, id] = /Following (\S+)\./.exec(stderr)!;
  const listed = await eventually(async () => {
    const found = (await server.http('GET', '/operations')).body.find((each) => each.id === id);
    expect(found.endedAt).toBeDefined();
    return found;
  });
  const shown = await server.operation(id);
  const states = Object.fromEntries(shown.steps.map(({ label, state }) => [label, state]));
  return { id, status, stdout, stderr, listed, shown, states };
}

const expiry = (pem: string) => Date.parse(new X509Certificate(pem).validTo);

beforeAll(async () => {
  server = await new TestServer(settings('5s')).start();
  node = await WorkingNode.join(server, 'n1', undefined, steps);
  await (await WorkingNode.join(server, 'away')).switchOff();

  const ca = await Authority.create('Own CA');
  for (const [fqdn, node] of [['own.test', 'n1'], ['own-bare.test']]) {
    const own = await new Authority(ca.certificate, ca.key).issueServer([fqdn], undefined, 5000);
    const form = { fqdn, node, certificate: own.certificate + ca.certificate, key: own.key };
    await server.ended((await server.http('POST', '/proxies', form)).body.operation.id);
  }
  for (const fqdn of ['placed.test', 'bare.test', 'saved.test', 'locked.test'])
    await server.execute('onboardProxy', { fqdn, node: fqdn === 'placed.test' ? 'n1' : undefined });
  const allExpiredAt = Date.now() + 6000;
  server.configure(settings('90d', '1'));
  await server.restart();
  await server.execute('onboardProxy', { fqdn: 'shop.test', node: 'n1' });
  // These take 15 seconds to find their sites offline, so they run beside the other tests.
  unanswered = Promise.all([
    operate('cert', 'renew', 'away'),
    operate('proxy', 'purge', 'shop.test', '--json'),
  ]);
  await eventually(() => expect(Date.now()).toBeGreaterThan(allExpiredAt));
});

afterAll(async () => {
  await node.switchOff();
  await stopEverything();
});

describe('an operation says what it did', () => {
  test('an entry of an apply that only waits is not ticked off', async () => {
    const applied = await operate('apply', '-f', saved('nodes: [new]'));
    expect(applied.stderr).toMatch(/^→ Add the node new: waiting for new to join/m);
    expect(applied).toMatchObject({
      status: 0,
      listed: { state: 'done', shortfall: expect.stringMatching(/^new: waiting/) },
    });
  });

  test('a change of label skips the steps that have nothing to do', async () => {
    expect((await operate('proxy', 'set', 'shop.test', '--label', 'a=b')).states).toMatchObject({
      'Issue its certificate': 'skipped',
      'Get the image': 'skipped',
      'Start the container and prove over TLS that it serves': 'skipped',
      'Record the result': 'done',
    });
  });

  test('`proxy set` has nothing to change only if it left the container alone', async () => {
    expect((await server.cli(['proxy', 'set', 'shop.test'])).stdout).toMatch(/^Nothing to change/);
    node.running.delete('shop.test');
    expect((await server.cli(['proxy', 'set', 'shop.test'])).stdout).toBe(
      'https://shop.test is serving on n1.\nIts container was created.\n',
    );
  });

  test('an undo is ticked off only if the container no longer has the change', async () => {
    const change = () => operate('proxy', 'set', 'shop.test', '--max-cache', '1GB');
    const state = async () => {
      await node.checkIn();
      return (await server.http('GET', '/proxies/shop.test')).body.state;
    };
    failsToServe = true;
    try {
      expect([(await change()).states['Undo: clear it from n1'], await state()]).toEqual(['done', 'ready']);
      node.running.delete('shop.test');
      expect((await change()).stderr).toContain(
        '– Undo: clear it from n1: its container still has the change',
      );
      expect(await state()).toBe('pending');
    } finally {
      failsToServe = false;
    }
  });
});

describe('a stored certificate that has expired', () => {
  test.each(['placed.test', 'bare.test'])('is issued anew by a change of %s', async (fqdn) => {
    const { states, shown } = await operate('proxy', 'set', fqdn);
    expect([states['Issue its certificate'], shown.result.changed]).toEqual(['done', true]);
    const { server_crt: pem } = (await tarballOf(server, fqdn)).httpd;
    expect(expiry(pem)).toBeGreaterThan(Date.now());
    expect(shown.result.fingerprint).toBe(fingerprintOf(pem));
  });

  test('is issued anew by `proxy config`', async () => {
    expect(expiry((await tarballOf(server, 'saved.test')).httpd.server_crt)).toBeGreaterThan(Date.now());
  });

  test('is issued anew by `proxy config` while another operation holds the lock', async () => {
    const { operation } = await server.json('proxy', 'set', 'locked.test', '--node', 'away', '--no-wait');
    await server.reaches(operation.id, { label: 'Check that its ports are free on away' });
    expect(expiry((await tarballOf(server, 'locked.test')).httpd.server_crt)).toBeGreaterThan(Date.now());
  });

  describe('and that the user supplied', () => {
    const SAID = /The certificate that you supplied for own\S* expired on .*--cert FILE --key FILE/;

    test('stops a change on a node before anything is changed', async () => {
      const { status, stderr, states } = await operate('proxy', 'set', 'own.test', '--max-cache', '1GB');
      expect([status, stderr]).toEqual([1, expect.stringMatching(SAID)]);
      expect(states).toEqual({ 'Validate the request': 'failed' });
    });

    test('is not handed out, and is a warning to a change that deploys nothing', async () => {
      expect((await server.cli(['proxy', 'config', 'own-bare.test', '-o', '-'])).stderr).toMatch(SAID);
      expect((await server.json('proxy', 'set', 'own-bare.test', '--label', 'a=b')).warnings).toEqual([
        expect.stringMatching(SAID),
      ]);
    });

    test('is not started for a host that joins again', async () => {
      node.running.delete('own.test');
      await expect(server.execute('restoreProxy', { fqdn: 'own.test' })).rejects.toMatchObject({
        cause: { message: expect.stringMatching(SAID) },
      });
      expect(node.running.has('own.test')).toBe(false);
    });

    test('has an upgrade skip its site', async () => {
      expect(await operate('upgrade', 'n1', '--only', 'proxy')).toMatchObject({
        status: 1,
        listed: { state: 'failed' },
        shown: {
          result: { state: 'done', sites: [{ state: 'skipped', reason: expect.stringMatching(SAID) }] },
        },
        states: { 'Upgrade n1, as the canary': 'skipped' },
      });
    });

    test('can be replaced with a generated one', async () => {
      const { fingerprint } = await server.json('proxy', 'set', 'own.test', '--tls', 'generated');
      expect(node.running.get('own.test').fingerprint).toBe(fingerprint);
    });
  });
});

test('an operation whose result holds a failure has failed everywhere, and keeps its result', async () => {
  const [renewal, purge] = await unanswered;
  const shortfall = 'The identity of away: offline (The site did not answer).';
  expect(renewal).toMatchObject({
    status: 1,
    listed: { state: 'failed', shortfall },
    shown: {
      state: 'failed',
      error: { code: 'Incomplete', message: shortfall },
      result: { outcomes: [{ state: 'offline' }] },
    },
    states: { 'Have away make a new key, and prove it at the gateway': 'failed' },
  });
  expect(await server.cli(['operation', 'show', renewal.id, '--wait'])).toMatchObject({
    status: 1,
    stdout: expect.stringContaining(shortfall),
  });
  expect(purge).toMatchObject({ status: 1, listed: { state: 'failed' } });
  expect(JSON.parse(purge.stdout).proxies).toMatchObject([{ state: 'offline' }]);
});
