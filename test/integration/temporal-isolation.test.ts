import { chmodSync, copyFileSync, existsSync, mkdirSync, readdirSync, statSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { CLI, ROOT } from '../../adapters/system/installation';
import { runProgram } from '../../adapters/system/programs';
import { launchBrowser } from '../support/browser';
import { describeWithLab } from '../support/conditions';
import { listenersOf, onboardingWords as start, temporalOf } from '../support/embedded-temporal';
import { stopEverything, TestServer } from '../support/server';
import { outcomeOf, scratch, succeeded } from '../support/shell';

const parent = { server: 'up.example.com' };
const NOBODY = ['setpriv', '--reuid=nobody', '--regid=nogroup', '--clear-groups'];

// These need root, to be other users, and the lab's Chromium.
describeWithLab('other users of the machine', () => {
  afterEach(stopEverything);

  /** Asks each of the server's ports for its workflows, in the ways that Temporal would answer. */
  async function expectNoWayIn(server: TestServer) {
    const addresses = await listenersOf(server.local.child.pid);
    // The API, the gateway, Temporal's two usual ports, and the server's own tunnel.
    expect(addresses).toHaveLength(5);
    for (const address of addresses) {
      const list = ['workflow', 'list', '--address', address, '--command-timeout', '3s'];
      expect((await server.temporalCli(list, '')).status).toBe(1);
      const url = `http://${address}`;
      const asProxy = ['--proxytunnel', '--noproxy', '', '--proxy', `http://beachhead:guess@${address}`];
      for (const words of [
        [`${url}/api/v1/namespaces`],
        [`${url}/temporal/api/v1/namespaces`],
        [...asProxy, url],
      ]) {
        const { stdout } = await outcomeOf([
          'curl',
          '-sm5',
          '-w',
          '\n%{http_connect} %{http_code}',
          ...words,
        ]);
        expect(stdout.split('\n').at(-1)).not.toContain('200');
      }
    }
  }

  test('find no port of Temporal, and cannot open its sockets or its database', async () => {
    const server = new TestServer({ parent });
    chmodSync(server.data, 0o755);
    await server.start();
    expect(await listenersOf(await temporalOf(server))).toEqual([]);
    await expectNoWayIn(server);

    const files = readdirSync(server.data).filter((name) => name.startsWith('temporal'));
    expect(files).toEqual(expect.arrayContaining(['temporal-sockets', 'temporal.db', 'temporal.db-wal']));
    const mayRead = async (name: string) => {
      const path = join(server.data, name);
      return (await outcomeOf([...NOBODY, 'test', '-r', path, '-o', '-x', path])).status === 0;
    };
    expect(await mayRead('settings.yaml')).toBe(true);
    for (const name of files) expect([name, await mayRead(name)]).toEqual([name, false]);

    // As an earlier release left it.
    await server.stop();
    expect(existsSync(join(server.data, 'temporal-sockets'))).toBe(false);
    chmodSync(join(server.data, 'temporal.db'), 0o644);
    await server.start();
    expect(await mayRead('temporal.db')).toBe(false);
  });

  test("are kept out by an ordinary user's server too, whatever the length of its data directory", async () => {
    const home = scratch();
    const [data, checkout] = [
      join(home, 'a folder with a long name '.repeat(5).trim()),
      join(home, 'checkout'),
    ];
    for (const folder of [data, checkout]) mkdirSync(folder);
    copyFileSync(process.env.TEST_TEMPORAL, join(home, 'temporal'));
    copyFileSync(process.execPath, join(home, 'node'));
    const server = new TestServer({ parent }, data);
    await runProgram(['chown', '-R', 'nobody', home]);
    // The checkout may lie where only root can go.
    const bind = 'mount --bind "$0" "$1" && cd / && shift && exec "$@"';
    const variables = [`HOME=${home}`, 'PATH=/usr/bin:/bin', `BEACHHEAD_TEMPORAL_PROGRAM=${home}/temporal`];
    server.command = [
      ...['unshare', '--mount', 'sh', '-c', bind, ROOT, checkout, ...NOBODY, 'env', ...variables],
      ...[join(home, 'node'), join(checkout, relative(ROOT, CLI))],
    ];
    await server.start();

    const pid = await temporalOf(server);
    expect(statSync(`/proc/${pid}`).uid).toBe(statSync(dirname(data)).uid);
    expect(await listenersOf(pid)).toEqual([]);
    await expectNoWayIn(server);
    succeeded(await server.temporalCli(start('unprivileged')));
    expect(await server.ended('unprivileged')).toMatchObject({ state: 'done' });
    expect(await server.stop()).toBe('exit status 0');
  });

  test('must be trusted in so many words where the machine allows no isolation, and web pages stay out', async () => {
    const server = new TestServer({ parent });
    // Each user namespace has limits of its own, so this changes nothing for the machine.
    const forbid = 'echo 0 >/proc/sys/user/max_net_namespaces && exec "$@"';
    server.command = [
      'unshare',
      '--user',
      '--map-root-user',
      'sh',
      '-c',
      forbid,
      'sh',
      process.execPath,
      CLI,
    ];
    await expect(server.start()).rejects.toThrow(
      /a network of its own here \(unshare: .*user namespaces.*temporal\.address.*temporal\.trustLocalUsers/s,
    );
    expect(existsSync(join(server.data, 'master.key'))).toBe(false);

    server.configure({ parent, temporal: { trustLocalUsers: true } });
    await server.start();
    succeeded(await server.temporalCli(start('trusted')));
    expect(await server.ended('trusted')).toMatchObject({ state: 'done' });
    expect((await server.temporalCli(['workflow', 'list'], '')).status).toBe(1);

    const browser = await launchBrowser();
    try {
      const failures = [];
      for (const address of await listenersOf(await temporalOf(server))) {
        const page = await browser.newPage();
        failures.push(
          await page.goto(`http://${address}/api/v1/namespaces`).then(
            () => 'opened',
            ({ message }) => message,
          ),
        );
      }
      expect(failures.filter((failure) => !failure.includes('net::ERR_'))).toEqual([]);
      expect(failures.filter((failure) => failure.includes('ERR_UNSAFE_PORT'))).toHaveLength(3);
    } finally {
      await browser.close();
    }
  });
});
