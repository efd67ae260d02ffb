import { spawn } from 'node:child_process';
import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { CLI, ROOT } from '../../adapters/system/installation';
import { Beachhead, OperationFailed } from '../../client';
import { isolatedEnvironment } from '../../scripts/src/local-server';
import { describeWithLab, eventually } from '../support/conditions';
import { withToken } from '../support/operator';
import { projectWithPackage } from '../support/package';
import { adopt, stopEverything, TestServer } from '../support/server';
import { outcomeOf, scratch, succeeded } from '../support/shell';
import { PROXY_STEPS, WorkingNode } from '../support/working-node';

let server: TestServer;

beforeAll(async () => {
  const images = { proxy: `registry.example.com/proxy@sha256:${'0'.repeat(64)}` };
  server = await new TestServer({ parent: { server: 'up.example.com' }, images }).start();
});
afterAll(stopEverything);

const environment = (more = {}) => ({
  ...isolatedEnvironment(scratch()),
  BEACHHEAD_DATA: server.data,
  ...more,
});

const RIGHT = (fqdn: string) => `import { Beachhead, BeachheadError, type ResultOf } from 'beachhead';
import { asChild, TASK_QUEUE } from 'beachhead/workflows';

async function main() {
  const beachhead = await Beachhead.connect();
  const proxy: ResultOf<'onboardProxy'> = await beachhead.execute('onboardProxy', { fqdn: '${fqdn}', maxCacheMb: '2GB' });
  const refusal = await beachhead.execute('removeNode', { name: 'nobody' }).catch((error: unknown) => error);
  const code = refusal instanceof BeachheadError && refusal.code;
  console.log(proxy.state, proxy.maxCacheMb, code, asChild('join', { name: 'a' })[1].taskQueue, TASK_QUEUE);
}
void main();
`;

/** Each must fail to compile. */
const WRONG = [
  `beachhead.start('onboardProxi', { fqdn: 'a.example.com' })`,
  `beachhead.start('onboardProxy', {})`,
  `beachhead.start('onboardProxy', { fqdn: 'a.example.com', tfpt: true })`,
  `beachhead.start('onboardProxy', { fqdn: 'a.example.com', tftp: 'yes' })`,
  `beachhead.start('updateProxy', { fqdn: 'a.example.com', cnames: 'b.example.com' })`,
  `beachhead.start('createCluster', { name: 'c', driver: 'nomad', initNode: 'a' })`,
  `beachhead.start('probe', {})`,
  `beachhead.execute('removeNode', { name: 'a', destroid: true })`,
  `(await beachhead.execute('removeNode', { name: 'a' })).fqdn`,
  `(await beachhead.start('removeNode', { name: 'a' })).answer.joinCommand`,
  `(await beachhead.start('join', { name: 'a' })).answer.joinComand`,
  `asChild('join', { name: 7 })`,
  `asChild('onboardProxy', { fqdn: 'a.example.com', tfpt: true })`,
  `asChild('applyFleet', { plan: 'aaaaaaaa' })`,
  `(await executeChild(...asChild('join', { name: 'a' }))).fqdn`,
  `executeChild(...asChild('join', { name: 'a' }, { workflowId: 7 }))`,
];

