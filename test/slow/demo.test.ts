import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { cacheDirectory } from '../../adapters/system/files';
import { CLI, ROOT } from '../../adapters/system/installation';
import { findOnPath, runProgram } from '../../adapters/system/programs';
import { down } from '../../scripts/src/lab';
import { SAMPLE_GREETING } from '../../scripts/src/sample-parent';
import { describeWithLab } from '../support/conditions';
import { n1, n2, paste, sh, thingsOn } from '../support/lab';
import { outcomeOf, removeScratch, scratch, succeeded } from '../support/shell';

const lab = (words: string[], input = '') => outcomeOf([join(ROOT, 'scripts/lab'), ...words], { input });
const machineNetwork = () =>
  runProgram(['sh', '-c', 'ip -br link; ip route; iptables-save | grep -v "^[#:]" || true']);

describeWithLab('the demo and the lab', () => {
  let networkBefore: string;
  beforeAll(async () => {
    networkBefore = await machineNetwork();
  });
  afterAll(async () => {
    await down();
    removeScratch();
  });

  test('as root, the demo plays the main job in the lab, and `--keep` leaves it up', async () => {
    const output = succeeded(await outcomeOf(['npm', '--prefix', ROOT, 'run', 'demo', '--', '--keep']));
    expect(output.split(SAMPLE_GREETING)).toHaveLength(3);
    expect(output).toContain('the parent sent the package once');
    expect((await fetch(`${/API: +(\S+)/.exec(output)![1]}/healthz`)).status).toBe(200);
    const workflows = `${/Temporal UI: +(\S+)/.exec(output)![1]}/api/v1/namespaces/default/workflows`;
    const token = readFileSync(/the token in (\S+)/.exec(output)![1], 'utf8').trim();
    expect((await fetch(workflows)).status).toBe(401);
    const listed = await fetch(workflows, { headers: { authorization: `Bearer ${token}` } });
    expect(await listed.text()).toContain('onboardProxy');
    expect(
      JSON.parse(succeeded(await lab(['exec', 'hub', 'beachhead', 'proxy', 'list', '--json']))),
    ).toMatchObject([{ state: 'ready' }]);
  });

  test("the lab's hosts take input, give their status, and keep their changes from the machine", async () => {
    expect(await lab(['exec', 'n2', 'sh', '-c', 'hostname; cat; exit 7'], 'typed')).toMatchObject({
      status: 7,
      stdout: 'n2\ntyped',
    });
    expect(await lab(['exec', 'n9', 'true'])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('no running host named n9'),
    });
    expect(await sh(n2, 'command -v beachhead-hello')).toBe('/usr/bin/beachhead-hello');
    expect(existsSync('/usr/bin/beachhead-hello')).toBe(false);
    expect(await machineNetwork()).toBe(networkBefore);
  });

  test('`cut`, `heal`, `reboot` and `wipe` do what they say', async () => {
    const reachesHub = async () =>
      (await paste(n1, 'curl -s -m 3 http://hub.lab.test/debian/Release')).status === 0;
    succeeded(await lab(['cut', 'n1']));
    expect(await reachesHub()).toBe(false);
    succeeded(await lab(['heal', 'n1']));
    await sh(n1, 'curl -s --retry 20 --retry-all-errors --retry-delay 1 http://hub.lab.test/debian/Release');

    const things = await thingsOn(n1);
    await sh(n1, 'touch /run/before');
    succeeded(await lab(['reboot', 'n1']));
    expect([(await paste(n1, 'test -e /run/before')).status, await thingsOn(n1)]).toEqual([1, things]);
    succeeded(await lab(['wipe', 'n1']));
    expect(await thingsOn(n1)).toEqual([]);
  });

  // A lab host plays the user's machine. It reaches no registry, so the user's cache starts with the images.
  describe('for a user who is not root', () => {
    async function demoAs(group: string) {
      const home = '/run/user-home';
      const script = `
        set -e
        mkdir -p ${home}/beachhead ${home}/.cache/beachhead/images ${home}/bin
        mountpoint -q ${home}/beachhead || mount --bind -o ro ${ROOT} ${home}/beachhead
        cp -r ${cacheDirectory()}/images ${home}/.cache/beachhead
        cp -L ${process.env.TEST_TEMPORAL} ${process.execPath} ${home}/bin
        chown -R nobody ${home}/.cache
        cd ${home}/beachhead
        exec setpriv --reuid nobody --regid ${group} --clear-groups env HOME=${home} PATH=${home}/bin:/usr/bin:/bin node dist/scripts/src/demo/main.js`;
      return succeeded(await paste(n1, script));
    }

    test('it uses their own engine on unprivileged ports, and clears it afterwards', async () => {
      const output = await demoAs(await sh(n1, 'stat -c %G /var/run/docker.sock'));
      expect(output).toContain('Using your own Docker engine');
      expect(output).toContain('https://proxy.demo.test:8443 is serving on n1');
      expect(output.split(SAMPLE_GREETING)).toHaveLength(3);
      expect(await thingsOn(n1, '')).toEqual([]);
    });

    test('with no engine it onboards to a tarball, and says what it left out', async () => {
      const output = await demoAs('nogroup');
      expect(output).toContain('httpd.yaml');
      expect(output).toContain('Left out, for want of an engine');
    });
  });

  test('`down` leaves nothing behind', async () => {
    const holder = readFileSync(join(n1.folder, 'holder.pid'), 'utf8').trim();
    succeeded(await lab(['down']));
    expect(await runProgram(['ip', 'netns', 'list'])).not.toContain('beachhead');
    expect([existsSync(`/proc/${holder}/ns/net`), existsSync(n1.folder)]).toEqual([false, false]);
    expect(await machineNetwork()).toBe(networkBefore);
  });

  test('with no `temporal` program and no network, the server says how to install it', async () => {
    const home = scratch();
    // This PATH lacks `unshare` too, which would be the first complaint.
    const env = { HOME: home, PATH: join(home, 'nothing'), BEACHHEAD_TEMPORAL_TRUST_LOCAL_USERS: 'true' };
    const offline = [
      findOnPath('unshare')!,
      '--net',
      process.execPath,
      CLI,
      'server',
      '--listen',
      '0.0.0.0:0',
    ];
    const { status, stderr } = await outcomeOf(offline, { env });
    expect(status).toBe(1);
    expect(stderr).toMatch(/None of micromamba, mamba, conda is on PATH[^]*download[^]*Install it/i);
  });
});
