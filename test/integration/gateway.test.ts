import { temporal } from '@temporalio/proto';
import { X509Certificate } from 'node:crypto';
import { withGateway } from '../../adapters/gateway/client';
import { Authority } from '../../adapters/pki/authority';
import { publicKeyOf } from '../../adapters/pki/keys';
import { stopEverything, TestServer } from '../support/server';
import { argumentOf, BareNode, connectAs } from '../support/site';

const [INVALID, DENIED, UNAUTHENTICATED] = [3, 7, 16];
const namespace = 'default';

describe('the gateway', () => {
  let server: TestServer, a: BareNode, b: BareNode;
  let count = 0;

  beforeAll(async () => {
    server = await new TestServer({
      images: { proxy: `registry.test/proxy@sha256:${'0'.repeat(64)}` },
    }).start();
    [a, b] = [await BareNode.join(server, 'a'), await BareNode.join(server, 'b')];
  });
  afterAll(async () => {
    await Promise.all([a, b].map((node) => node?.connection.close()));
    await stopEverything();
  });

  /** Starts an onboarding on b, and takes its first step there. */
  async function taskOfB() {
    const fqdn = `proxy${++count}.example.com`;
    const { operation } = (
      await server.http('POST', '/proxies', { fqdn, server: 'parent.example.com', node: 'b' })
    ).body;
    return { id: operation.id, task: await b.take('checkPorts') };
  }

  async function failAsB({ id, task }, message = 'no') {
    const failure = { message, applicationFailureInfo: { type: 'PortInUse', nonRetryable: true } };
    await b.service.respondActivityTaskFailed({ namespace, taskToken: task.taskToken, failure });
    return undone(id);
  }

  async function undone(id: string) {
    await b.complete(await b.take('clearLeftovers'), []);
    await b.complete(await b.take('unstageTarball'), null);
    return server.ended(id);
  }

  test.each(['node/b', 'beachhead', 'node/a/', 'NODE/A', '/_sys/node/b/1', 'proxy/a', ''])(
    'keeps node a off the queue %j',
    async (queue) => {
      await expect(a.poll(queue)).rejects.toMatchObject({
        code: DENIED,
        details: expect.stringContaining('a may poll node/a only'),
      });
    },
  );

  test("lets only b answer b's task, with its token as given or unwrapped", async () => {
    const started = await taskOfB();
    const { taskToken: wrapped } = started.task;
    for (const taskToken of [wrapped, wrapped.subarray(32), Buffer.alloc(0)]) {
      const calls = [
        'respondActivityTaskCompleted',
        'respondActivityTaskFailed',
        'respondActivityTaskCanceled',
        'recordActivityTaskHeartbeat',
      ];
      for (const call of calls)
        await expect(a.service[call]({ namespace, taskToken })).rejects.toMatchObject({ code: DENIED });
    }
    expect((await failAsB(started, 'said by b')).error.message).toContain('said by b');
  });

  test("gives b's tarball to b alone", async () => {
    const started = await taskOfB();
    const { fqdn, tarball } = argumentOf(started.task);
    const path = `/v1/proxies/${fqdn}/tarballs/${tarball.digest}`;
    expect(await b.fetch(path)).toBe(200);
    for (const query of ['', '?redirect=1'])
      await expect(a.fetch(path + query)).rejects.toMatchObject({ code: 'Refused' });
    const anonymous = withGateway(a.identity.gateways, { root: a.identity.root }, (gateway) =>
      gateway.send(path),
    );
    await expect(anonymous).rejects.toMatchObject({ code: 'Unauthorized' });

    await failAsB(started);
    await expect(b.fetch(path)).rejects.toMatchObject({ code: 'Refused' });
  });

  test('refuses every Temporal call but those of an activity worker', async () => {
    const start = {
      namespace,
      workflowId: 'from-a',
      workflowType: { name: 'removeNode' },
      taskQueue: { name: 'beachhead' },
    };
    await expect(a.service.startWorkflowExecution(start)).rejects.toMatchObject({ code: DENIED });
    expect((await server.http('GET', '/operations/from-a')).status).toBe(404);

    const passed: string[] = [];
    const services = [
      [a.service, temporal.api.workflowservice.v1.WorkflowService],
      [a.connection.operatorService, temporal.api.operatorservice.v1.OperatorService],
    ];
    for (const [service, definition] of services) {
      const methods = Object.keys(definition.methods).map((name) => name[0].toLowerCase() + name.slice(1));
      for (const method of methods) {
        const refusal = await service[method]({}).then(
          () => '',
          ({ details }) => details,
        );
        if (!refusal.startsWith('A site may not call')) passed.push(method);
      }
    }
    expect(passed.sort()).toEqual([
      'describeNamespace',
      'getSystemInfo',
      'pollActivityTaskQueue',
      'recordActivityTaskHeartbeat',
      'recordWorkerHeartbeat',
      'respondActivityTaskCanceled',
      'respondActivityTaskCompleted',
      'respondActivityTaskFailed',
      'shutdownWorker',
    ]);
  });

  test("trusts no caller without a certificate, nor one with a's name from another CA", async () => {
    const other = await Authority.create('Another CA');
    const uri = new X509Certificate(a.identity.certificate).subjectAltName!.replace('URI:', '');
    const forged = new Authority(other.certificate, other.key).issueIdentity(
      publicKeyOf(a.identity.key),
      'a',
      uri,
    );
    for (const certificate of [undefined, forged]) {
      const connection = connectAs({ ...a.identity, certificate });
      await expect(connection.workflowService.getSystemInfo({})).rejects.toMatchObject({
        code: UNAUTHENTICATED,
      });
      await connection.close();
    }
  });

  test.each([
    ['is not what was asked for', { unexpected: true }],
    ['is not JSON', Buffer.from('{{{')],
  ])('fails a step whose result %s, and does not stall', async (_, result) => {
    const { id, task } = await taskOfB();
    await b.complete(task, null);
    await b.complete(await b.take('stageTarball'), result);
    expect((await undone(id)).error.message).toMatch(
      /^Step "Fetch, check and unpack the tarball" failed: Cannot read the site's answer/,
    );
  });

  test("refuses an oversized result, and strips a failure's control characters", async () => {
    const started = await taskOfB();
    await expect(b.complete(started.task, 'x'.repeat(300_000))).rejects.toMatchObject({ code: INVALID });
    expect((await failAsB(started, '\x1b[2Jgone')).error.message).toMatch(/failed: \[2Jgone$/);
  });

  test('takes an upload only from the node that was granted it', async () => {
    const logs = server.json('node', 'logs', 'b');
    const task = await b.take('uploadLogs');
    const upload = (node: BareNode, body: string) =>
      node.fetch(`/v1/slots/${argumentOf(task).slot}`, {
        method: 'PUT',
        headers: { 'content-type': 'application/octet-stream' },
        body,
      });
    await expect(upload(a, 'from a')).rejects.toMatchObject({ code: 'Refused' });
    await upload(b, 'from b');
    await b.complete(task, null);
    expect(await logs).toEqual({ name: 'b', log: 'from b' });
    await expect(upload(b, 'too late')).rejects.toMatchObject({ code: 'Refused' });
  });

  test('does not pass off the whole log of an old worker as what came since a time', async () => {
    const logs = server.cli(['node', 'logs', 'b', '--since', '1m']);
    const task = await b.take('uploadLogs');
    const headers = { 'content-type': 'application/octet-stream' };
    await b.fetch(`/v1/slots/${argumentOf(task).slot}`, { method: 'PUT', headers, body: 'all of it' });
    await b.complete(task, null);
    expect(await logs).toMatchObject({ stdout: '', stderr: expect.stringContaining('beachhead upgrade b') });
  });

  test('refuses a removed node, even once its name is in use again', async () => {
    const old = await BareNode.join(server, 'c');
    await server.json('node', 'remove', 'c');
    const successor = await BareNode.join(server, 'c');
    await expect(old.service.getSystemInfo({})).rejects.toMatchObject({ code: DENIED });
    await expect(old.fetch('/v1/rejoin', { method: 'POST' })).rejects.toMatchObject({ code: 'Revoked' });
    await expect(successor.service.getSystemInfo({})).resolves.toHaveProperty('serverVersion');
    await Promise.all([old, successor].map((node) => node.connection.close()));
  });
});
