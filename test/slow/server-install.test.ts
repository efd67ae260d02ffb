import { copyFileSync } from 'node:fs';
import { describeWithLab, eventually } from '../support/conditions';
import { Lab, n1, paste, sh } from '../support/lab';

// The lab's own server has no part in this. "ops" is the account that would have typed sudo.
describeWithLab('`server install`, on a host with systemd', () => {
  Lab.with(1, {}, { kinds: { n1: 'docker' } });
  const install = (flags: string) => paste(n1, `SUDO_USER=ops beachhead server install ${flags}`);
  const asOps = (command: string) => sh(n1, `runuser --login ops -c '${command}'`);
  const mainPid = () => sh(n1, 'systemctl show --value --property MainPID beachhead');

  beforeAll(async () => {
    copyFileSync(process.env.TEST_TEMPORAL, n1.pathOf('/usr/local/bin/temporal'));
    await sh(n1, 'useradd --create-home ops');
  });

  test('says why a server did not start, and leaves no unit that would try for ever', async () => {
    expect(await install('--listen 192.0.2.1:7480')).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('192.0.2.1'),
    });
    expect(await sh(n1, 'systemctl is-enabled beachhead || true')).not.toBe('enabled');
  });

  test("returns once the server answers its account's CLI", async () => {
    expect(await install(`--advertise ${n1.fqdn}:7443`)).toMatchObject({
      status: 0,
      stdout: expect.stringContaining('runs as ops, with its data in /home/ops/.local/share/beachhead'),
    });
    await asOps('beachhead token create kept');
    expect(await sh(n1, `ps -o user= -p ${await mainPid()}`)).toBe('ops');
  });

  test('brings it back after a crash and after a power cut, with its fleet', async () => {
    const crashed = await mainPid();
    await sh(n1, `kill -KILL ${crashed}`);
    await eventually(() => asOps('beachhead operation list'));
    expect(await mainPid()).not.toBe(crashed);

    await n1.reboot();
    expect(await eventually(() => asOps('beachhead token list'))).toContain('kept');
  });

  test('takes new flags when it is run again, and stops cleanly', async () => {
    expect(await install(`--advertise ${n1.fqdn}:7445 --gateway 0.0.0.0:7445`)).toMatchObject({ status: 0 });
    expect(await sh(n1, 'ss -ltn')).toMatch(/:7445 /);
    await sh(n1, 'systemctl stop beachhead');
    expect(await sh(n1, 'systemctl show --value --property Result beachhead; pgrep -u ops || true')).toBe(
      'success',
    );
  });
});
