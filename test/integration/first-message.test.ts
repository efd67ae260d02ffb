import { Context } from '@temporalio/activity';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { encodeValue } from '../../adapters/formats/xml-rpc';
import { parseToken } from '../../model/nodes/join-token';
import { MESSAGES } from '../../model/operations/steps';
import { tokenIn } from '../../scripts/src/api';
import { cluster, holding, member } from '../support/clusters';
import { eventually } from '../support/conditions';
import { replayErrors } from '../support/histories';
import { stopEverything, TestServer } from '../support/server';
import { succeeded } from '../support/shell';
import { BareNode, enrol, postAs } from '../support/site';
import { plant } from '../support/trees';
import { WorkingNode } from '../support/working-node';

// Each test has a workflow of its own that waits through one restart. Nothing may look at it before
// its message is sent, since a query would replay it, and so hide what is tested here.
describe('the first message after a restart', () => {
  let server: TestServer, rejoining: BareNode;
  const managers: WorkingNode[] = [];
  const waiting: Record<string, string> = {};
  const invitations = {};

  // A stand-in for Cobbler, whose sync runs until a test ends it.
  let syncState = 'running';
  const cobbler = createServer(async (request, response) => {
    const [, method] = /<methodName>(.*?)</.exec(await text(request));
    const value = { get_events: {}, get_task_status: [0, 'Sync', syncState] }[method] ?? 'ok';
    response.end(`<methodResponse><params><param>${encodeValue(value)}</param></params></methodResponse>`);
  });

  const begin = async (...words: string[]) => (await server.json(...words, '--no-wait')).operation.id;
  const isApproved = (id: string) => server.reaches(id, { state: 'done', note: 'approved' });
  const signal = (id: string, name: string) =>
    server.withTemporal((client) => client.workflow.getHandle(id).signal(name));

  async function untilApproval(...words: string[]) {
    const id = await begin(...words);
    await server.reaches(id, { state: 'running', note: expect.stringContaining('operation approve') });
    return id;
  }

  /** Two managers without quorum. As on real links, the workflow gets their answers one after the other. */
  async function strandCluster() {
    const report = (name: string) =>
      holding(name, 'manager', {
        leaderlessFor: 3_600_000,
        progress: { commit: 9, term: 1, index: 9 },
        addresses: ['192.0.2.1'],
      });
    const afterTheOther = () => {
      const { workflowId } = Context.current().info.workflowExecution;
      return eventually(async () => {
        const { events } = await server.history(workflowId);
        const answered = events.findIndex(({ activityTaskCompletedEventAttributes: done }) =>
          String(Buffer.from(done?.result?.payloads?.[0]?.data ?? [])).includes('leaderlessFor'),
        );
        expect(answered).toBeGreaterThan(0);
        expect(events.slice(answered).some((each) => each.workflowTaskCompletedEventAttributes)).toBe(true);
      });
    };
    managers.push(
      await WorkingNode.join(server, 'a', undefined, { examineMember: () => report('a') }),
      await WorkingNode.join(server, 'b', undefined, {
        examineMember: () => afterTheOther().then(() => report('b')),
      }),
    );
    mkdirSync(join(server.data, 'store/clusters'));
    writeFileSync(
      join(server.data, 'store/clusters/shop'),
      JSON.stringify(cluster([member('a'), member('b')])),
    );
  }

  beforeAll(async () => {
    server = await new TestServer({ parent: { server: 'up.example.com' } }).start();
    await server.json('proxy', 'add', 'proxy.example.com');
    waiting.rotation = await untilApproval('cert', 'rotate-ca', 'serving');

    await strandCluster();
    const recover = async (workflowId: string) => {
      const options = { taskQueue: 'beachhead', workflowId, args: [{ name: 'shop' }] };
      await server.withTemporal((client) => client.workflow.start('forceRecovery', options));
      await server.reaches(workflowId, { label: 'Wait for approval', state: 'running' });
      waiting[workflowId] = workflowId;
    };
    for (const id of ['byCommand', 'byUpdate', 'bySignal', 'toCancel']) await recover(id);

    rejoining = await BareNode.join(server, 'again');
    for (const name of ['asked', 'claimed', 'again']) {
      invitations[name] = await server.invite(name);
      waiting[name] = invitations[name].operation.id;
    }

    const { joinCommand } = await server.json('node', 'invite', 'spring');
    const token = parseToken(tokenIn(joinCommand).replace('/@/', '/invited/'));
    await expect(enrol(token, rejoining.identity.root)).rejects.toMatchObject({ code: 'AwaitingApproval' });
    waiting.approved = (await server.http('POST', '/join-requests/invited/approval', {})).body.operation.id;

    await once(cobbler.listen(0, '127.0.0.1'), 'listening');
    succeeded(await server.cli(['secret', 'set', 'cobbler'], 'password'));
    waiting.sync = await begin('cobbler', 'sync', '--url', `http://127.0.0.1:${cobbler.address().port}`);
    await server.reaches(waiting.sync, { label: 'Follow the task ok' });

    await server.withTemporal(async (client) => {
      await client.workflow.start('lock', { taskQueue: 'beachhead', workflowId: 'node/locked' });
    });
    await eventually(async () => expect((await server.history('node/locked')).events).toHaveLength(4));

    for (const node of managers.splice(0)) await node.switchOff();
    await server.restart();
  }, 15 * 60_000);

  afterAll(async () => {
    for (const node of managers) await node.switchOff();
    await rejoining?.connection.close();
    cobbler.close();
    await stopEverything();
  });

  test('is tested here for every message that there is', () => {
    expect(Object.keys(MESSAGES).sort()).toEqual([
      'admitted',
      'approve',
      'claim',
      'offer',
      'steps',
      'upload',
    ]);
  });

  test("approves a CA's rotation", async () => {
    await server.json('operation', 'approve', waiting.rotation);
    expect(await server.ended(waiting.rotation)).toMatchObject({ state: 'done' });
  });

  test('approves a recovery by the command', async () => {
    await server.json('operation', 'approve', waiting.byCommand);
    await isApproved(waiting.byCommand);
  });

  test('approves a recovery by an update from any client of Temporal', async () => {
    const approve = (client) => client.workflow.getHandle(waiting.byUpdate).executeUpdate('approve');
    expect(await server.withTemporal(approve)).toBe(true);
    await isApproved(waiting.byUpdate);
  });

  test('approves a recovery by a signal', async () => {
    await signal(waiting.bySignal, 'approve');
    await isApproved(waiting.bySignal);
  });

  test('cancels an operation that waits for approval', async () => {
    await server.http('POST', `/operations/${waiting.toCancel}/cancel`);
    expect(await server.ended(waiting.toCancel)).toMatchObject({ state: 'cancelled' });
  });

  test("gets a join's offer, which is the same line", async () => {
    expect((await server.json('node', 'token', 'asked')).joinCommand).toBe(invitations.asked.joinCommand);
  });

  test('claims a name with a secret', async () => {
    await enrol(invitations.claimed.token, rejoining.identity.root);
    await server.reaches(waiting.claimed, { label: "Bind the name to the host's key", state: 'done' });
  });

  test('claims a name with a certificate', async () => {
    await postAs(rejoining.identity, '/v1/rejoin', {});
    await server.reaches(waiting.again, { label: expect.stringMatching(/^Skip the exchange/) });
  });

  test('asks whether an approved host has been admitted', async () => {
    const ask = (client) => client.workflow.getHandle(waiting.approved).executeUpdate(MESSAGES.admitted);
    expect(await server.withTemporal(ask)).toBe(true);
  });

  test("hands the trigger's upload to the sync that waits for it", async () => {
    const tree = plant({ 'pxelinux.cfg/default': 'default local\n' });
    expect(await begin('cobbler', 'sync', '--trigger', '--tree', tree)).toBe(waiting.sync);
    syncState = 'complete';
    expect(await server.ended(waiting.sync)).toMatchObject({ state: 'done', result: { files: 1 } });
  });

  test('releases a lock', async () => {
    await signal('node/locked', 'release');
    expect(await server.ended('node/locked')).toMatchObject({ state: 'done' });
  });

  test('is still refused if it approves what does not wait for that', async () => {
    expect(await server.cli(['operation', 'approve', waiting.asked])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('is not waiting for approval'),
    });
  });

  test('leaves histories that replay, so the next restart is safe too', async () => {
    expect(await replayErrors(server, Object.values(waiting))).toEqual([]);
  });
});
