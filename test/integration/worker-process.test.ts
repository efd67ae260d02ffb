import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { cancellationSignal } from '../../adapters/gateway/cancellation';
import { workerProcess } from '../../adapters/gateway/worker-process';
import { DIST } from '../../adapters/system/installation';
import { fired } from '../../adapters/system/waiting';
import { BeachheadError } from '../../model/errors';
import { eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { WorkingNode } from '../support/working-node';

const HOST = { hostname: 'h', version: '1', engine: '2', containers: [], images: [] };
const PROGRAM = join(DIST, 'workers/poller.js');

const ofProcess = (pid: number, file: string) => readFileSync(`/proc/${pid}/${file}`, 'utf8');
const pollers = () =>
  ofProcess(process.pid, `task/${process.pid}/children`)
    .split(' ')
    .map(Number)
    .filter((pid) => existsSync(`/proc/${pid}/cmdline`) && ofProcess(pid, 'cmdline').includes(PROGRAM));

describe("a site's Temporal worker in a process of its own", () => {
  let server: TestServer, node: WorkingNode, describeHost: () => unknown;
  const inspect = () => server.execute('inspectNode', { name: 'n1' });

  /** Resolves with the signal of a step that has begun, and that ends only when it is cancelled. */
  const startEndlessStep = () =>
    new Promise<AbortSignal>((resolve) => {
      describeHost = async () => {
        resolve(cancellationSignal());
        await fired(cancellationSignal());
        throw new Error('Stopped');
      };
      inspect().catch(() => undefined);
    });

  beforeAll(async () => {
    server = await new TestServer().start();
    node = await WorkingNode.join(server, 'n1', undefined, { describeHost: () => describeHost() });
    await node.switchOff();
    Object.assign(node, { awakeFor: 1500, startWorker: workerProcess(PROGRAM) });
    await node.switchOn();
  });
  afterAll(async () => {
    await node.switchOff();
    await stopEverything();
  });

  test('ends when the site sleeps, and is started for a step without the key in its command or environment', async () => {
    await eventually(() => expect(pollers()).toEqual([]));
    let shown = '';
    describeHost = () => {
      shown = pollers()
        .map((pid) => ofProcess(pid, 'cmdline') + ofProcess(pid, 'environ'))
        .join();
      return HOST;
    };
    expect(await inspect()).toMatchObject(HOST);
    expect(shown).toContain(PROGRAM);
    expect(shown).not.toContain((await node.held()).key.split('\n')[2]);
  });

  test("passes on an error's code, so that a refusal is not tried again", async () => {
    describeHost = jest.fn(() => Promise.reject(new BeachheadError('EngineRefused', 'It said no.')));
    expect((await server.cli(['node', 'status', 'n1'])).stderr).toContain('It said no.');
    expect(describeHost).toHaveBeenCalledTimes(1);
  });

  test('goes on with a renewed certificate', async () => {
    describeHost = () => HOST;
    expect((await server.json('cert', 'renew', 'n1')).outcomes).toMatchObject([{ state: 'renewed' }]);
    expect(await inspect()).toMatchObject(HOST);
  });

  test('cancels the step of a workflow that was ended', async () => {
    const signal = await startEndlessStep();
    await server.withTemporal(async ({ workflow }) => {
      const query = "WorkflowType = 'inspectNode' AND ExecutionStatus = 'Running'";
      await eventually(async () => {
        for await (const { workflowId } of workflow.list({ query }))
          await workflow.getHandle(workflowId).terminate();
        expect(signal.aborted).toBe(true);
      });
    });
  });

  test('cancels its steps if it is killed, and the next session takes steps again', async () => {
    const signal = await startEndlessStep();
    describeHost = () => HOST;
    for (const pid of pollers()) process.kill(pid, 'SIGKILL');
    await node.session.ended;
    expect(signal.aborted).toBe(true);
    await node.switchOn();
    expect(await inspect()).toMatchObject(HOST);
  });
});
