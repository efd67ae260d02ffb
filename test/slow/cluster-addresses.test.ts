import { lease } from '../support/addresses';
import { describeWithLab, eventually, thread } from '../support/conditions';
import { hostsFrom, Lab, sh } from '../support/lab';
import {
  configsOn,
  formSwarm,
  isHealthy,
  isLeaderlessLongEnough,
  isOneSwarm,
  listed,
  swarmId,
  tillRuns,
  write,
} from '../support/swarm';

const [n1, n2, n3, n4, n5, n6, n7] = hostsFrom(1);

describeWithLab('Swarm, when hosts are cut off or get new addresses', () => {
  const lab = Lab.with(7);
  const listedMember = async (cluster, host) =>
    (await listed(lab, cluster)).members.find(({ name }) => name === host.name);
  const isMemberAt = (cluster, host, address) =>
    eventually(async () => {
      expect(await listedMember(cluster, host)).toMatchObject({ state: 'member', address });
      expect(await sh(host, "docker info -f '{{.Swarm.NodeAddr}}'")).toBe(address);
    });

  const shop = thread('a swarm of three managers');

  shop('is listed without quorum while the reports of two that are cut off are still recent', async () => {
    await Promise.all([n1, n2, n3].map((host) => lab.join(host)));
    await formSwarm(lab, 'shop', [n1, n2, n3], n1);
    await isHealthy(lab, 'shop');
    await Promise.all([n2.cut(), n3.cut()]);
    const cutAt = Date.now();
    await eventually(async () => expect((await listed(lab, 'shop')).state).toBe('no-quorum'));
    const after = Date.now() - cutAt;
    await Promise.all([n2.heal(), n3.heal()]);
    // A report expires no sooner than two minutes after the cut, so only newer evidence can have done this.
    expect(after).toBeLessThan(120_000);
    await isHealthy(lab, 'shop');
  });

  shop('takes a manager back at its new address, with its labels and a controller there', async () => {
    await eventually(() => sh(n1, 'docker node update --label-add rack=c n3'));
    const address = await lease(n3, '10.77.0.113');
    await isMemberAt('shop', n3, address);
    await isOneSwarm([n1, n2, n3]);
    expect(await sh(n1, "docker node inspect -f '{{.Spec.Labels.rack}} {{.ManagerStatus.Addr}}' n3")).toBe(
      `c ${address}:2377`,
    );
    expect(
      await sh(n1, `openssl s_client -connect ${address}:2376 </dev/null | openssl x509 -noout -text`),
    ).toContain(`IP Address:${address}`);
    await lab.keepHistory('settle-member-at-a-new-address', 'settle/n3');
  });

  const kiosk = thread('a swarm of one manager');

  kiosk('takes an agent back at its new address', async () => {
    await Promise.all([n4, n5].map((host) => lab.join(host)));
    await formSwarm(lab, 'kiosk', [n4], n5);
    await isMemberAt('kiosk', n5, await lease(n5, '10.77.0.115'));
    await tillRuns(n5);
  });

  kiosk('names both addresses of its manager and the command, which moves the swarm', async () => {
    const id = await swarmId(n4);
    // The address is then in a snapshot of the log too.
    await sh(n4, 'docker swarm update --snapshot-interval 5');
    await write(n4, 'before');
    const to = await lease(n4, '10.77.0.114');
    await n4.reboot();

    const moved = {
      from: n4.address,
      to,
      rejoins: false,
      advice: expect.stringContaining('"beachhead cluster recover kiosk"'),
    };
    await eventually(async () => expect(await listedMember('kiosk', n4)).toMatchObject({ moved }));
    await eventually(async () =>
      expect((await lab.json('cluster', 'status', 'kiosk')).members[0]).toMatchObject({ moved }),
    );
    expect((await lab.cli(['cluster', 'status', 'kiosk'])).stdout).toContain(`${n4.address} to ${to}`);
    await eventually(() => lab.json('cluster', 'recover', 'kiosk', '--dry-run'));

    expect(await lab.json('cluster', 'recover', 'kiosk', '--yes')).toMatchObject({ warnings: [] });
    await isMemberAt('kiosk', n4, to);
    await lab.json('cluster', 'promote', 'kiosk', 'n5');
    await isOneSwarm([n4, n5]);
    expect([await swarmId(n5), ...(await configsOn(n5))]).toEqual([id, 'before', 'greeting']);
    await tillRuns(n5);
  });

  const depot = thread('a swarm of two managers');

  depot('is recovered on a survivor that has a new address, and the lost manager joins it', async () => {
    await Promise.all([n6, n7].map((host) => lab.join(host)));
    await formSwarm(lab, 'depot', [n6, n7], n6);
    await n7.powerOff();
    const to = await lease(n6, '10.77.0.116');
    await isLeaderlessLongEnough(n6);
    await eventually(() => lab.json('cluster', 'recover', 'depot', '--lost', 'n7', '--dry-run'));

    const { operation } = await lab.json('cluster', 'recover', 'depot', '--lost', 'n7', '--yes', '--no-wait');
    expect(await lab.ended(operation.id)).toMatchObject({ result: { state: 'recovered' } });
    expect(await sh(n6, 'docker node inspect -f {{.ManagerStatus.Addr}} self')).toBe(`${to}:2377`);
    await n7.boot();
    await isHealthy(lab, 'depot');
    await isOneSwarm([n6, n7]);
    await tillRuns(n6);
    await lab.keepHistory('force-recovery-at-a-new-address', operation.id);
  });

  depot(
    "is restored on a host without the backup's address, and the backup's own host joins it",
    async () => {
      const backup = await lab.json('cluster', 'backup', 'depot');
      const [lost, heir] = backup.node === 'n6' ? [n6, n7] : [n7, n6];
      await Promise.all([lost.powerOff(), heir.wipe()]);
      const { joinCommand, operation } = await lab.invite(heir.name, '--replace');
      await sh(heir, joinCommand);
      await lab.reaches(operation.id, { label: expect.stringMatching(/^Wait, because no manager/) });

      expect(
        await lab.json(
          'cluster',
          'recover',
          'depot',
          '--from-backup',
          backup.id,
          '--lost',
          lost.name,
          '--yes',
        ),
      ).toMatchObject({ plan: { survivor: heir.name, move: { from: backup.address } } });
      await lost.boot();
      await isHealthy(lab, 'depot');
      await isOneSwarm([n6, n7]);
      await tillRuns(n6);
    },
  );
});
