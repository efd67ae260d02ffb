import { cancellationSignal } from '@temporalio/activity';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fired } from '../../adapters/system/waiting';
import { BeachheadError } from '../../model/errors';
import { eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { scratch } from '../support/shell';
import { WorkingNode } from '../support/working-node';

const imageOf = (role) => `registry.example.com/beachhead-${role}@sha256:${'a'.repeat(64)}`;

// The nodes here have real workers and no engine, so that a test can choose the step at which one fails.
describe('an operation on many sites', () => {
  let server: TestServer;
  const nodes: WorkingNode[] = [];

  async function outdatedNode(name, steps = {}) {
    const node = await WorkingNode.join(server, name, undefined, {
      prefetchImages: () => true,
      replaceWorker: () => void (node.news = { image: imageOf('node') }),
      removeOldImages: () => undefined,
      ...steps,
    });
    nodes.push(node);
    return node;
  }

  async function upgrade(...words) {
    const { operation } = await server.json('upgrade', ...words, '--wave', '1', '--no-wait');
    return (await server.ended(operation.id)).result.sites;
  }

  beforeAll(async () => {
    const images = { node: imageOf('node'), proxy: imageOf('proxy') };
    server = await new TestServer({ images, parent: { server: 'https://parent.example.com' } }).start();
  });
  afterAll(async () => {
    await Promise.all(nodes.map((node) => node.switchOff()));
    await stopEverything();
  });

  test('lists a node that drops after it has fetched its images as waiting, and upgrades the next', async () => {
    const dropping = await outdatedNode('a2', {
      prefetchImages: () => (void dropping.switchOff(), true),
    });
    await Promise.all([outdatedNode('a1'), outdatedNode('a3')]);

    const sites = await upgrade('a1', 'a2', 'a3', '--canary', 'a1');
    expect(sites).toMatchObject([
      { node: 'a1', state: 'upgraded' },
      { node: 'a2', state: 'waiting', reason: expect.stringContaining('waiting for a2 since') },
      { node: 'a3', state: 'upgraded' },
    ]);
    await eventually(async () =>
      expect(await server.json('operation', 'list', '--running')).toMatchObject([
        { id: sites[1].operation, waitingOn: { kind: 'site', name: 'a2' } },
      ]),
    );
    expect((await server.cli(['operation', 'list', '--running'])).stdout).toMatch(/WAITING ON.*\ba2 since/s);

    await dropping.switchOn();
    const ended = await server.ended(sites[1].operation);
    expect([ended.result, ended.waitingOn]).toEqual([{ node: 'a2', state: 'upgraded' }, undefined]);
  });

  test('lists a node whose step keeps failing as waiting', async () => {
    await outdatedNode('b1');
    await outdatedNode('b2', {
      prefetchImages: () => {
        throw new Error('The registry is down.');
      },
    });
    const sites = await upgrade('b1', 'b2', '--canary', 'b1');
    expect(sites[1]).toMatchObject({ node: 'b2', state: 'waiting' });
    await server.reaches(sites[1].operation, {
      waitingOn: expect.objectContaining({ kind: 'site', name: 'b2' }),
      note: expect.stringContaining('The registry is down.'),
    });
    await server.json('operation', 'cancel', sites[1].operation);
  });

  test('takes a node whose engine hangs for one that does not answer', async () => {
    const hang = new BeachheadError('Unavailable', 'The engine has not answered.', { part: 'engine' });
    await outdatedNode('hung', { describeHost: () => Promise.reject(hang) });
    expect(await server.json('node', 'status', 'hung')).toMatchObject({ state: 'offline' });
    expect((await server.operation(await server.lastOf('inspectNode'))).steps).toMatchObject([
      { note: 'hung does not answer, because its engine hangs' },
    ]);
  });

  test('holds no activity slot while it follows an entry', async () => {
    const busy = await outdatedNode('c1', { checkPorts: () => fired(cancellationSignal()) });
    const file = join(scratch(), 'fleet.yaml');
    writeFileSync(file, `proxies: [{ fqdn: c1.example.com, node: ${busy.name} }]`);
    const { operation } = await server.json('apply', '-f', file, '--no-wait');

    // An activity that is between two attempts occupies no worker.
    await eventually(() =>
      server.withTemporal(async (client) => {
        const [follower] = (await client.workflow.getHandle(operation.id).describe()).raw.pendingActivities;
        expect(follower).toMatchObject({ state: 1, attempt: expect.any(Number) });
        expect(follower.attempt).toBeGreaterThan(3);
      }),
    );
    await server.json('operation', 'cancel', operation.id);
  });
});
