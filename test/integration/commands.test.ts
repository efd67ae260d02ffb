import { existsSync, readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { withGateway } from '../../adapters/gateway/client';
import { MAX_BYTES } from '../../model/limits';
import { NO_ACCESS_FILE } from '../../model/nodes/access';
import { accessibleNode } from '../support/accessible-node';
import { eventually } from '../support/conditions';
import { replayErrors } from '../support/histories';
import { beachhead, stopEverything, TestServer } from '../support/server';
import { scratch } from '../support/shell';

const SECRET = 'hunter2-in-a-command';

let server: TestServer, n1, n2, n3;
beforeAll(async () => {
  server = await new TestServer().start();
  [n1, n2, n3] = await Promise.all(['n1', 'n2', 'n3'].map((name) => accessibleNode(server, name)));
});
afterAll(async () => {
  await Promise.all([n1, n2, n3].map((node) => node.end()));
  await stopEverything();
});

const run = (...words: string[]) => server.cli(['node', 'run', ...words]);
const statesOf = ({ nodes }) => Object.fromEntries(nodes.map(({ node, state }) => [node, state]));
const outputOf = async (id, node) => (await server.http('GET', `/commands/${id}/nodes/${node}`)).body;
const endOf = async (id) => (await server.ended(id)).result;

async function start(form: object) {
  const { body } = await server.http('POST', '/commands', form);
  expect(body.error).toBeUndefined();
  return body.operation.id;
}

/** A command that notes each node that runs it, and then runs `rest`. */
function noting(rest = 'true') {
  const file = join(scratch(), 'runs');
  const runs = () => (existsSync(file) ? readFileSync(file, 'utf8').trim().split('\n') : []);
  return { command: ['sh', '-c', `echo $NODE_NAME >>${file}; ${rest}`], runs };
}

describe('a command', () => {
  test('gets its arguments as given, and its words and output are stored only sealed', async () => {
    const words = ['printf', '[%s]', 'a b', '', '$HOME;*', '--json', '--', SECRET];
    const { status, stdout, stderr } = await run('n1', '--', ...words);
    expect({ status, stdout }).toEqual({ status: 0, stdout: `[a b][][$HOME;*][--json][--][${SECRET}]\n` });
    expect(stderr).toMatch(/n1 +succeeded +0/);

    const [id] = /runCommand-\w+/.exec(stderr);
    expect(await server.json('node', 'output', id)).toMatchObject({
      command: words,
      nodes: [{ node: 'n1', state: 'succeeded', stdout: stdout.trim() }],
    });
    expect((await server.http('GET', '/audit')).body).toContainEqual(
      expect.objectContaining({
        token: 'local',
        request: 'POST /api/v1/commands',
        sites: ['n1'],
        operation: id,
      }),
    );
    const kept = [...server.storedFiles(), server.local.logFile].map((file) => readFileSync(file, 'latin1'));
    const everything = [...kept, await server.allHistories()].join();
    expect(everything).toContain(id);
    for (const form of [SECRET, btoa(stdout.trim())]) expect(everything).not.toContain(form);
  });

  test('goes to the canary first, and shows what each node printed as text under its name', async () => {
    const { command, runs } = noting(`printf 'one\\033[2J\\r\\ntwo'; echo oops >&2`);
    const { status, stdout, stderr } = await run('--all', '--canary', 'n3', '--wave', '1', '--', ...command);
    expect([status, runs()]).toEqual([0, ['n3', 'n1', 'n2']]);
    expect(stdout.trim().split('\n').sort()).toEqual(
      ['n1', 'n2', 'n3'].flatMap((name) => [`${name}: one[2J`, `${name}: two`]),
    );
    expect(stderr).toContain('n2: oops');
    const [id] = /runCommand-\w+/.exec(stderr);
    await server.keepHistory('run-command', id);
    await server.keepHistory('run-on-node', await server.lastOf('runOnNode'));
  });

  test('halts at a failure, and exits 1', async () => {
    const { command, runs } = noting('[ $NODE_NAME != n2 ] || exit 7');
    const { status, stdout } = await run('--all', '--wave', '1', '--json', '--', ...command);
    expect([status, runs()]).toEqual([1, ['n1', 'n2']]);
    expect(JSON.parse(stdout).nodes).toMatchObject([
      { state: 'succeeded' },
      { state: 'failed', exitStatus: 7 },
      { state: 'skipped', reason: 'The command halted at n2.' },
    ]);
  });

  test('keeps the end of a long output, and is stopped at its time limit', async () => {
    const command = ['sh', '-c', 'head -c 3000000 /dev/zero; echo last; sleep 600'];
    const id = await start({ nodes: ['n1'], command, killAfter: '3s' });
    await endOf(id);
    const { stdout, ...rest } = await outputOf(id, 'n1');
    expect([stdout.length, stdout.slice(-5)]).toEqual([MAX_BYTES.commandOutput, 'last\n']);
    expect(rest).toMatchObject({
      state: 'failed',
      reason: 'It was stopped at its time limit.',
      droppedBytes: 3000005 - MAX_BYTES.commandOutput,
    });
  });

  test('runs once when a second runner starts beside the first, and when its workflows are run again', async () => {
    const gate = join(scratch(), 'gate');
    const { command, runs } = noting(`until [ -e ${gate} ]; do sleep 0.1; done`);
    const id = await start({ nodes: ['n1'], command });
    await eventually(() => expect(runs()).toEqual(['n1']));
    await n1.startRunner(id);
    writeFileSync(gate, '');
    await endOf(id);
    expect(await server.execute('runOnNode', { command: id, node: 'n1' })).toMatchObject({
      state: 'succeeded',
    });
    expect(statesOf(await server.execute('runCommand', { command: id }))).toEqual({ n1: 'succeeded' });
    expect(runs()).toEqual(['n1']);
  });

  test('that was taken by a process which then died is not given out again, and its outcome is unknown', async () => {
    const { command, runs } = noting();
    await n2.switchOff();
    const id = await start({ nodes: ['n1', 'n2'], canary: 'n2', command });
    const claim = async (node, runner) => {
      const held = await node.held();
      return withGateway(held.gateways, held, async (gateway) => {
        await (await gateway.send(`/v1/commands/${id}/runners/${runner}`, { method: 'PUT' })).body.dump();
      });
    };
    await eventually(() => claim(n2, 'aaaaaaaa'));
    // The same process may ask again, as it does when a reply is lost. No other may, and no node out of turn.
    await claim(n2, 'aaaaaaaa');
    for (const node of [n1, n2, n3])
      await expect(claim(node, 'bbbbbbbb')).rejects.toMatchObject({ code: 'Refused' });
    await n2.switchOn();
    expect((await endOf(id)).nodes).toMatchObject([
      { state: 'skipped' },
      { state: 'unknown', reason: expect.stringContaining('It may have run, and will not be run again.') },
    ]);
    expect(runs()).toEqual([]);
  });

  test('goes on without a node that is offline, which runs it when it is back, but not after the deadline', async () => {
    const [patient, hurried] = [noting(), noting()];
    await n1.switchOff();
    const [id, late] = await Promise.all([
      start({ all: true, command: patient.command }),
      start({ nodes: ['n1'], command: hurried.command, timeout: '2s' }),
    ]);
    await eventually(() => expect(patient.runs().sort()).toEqual(['n2', 'n3']));
    expect((await server.operation(id)).waitingOn).toMatchObject({ kind: 'site', name: 'n1' });
    expect((await endOf(late)).nodes).toEqual([
      { node: 'n1', state: 'skipped', reason: 'The node did not take it within 2s.' },
    ]);
    await n1.switchOn();
    expect(statesOf(await endOf(id))).toEqual({ n1: 'succeeded', n2: 'succeeded', n3: 'succeeded' });
    expect([patient.runs().length, hurried.runs()]).toEqual([3, []]);
    expect(await replayErrors(server, [id, late])).toEqual([]);
    await server.keepHistory('run-command-offline', id);
  });

  test('is stopped when it is cancelled, when its token is revoked, and when access is turned off', async () => {
    const { command, runs } = noting('sleep 600');
    const { token } = (await server.http('POST', '/tokens', { name: 'alice' })).body;
    const asAlice = await beachhead(['--json', 'node', 'run', 'n2', '--no-wait', '--', ...command], {
      BEACHHEAD_DATA: server.data,
      BEACHHEAD_TOKEN: token,
    });
    const ids = {
      n1: await start({ nodes: ['n1'], command }),
      n2: JSON.parse(asAlice.stdout).operation.id,
      n3: await start({ nodes: ['n3'], command }),
    };
    await eventually(() => expect(runs()).toHaveLength(3));
    await server.http('POST', `/operations/${ids.n1}/cancel`);
    await server.http('DELETE', '/tokens/alice');
    await server.http('PATCH', '/nodes/n3', { access: 'off' });
    for (const [node, id] of Object.entries(ids))
      await eventually(async () =>
        expect(await outputOf(id, node)).toMatchObject({
          reason: expect.stringContaining('It was stopped, since'),
        }),
      );
    expect((await server.ended(ids.n1)).state).toBe('cancelled');
  });

  test('is refused for a named node whose access is off, and skips one that a selector chose or whose host refuses', async () => {
    const { command, runs } = noting();
    expect((await run('n1', 'n3', '--', ...command)).stderr).toContain('Commands and tunnels are off for n3');
    writeFileSync(join(n2.volume.directory, NO_ACCESS_FILE), '');
    expect((await endOf(await start({ all: true, command }))).nodes).toMatchObject([
      { state: 'succeeded' },
      { state: 'skipped', reason: expect.stringContaining('The host of n2 has refused') },
      { state: 'skipped', reason: expect.stringContaining('are off for n3') },
    ]);
    expect(runs()).toEqual(['n1']);
  });

  test("needs an admin's token, and so does its output", async () => {
    const { token } = (await server.http('POST', '/tokens', { name: 'viewer', role: 'read-only' })).body;
    const id = await server.lastOf('runCommand');
    for (const words of [
      ['run', 'n1', '--', 'true'],
      ['output', id],
    ]) {
      const env = { BEACHHEAD_DATA: server.data, BEACHHEAD_TOKEN: token };
      expect((await beachhead(['node', ...words], env)).stderr).toContain('The token viewer is read-only');
    }
    const headers = { authorization: `Bearer ${token}` };
    expect((await fetch(`${server.apiUrl}/api/v1/commands/${id}/nodes/n1`, { headers })).status).toBe(403);
  });

  test.each([
    [['n1', 'uptime'], 'command: is required after "--"'],
    [['--', 'uptime'], 'must have one of all, nodes and selector'],
    [['--selector', 'no=one', '--', 'uptime'], 'none that has joined is chosen'],
    [['n1', '--canary', 'n2', '--', 'uptime'], 'canary: n2 is not among the chosen nodes'],
  ])('is refused as %j', async (words, message) => {
    expect(await run(...words)).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
  });

  test('is deleted a week after it has ended', async () => {
    const [old, recent] = (await server.http('GET', '/operations?limit=20')).body.filter(
      ({ type, state }) => type === 'runCommand' && state !== 'running',
    );
    const longAgo = new Date(Date.now() - 8 * 86_400_000);
    utimesSync(join(server.data, 'store/commands', old.id, 'halt'), longAgo, longAgo);
    await server.execute('collectGarbage', {});
    const holds = ({ id }) => server.storedFiles().some((file) => file.includes(id));
    expect([holds(old), holds(recent)]).toEqual([false, true]);
  });
});
