import { Connection } from '@temporalio/client';
import { connect } from 'node:http2';
import { eventually } from '../support/conditions';
import { onboardingWords as start, temporalOf } from '../support/embedded-temporal';
import { stopEverything, TestServer } from '../support/server';
import { succeeded } from '../support/shell';

const parent = { server: 'up.example.com' };

describe("the embedded Temporal's port", () => {
  let server: TestServer, viewer: string;
  const tokenFor = async (name: string, role: string) =>
    (await server.json('token', 'create', name, '--role', role)).token;
  const refusalOf = async (words: string[], token: string) => {
    const { status, stderr } = await server.temporalCli(words, token);
    expect(status).toBe(1);
    return stderr;
  };
  const trailOf = async (name: string) =>
    (await server.json('audit', '--limit', '1000')).filter(({ token }) => token === name).reverse();

  beforeAll(async () => {
    server = await new TestServer({ parent }).start();
    viewer = await tokenFor('viewer', 'read-only');
  });
  afterAll(stopEverything);

  test('tells nothing and starts nothing with no token, a wrong one or an uploader', async () => {
    const uploader = await tokenFor('cobbler', 'uploader');
    for (const words of [['workflow', 'list'], start('intruder')]) {
      expect(await refusalOf(words, '')).toContain('The API token is missing or wrong');
      expect(await refusalOf(words, 'bht_wrong')).toContain('The API token is missing or wrong');
      expect(await refusalOf(words, uploader)).toContain('can only publish boot files');
    }
    expect((await server.http('GET', '/operations/intruder')).status).toBe(404);
  });

  test("lets an admin's `temporal` start and approve, and records that without the input", async () => {
    const alice = await tokenFor('alice', 'admin');
    succeeded(await server.temporalCli(start('first'), alice));
    expect(await server.ended('first')).toMatchObject({ state: 'done' });
    const { id } = (await server.json('cert', 'rotate-ca', 'serving', '--no-wait')).operation;
    await server.reaches(id, { note: expect.stringContaining('operation approve') });
    const approve = ['workflow', 'update', 'execute', '-w', id, '--name', 'approve'];
    expect(await refusalOf(approve, viewer)).toContain('is read-only');
    succeeded(await server.temporalCli(approve, alice));
    expect(await server.ended(id)).toMatchObject({ state: 'done' });
    expect(await refusalOf(['workflow', 'cancel', '-w', 'none'], alice)).toContain('not found');
    succeeded(await server.temporalCli(['workflow', 'list'], alice));

    const trail = await trailOf('alice');
    expect(trail).toMatchObject([
      { request: 'gRPC StartWorkflowExecution', subject: 'onboardProxy', operation: 'first', status: 200 },
      { request: 'gRPC UpdateWorkflowExecution', subject: 'approve', operation: id, address: '127.0.0.1' },
      { request: 'gRPC RequestCancelWorkflowExecution', status: 404 },
    ]);
    expect(JSON.stringify(trail)).not.toContain('first.example.com');
  });

  test('lets a read-only token look, and records each change that it is refused', async () => {
    for (const [words, shown] of [
      [['workflow', 'describe', '-w', 'first'], 'onboardProxy'],
      [['workflow', 'show', '-w', 'first'], 'WorkflowExecutionCompleted'],
      [['workflow', 'query', '-w', 'first', '--name', 'steps'], 'Issue its certificate'],
      [['schedule', 'describe', '-s', 'renewCertificates'], 'renewCertificates'],
      [['task-queue', 'describe', '-t', 'beachhead'], 'workflow'],
      [['operator', 'search-attribute', 'list'], 'BeachheadProxy'],
      [['operator', 'cluster', 'health'], 'SERVING'],
    ])
      expect(succeeded(await server.temporalCli(words, viewer))).toContain(shown);
    for (const words of [
      start('second'),
      ['workflow', 'signal', '-w', 'first', '--name', 'approve'],
      ['schedule', 'delete', '-s', 'renewCertificates'],
    ])
      expect(await refusalOf(words, viewer)).toContain('is read-only');
    expect((await trailOf('viewer')).slice(1)).toMatchObject([
      { request: 'gRPC StartWorkflowExecution', operation: 'second', status: 403 },
      { request: 'gRPC SignalWorkflowExecution', operation: 'first', status: 403 },
      { request: 'gRPC DeleteSchedule', subject: 'renewCertificates', status: 403 },
    ]);
  });

  test('refuses even an admin a call that it does not know, and one that is too large', async () => {
    const session = connect(`http://${server.temporalAddress}`);
    const answerTo = (path: string, size: number) =>
      new Promise((resolve) => {
        const headers = { 'content-type': 'application/grpc', authorization: `Bearer ${server.apiToken}` };
        const call = session.request({ ':method': 'POST', ':path': path, ...headers });
        call
          .on('error', () => undefined)
          .on('response', resolve)
          .end(Buffer.alloc(size));
      });
    try {
      expect(
        await answerTo('/temporal.server.api.adminservice.v1.AdminService/DescribeCluster', 5),
      ).toMatchObject({
        'grpc-status': '7',
      });
      expect(
        await answerTo('/temporal.api.workflowservice.v1.WorkflowService/StartWorkflowExecution', 5 << 20),
      ).toMatchObject({ 'grpc-status': '8' });
    } finally {
      session.destroy();
    }
  });

  test("gives tasks to an admin's worker alone, and none to a poll whose token has been revoked", async () => {
    const dial = (apiKey: string) => Connection.lazy({ address: server.temporalAddress, apiKey, tls: false });
    const [reader, worker] = [dial(viewer), dial(await tokenFor('worker', 'admin'))];
    // Temporal refuses a poll that has no deadline.
    const poll = (connection: Connection) =>
      connection.withDeadline(Date.now() + 120_000, () =>
        connection.workflowService.pollWorkflowTaskQueue({
          namespace: 'default',
          taskQueue: { name: 'own' },
        }),
      );
    const enqueue = (workflowId: string) =>
      server.withTemporal(({ workflow }) =>
        workflow.start('own', { taskQueue: 'own', workflowId, workflowTaskTimeout: '2m' }),
      );
    try {
      await expect(poll(reader)).rejects.toThrow('is read-only');
      for (const workflowId of ['one', 'two']) {
        await enqueue(workflowId);
        expect((await poll(worker)).workflowExecution).toMatchObject({ workflowId });
      }
      expect(await trailOf('worker')).toMatchObject([{ request: 'gRPC PollWorkflowTaskQueue', status: 200 }]);

      const late = dial(await tokenFor('late', 'admin'));
      const open = poll(late).catch(({ details }) => details);
      await eventually(async () => expect(await trailOf('late')).toHaveLength(1));
      await server.json('token', 'revoke', 'late');
      await enqueue('three');
      expect(await open).toContain('The API token is missing or wrong');
      await late.close();
    } finally {
      await Promise.all([reader.close(), worker.close()]);
    }
  });

  test('answers again once a Temporal that died is back', async () => {
    process.kill(await temporalOf(server), 'SIGKILL');
    await eventually(async () =>
      succeeded(await server.temporalCli(['workflow', 'describe', '-w', 'first'])),
    );
  });
});