describe('the package', () => {
  let project: string, errors: string[];
  const node = (...words: string[]) =>
    outcomeOf(['env', '--chdir', project, process.execPath, ...words], { env: environment() });

  beforeAll(async () => {
    project = await projectWithPackage();
    cpSync(join(project, 'node_modules/beachhead/docs/examples/open-shop'), project, { recursive: true });
    const compilerOptions = { strict: true, module: 'node20', target: 'es2023', types: ['node'] };
    const opening = `import { executeChild } from '@temporalio/workflow'; import { Beachhead } from 'beachhead'; import { asChild } from 'beachhead/workflows'; const beachhead = new Beachhead();`;
    const files = {
      'tsconfig.json': JSON.stringify({ compilerOptions }),
      'right.mts': RIGHT('esm.example.com'),
      'right.cts': RIGHT('cjs.example.com'),
      'wrong.mts': [opening, ...WRONG].join(';\n'),
    };
    for (const [name, text] of Object.entries(files)) writeFileSync(join(project, name), text);
    const { stdout } = await node(join(ROOT, 'node_modules/typescript/bin/tsc'));
    // Our declarations are checked too, but not those of the Temporal SDK and its dependencies.
    errors = stdout.split('\n').filter((line) => /^(\w[^/]*\(|node_modules\/beachhead|error)/.test(line));
  });

  test('has declarations that take right inputs, and refuse each wrong one', () => {
    const places = errors.map((line) => /^wrong\.mts\((\d+)/.exec(line)?.[1] ?? line);
    expect(places).toEqual(WRONG.map((_, index) => String(index + 2)));
  });

  test.each(['right.mjs', 'right.cjs'])('finds the server and runs an operation from %s', async (file) => {
    expect(succeeded(await node(file))).toBe('ready 2048 NotFound beachhead beachhead\n');
  });

  test.each([
    [
      'beachhead',
      /\/node_modules\/(beachhead\/dist\/(client|model)|zod|pretty-ms|parse-ms|filesize|@date-fns|@exodus)\//,
    ],
    ['beachhead/workflows', /\/dist\/(workflows\/public|model\/operations\/ids)\.js$/],
  ])('loads nothing of the server with %s', async (name, allowed) => {
    const loaded = succeeded(await node('-p', `require('${name}'), Object.keys(require.cache).join(' ')`));
    expect(
      loaded
        .trim()
        .split(' ')
        .filter((file) => !allowed.test(file)),
    ).toEqual([]);
  });

  test("has an example that opens a shop, as a user's own workflow on a worker of its own", async () => {
    const { apiToken, temporalAddress } = server;
    const env = environment({
      TEMPORAL_ADDRESS: temporalAddress,
      TEMPORAL_API_KEY: apiToken,
      TEMPORAL_TLS: 'false',
    });
    adopt(spawn(process.execPath, ['worker.js'], { cwd: project, env, stdio: 'ignore' }));
    const shop = { name: 'shop1', region: 'north', fqdn: 'proxy.shop1.example.com' };
    const words = 'workflow execute --task-queue shops --type openShop --input'.split(' ');
    const opening = server.temporalCli([...words, JSON.stringify(shop)]);

    const line = await eventually(() => server.json('node', 'token', 'shop1'));
    const host = await WorkingNode.join(server, 'shop1', withToken(line), PROXY_STEPS);
    expect(succeeded(await opening)).toContain('proxy.shop1.example.com is ready.');
    await host.switchOff();
    expect(await server.json('operation', 'list')).toEqual(
      expect.arrayContaining([expect.objectContaining({ summary: 'Join shop1', state: 'done' })]),
    );
  });
});

describe('the client', () => {
  const connect = (token = server.apiToken) => Beachhead.connect({ url: `${server.apiUrl}/api/v1/`, token });

  test('refuses a wrong token and a wrong address at once, and does not print its token', async () => {
    await expect(connect('wrong')).rejects.toMatchObject({ code: 'Unauthorized' });
    await expect(Beachhead.connect({ url: 'hub', token: 'x' })).rejects.toThrow('url: must start with');
    expect(inspect(await connect(), { depth: null })).not.toContain(server.apiToken);
  });

  test("gives a route's answer and a handle, whose wait can be given up and whose operation can be cancelled", async () => {
    const beachhead = await connect();
    const started = await beachhead.start('join', { name: 'awaited' });
    expect(started.answer.joinCommand).toContain('bh1/awaited/');
    const stop = new AbortController();
    const waiting = started.result({ signal: stop.signal, onProgress: () => stop.abort() });
    await expect(waiting).rejects.toMatchObject({ name: 'AbortError' });

    const again = beachhead.operation(started.id);
    expect(await again.describe()).toMatchObject({ state: 'running' });
    await expect(again.approve()).rejects.toThrow('is not waiting for approval');
    await again.cancel();
    await expect(started.result()).rejects.toMatchObject({ operation: { state: 'cancelled' } });
  });

  test('throws if an operation fails in part, with its result, and takes a file that changes nothing', async () => {
    const beachhead = await connect();
    await beachhead.execute('onboardProxy', { fqdn: 'idle.example.com' });
    const failure = await beachhead
      .execute('purgeProxies', { fqdns: ['idle.example.com'] })
      .catch((error) => error);
    expect(failure).toBeInstanceOf(OperationFailed);
    expect(failure.result.proxies).toMatchObject([{ fqdn: 'idle.example.com', state: 'offline' }]);
    expect(await beachhead.execute('applyFleet', { file: 'nodes: []' })).toEqual({
      entries: [],
      warnings: [],
    });
  });
});

// zsh comes with the lab's programs.
describeWithLab('completion', () => {
  beforeAll(() => server.invite('tabbed'));

  describe.each([
    ['bash', 'bash --norc', 'eval "$(beachhead completion bash)"'],
    ['zsh', 'zsh -f', 'autoload compinit; compinit -u -D; eval "$(beachhead completion zsh)"'],
    [
      'zsh, from a file',
      'zsh -f',
      'beachhead completion zsh >_beachhead; fpath+=($PWD); autoload compinit; compinit -u -D',
    ],
  ])('in %s', (_, shell, setUp) => {
    let terminal;
    let screen = '';
    const answer = (keys: string) => {
      screen = '';
      terminal.stdin.write(keys);
      return eventually(() => /^LINE (.*)\r$/m.exec(screen)![1]);
    };

    beforeAll(async () => {
      const folder = scratch();
      writeFileSync(join(folder, 'beachhead'), `#!/bin/sh\nexec ${process.execPath} ${CLI} "$@"\n`, {
        mode: 0o755,
      });
      writeFileSync(join(folder, 'fleet.yaml'), '');
      const env = environment({
        PATH: `${folder}:${process.env.PATH}`,
        HOME: folder,
        TERM: 'vt100',
        EDITOR: '',
        VISUAL: '',
      });
      // "script" gives the shell a terminal, without which the Tab key does nothing.
      terminal = spawn('script', ['-qc', shell, '/dev/null'], { cwd: folder, env });
      terminal.stdout.on('data', (text) => (screen += text));
      await answer(`${setUp}; show() { shift; printf '\\nLINE %s\\n' "$*"; }; show is ready\n`);
    });
    afterAll(() => terminal.stdin.end('exit\n'));

    test.each([
      ['no\tinv\tx --cl\t', 'node invite x --cloud-init'],
      ['node status tab\t', 'node status tabbed'],
      ['node set a --access=of\t', 'node set a --access=off'],
      ['apply -f fle\t', 'apply -f fleet.yaml'],
    ])('%j becomes %j', async (keys, line) => {
      // Ctrl-A goes to the line's start, so that it is shown and not run.
      expect(await answer(`beachhead ${keys}\x01show \n`)).toBe(line);
    });
  });
});
