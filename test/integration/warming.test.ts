import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { HOUR } from '../../model/values/quantities';
import { eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { scratch } from '../support/shell';
import { argumentOf, BareProxy } from '../support/site';
import { PROXY_STEPS, WorkingNode } from '../support/working-node';

const LACKING = { files: 2, bytes: 20, missingFiles: 2, missingBytes: 20, fits: true, failures: [] };
const FULL = { ...LACKING, missingFiles: 0, missingBytes: 0 };

const thisHour = Math.floor(Date.now() / HOUR) * HOUR;
const clock = (hours: number) => new Date(thisHour + hours * HOUR).toISOString().slice(11, 16);
const windowOf = (from: number, until: number) => `${clock(from)}-${clock(until)} UTC`;
const [OPEN, CLOSED] = [windowOf(-1, 3), windowOf(5, 7)];

let server: TestServer;
const endings: (() => Promise<unknown>)[] = [];

beforeAll(async () => {
  server = await new TestServer({
    parent: { server: 'up.example.com' },
    images: { proxy: `registry.test/proxy@sha256:${'0'.repeat(64)}` },
  }).start();
});
afterAll(async () => {
  await Promise.all(endings.map((end) => end()));
  await stopEverything();
});

/** A node with no engine, and a proxy on it whose container the test plays. */
async function site(name: string, ofNode: string[], ofProxy: string[]) {
  const node = await WorkingNode.join(server, name, undefined, PROXY_STEPS);
  const fqdn = `${name}.test`;
  if (ofNode.length > 0) await server.json('node', 'set', name, ...ofNode);
  await server.json('proxy', 'add', fqdn, '--node', name, ...ofProxy);
  const proxy = await BareProxy.enrol(await BareProxy.accessOf(server, fqdn));
  endings.push(
    () => node.switchOff(),
    () => proxy.connection.close(),
  );
  return proxy;
}

async function take(proxy: BareProxy, type: string) {
  const task = await proxy.poll();
  expect(task.activityType?.name).toBe(type);
  return task;
}

async function startWarming(proxy: BareProxy, ...flags: string[]) {
  const { operation } = await server.json(
    'proxy',
    'warm',
    proxy.fqdn,
    '--repo',
    '/os',
    '--no-wait',
    ...flags,
  );
  const task = await take(proxy, 'surveyCache');
  await proxy.complete(task, LACKING);
  return { id: operation.id, surveyed: argumentOf(task) };
}

/** Returns what the proxy was told. */
async function finish(proxy: BareProxy, id: string) {
  const task = await take(proxy, 'fillCache');
  await proxy.complete(task, FULL);
  expect((await server.ended(id)).result).toMatchObject({ ready: true });
  return argumentOf(task);
}

/** Waits until the proxy's part of the warming waits for its window, and gives that step. */
function waitingStep({ fqdn }: BareProxy) {
  const query = `WorkflowType = 'fillProxy' AND BeachheadProxy = '${fqdn}'`;
  return eventually(() =>
    server.withTemporal(async (client) => {
      const { workflowId } = (await client.workflow.list({ query })[Symbol.asyncIterator]().next()).value;
      const { note, waitingOn } = (await server.operation(workflowId)).steps.at(-1);
      expect(waitingOn).toMatchObject({ kind: 'window', name: fqdn });
      return { workflowId, note, waitingOn };
    }),
  );
}

test('a proxy keeps to the lower cap, and to the hours that are in both windows', async () => {
  const proxy = await site(
    'both',
    ['--bandwidth', '1Mbit', '--window', windowOf(-2, 2)],
    ['--bandwidth', '1MB/s', '--window', OPEN],
  );
  const { id, surveyed } = await startWarming(proxy);
  expect(surveyed.bandwidth).toBe('1Mbit');
  expect(await finish(proxy, id)).toMatchObject({ bandwidth: '1Mbit', until: thisHour + 2 * HOUR });
});

test("it waits for its node's window, and follows a change of that", async () => {
  const proxy = await site('node', ['--window', CLOSED], []);
  const { id } = await startWarming(proxy);
  const { waitingOn, workflowId } = await waitingStep(proxy);
  expect(Date.parse(waitingOn.until)).toBe(thisHour + 5 * HOUR);
  await server.json('node', 'set', 'node', '--window', OPEN, '--bandwidth', '2Mbit');
  expect(await finish(proxy, id)).toMatchObject({ bandwidth: '2Mbit', until: thisHour + 3 * HOUR });
  await server.keepHistory('fill-following-a-window', workflowId);
});

test("it follows a change of the proxy's own window", async () => {
  const proxy = await site('own', [], ['--window', CLOSED]);
  const { id } = await startWarming(proxy);
  await waitingStep(proxy);
  await server.json('proxy', 'set', proxy.fqdn, '--unset', 'window');
  await finish(proxy, id);
});

test('windows that never overlap let nothing through, until an apply changes one', async () => {
  const proxy = await site('apart', ['--window', CLOSED], ['--window', OPEN]);
  const { id } = await startWarming(proxy);
  expect((await waitingStep(proxy)).note).toContain('never overlap');
  await server.reaches(id, { note: expect.stringContaining('never overlap') });
  const file = join(scratch(), 'fleet.yaml');
  writeFileSync(file, `nodes:\n  - name: apart\n    window: ${OPEN}\n`);
  await server.json('apply', '-f', file);
  await finish(proxy, id);
});

test('a fetch that is under way starts again with a new cap', async () => {
  const proxy = await site('busy', [], []);
  const { id } = await startWarming(proxy);
  expect(argumentOf(await take(proxy, 'fillCache')).bandwidth).toBeUndefined();
  await server.json('node', 'set', 'busy', '--bandwidth', '64kbit');
  expect(await finish(proxy, id)).toMatchObject({ bandwidth: '64kbit' });
});

test('--now passes both windows by, and keeps the cap', async () => {
  const proxy = await site('now', ['--window', CLOSED, '--bandwidth', '1Mbit'], ['--window', CLOSED]);
  const { id } = await startWarming(proxy, '--now');
  expect(await finish(proxy, id)).toMatchObject({ bandwidth: '1Mbit' });
});

test('a warming that waits can be cancelled', async () => {
  const proxy = await site('cancelled', [], ['--window', CLOSED]);
  const { id } = await startWarming(proxy);
  const { workflowId } = await waitingStep(proxy);
  await server.json('operation', 'cancel', id);
  for (const each of [id, workflowId]) expect(await server.ended(each)).toMatchObject({ state: 'cancelled' });
});

test("boot files keep to the node's limits too", async () => {
  const proxy = await site(
    'boot',
    ['--window', CLOSED, '--bandwidth', '1Mbit'],
    ['--tftp', '--window', OPEN],
  );
  expect(await proxy.post('/v1/boot-terms', {})).toMatchObject({ window: CLOSED, bandwidth: '1Mbit' });
});
