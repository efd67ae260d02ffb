import { ensureImages } from '../../../adapters/engine/image-build';
import { Authority } from '../../../adapters/pki/authority';
import { eventually } from '../../support/conditions';
import { hostsFrom, hub, inspect, paste, sh, thingsOn, type Lab } from '../../support/lab';
import { scratch } from '../../support/shell';
import {
  archivesOn,
  configsOn,
  configurationFile,
  deployTill,
  isHealthy,
  isOneSwarm,
  listed,
  rootKeyOn,
  statusOn,
  swarmId,
  tillRuns,
  workerImage,
  write,
} from '../../support/swarm';

const [n1, n2, n3, n4, n5] = hostsFrom(1);
const SECOND_ADDRESS = '10.77.0.222';

/** From the first join to the last. It leaves its hosts as nodes that are in no cluster. */
export function swarmLife(lab: Lab, step, planted: string[]) {
  let [id, image, configuration, backup] = [];

  step('waits for its init node, whatever the order of arrival', async () => {
    image = await workerImage(lab);
    const idle = { image, command: ['run'], environment: { NOTE: 'a b; $(c) "d"' } };
    configuration = {
      recoverAfter: '3s',

      backup: { every: 0 },
      agents: { containers: { idle } },
    };
    await lab.createCluster('shop', 'swarm', 'n1', configurationFile(configuration));

    const ca = await Authority.create('Shop CA');
    const own = await new Authority(ca.certificate, ca.key).issueServer(['docker.n3.lab.test']);
    await lab.cli(['secret', 'set', 'own'], own.key + own.certificate + ca.certificate);
    planted.push(own.key.split('\n')[5]);

    await sh(n2, `ip address add ${SECOND_ADDRESS}/24 dev eth0`);
    const early = [
      [n4, '--role', 'agent'],
      [n3, '--role', 'manager', '--drain', '--certificate-secret', 'own'],
      [n2, '--role', 'manager', '--san', 'api.n2.lab.test', '--advertise', SECOND_ADDRESS],
    ];
    const joins = await Promise.all(
      early.map(async ([host, ...flags]) => {
        const { joinCommand, operation } = await lab.invite(host.name, '--cluster', 'shop', ...flags);
        await sh(host, joinCommand);
        await lab.reaches(operation.id, {
          label: 'Wait, because n1, the init node, has not started the cluster',
        });
        expect(await sh(host, "docker info -f '{{.Swarm.LocalNodeState}}'")).toBe('inactive');
        return operation.id;
      }),
    );
    expect(await lab.json('cluster', 'status', 'shop')).toMatchObject({ state: 'forming', quorum: false });

    const { operation } = await lab.join(n1, 'n1', '--cluster', 'shop');
    for (const each of joins)
      expect(await lab.ended(each)).toMatchObject({ state: 'done', result: { cluster: 'shop' } });
    await isOneSwarm([n1, n2, n3], [n4]);
    id = await swarmId(n1);
    expect(await sh(n1, 'docker node inspect -f {{.ManagerStatus.Addr}} n2')).toBe(`${SECOND_ADDRESS}:2377`);
    await lab.keepHistory('join-starting-a-swarm', operation.id);
    await lab.keepHistory('join-waiting-for-a-swarm', joins[1]);
    await lab.keepHistory('create-cluster', await lab.lastOf('createCluster'));
  });

  step('tells its state, from the server and on each host', async () => {
    const status = await lab.json('cluster', 'status', 'shop');
    expect(status).toMatchObject({
      id,
      state: 'healthy',
      quorum: true,
      generation: 1,
      spareManagers: 1,
      leader: 'n1',
    });
    expect(
      status.members
        .map(({ name, role, address, rootReplica, drained }) => [name, role, address, rootReplica, drained])
        .sort(),
    ).toEqual([
      ['n1', 'manager', n1.address, true, false],
      ['n2', 'manager', SECOND_ADDRESS, true, false],
      ['n3', 'manager', n3.address, true, true],
      ['n4', 'agent', n4.address, false, false],
    ]);
    const health = { name: 'shop', membership: 'member', leader: 'n1', quorum: true, generation: 1 };
    expect(await statusOn(n2)).toMatchObject({
      identity: { name: 'n2', expiresAt: expect.stringMatching(/^\d{4}-/) },
      containers: expect.arrayContaining([
        expect.objectContaining({ name: 'beachhead-controller', state: 'running' }),
      ]),
      cluster: { ...health, role: 'manager', spareManagers: 1 },
    });
    await eventually(async () =>
      expect((await lab.json('node', 'status', 'n4')).host.cluster).toMatchObject({
        ...health,
        role: 'agent',
      }),
    );
  });

  step("runs each role's containers, and gives the root's key to managers alone", async () => {
    expect((await inspect(n4, 'beachhead-role-idle')).Config.Env).toContain('NOTE=a b; $(c) "d"');
    expect(await thingsOn(n1, 'role-idle')).toEqual([]);
    expect(await thingsOn(n4, 'controller')).toEqual([]);
    expect(await rootKeyOn(n4)).toBe('');
    planted.push(JSON.parse(await rootKeyOn(n2)).root.key.split('\n')[5]);

    await lab.json(
      'cluster',
      'set',
      'shop',
      '--config',
      configurationFile((configuration = { ...configuration, agents: {} })),
    );
    expect(await thingsOn(n4, 'role-idle')).toEqual([]);
    await lab.keepHistory('update-cluster', await lab.lastOf('updateCluster'));
  });

  step('lets the docker CLI in with credentials, and nobody without', async () => {
    const folder = scratch();
    const docker = (words) =>
      paste(hub, `eval "$(beachhead cluster credentials shop -o ${folder})"; docker ${words}`);
    expect((await docker('node ls -q')).stdout.trim().split('\n')).toHaveLength(4);
    expect((await docker('-H tcp://api.n2.lab.test:2376 info -f {{.Name}}')).stdout).toBe('n2\n');
    expect((await docker('-H tcp://docker.n3.lab.test:2376 info -f {{.Name}}')).stdout).toBe('n3\n');
    expect((await docker('exec -i beachhead-node wc -c </etc/debian_version')).stdout).toMatch(/^[1-9]/);

    const curl = (options) =>
      paste(hub, `curl -sf --cacert ${folder}/ca.pem ${options} https://${n1.address}:2376/_ping`);
    const withBundle = `--cert ${folder}/cert.pem --key ${folder}/key.pem`;
    expect((await curl(withBundle)).stdout).toBe('OK');
    expect((await curl('')).stdout).toBe('');
    await lab.json('cluster', 'credentials', 'shop', '-o', folder, '--ttl', '1s');
    await eventually(async () => expect((await curl(withBundle)).stdout).toBe(''));

    await lab.json('cluster', 'credentials', 'shop', '-o', folder);
    await lab.json('cluster', 'set', 'shop', '--new-root');
    expect((await curl(`-k ${withBundle}`)).stdout).toBe('');
    expect((await docker('info -f {{.Swarm.Cluster.ID}}')).stdout.trim()).toBe(id);
  });

  step('stays the one swarm when its init node is wiped and joined again', async () => {
    await deployTill(lab, n2, n4);
    await sh(n2, 'docker node update --label-add rack=a n1');
    await n1.wipe();
    await lab.join(n1, 'n1', '--replace');
    await isOneSwarm([n1, n2, n3], [n4]);
    expect(await swarmId(n1)).toBe(id);
    expect(await sh(n1, 'docker node inspect -f {{.Spec.Labels.rack}} n1')).toBe('a');
    await tillRuns(n4);
  });

  step(
    "never destroys somebody else's swarm unasked, and rejects a manager that cannot run containers",
    async () => {
      await lab.join(n5);
      await sh(n5, 'docker swarm init');
      const foreign = await swarmId(n5);
      const enter = (...flags) => lab.cli(['cluster', 'join', 'shop', 'n5', '--role', 'manager', ...flags]);
      expect(await enter()).toMatchObject({
        status: 1,
        stderr: expect.stringMatching(/did not make.*--leave-other-cluster/),
      });

      await sh(n5, 'mount --bind /bin/false $(command -v runc)');
      expect(await enter('--leave-other-cluster')).toMatchObject({
        status: 1,
        stderr: expect.stringMatching(/cannot run containers.*runc/),
      });
      await sh(n5, 'umount -l $(command -v runc)');
      expect(await swarmId(n5)).toBe(foreign);

      await lab.json('cluster', 'join', 'shop', 'n5', '--role', 'agent', '--leave-other-cluster');
      await isOneSwarm([n1, n2, n3], [n4, n5]);
      expect(await archivesOn(n5)).toContain(foreign);
    },
  );

  step('promotes, demotes and removes', async () => {
    expect((await lab.json('cluster', 'promote', 'shop', 'n5')).warnings).toEqual([
      expect.stringMatching(/odd number/),
    ]);
    await isOneSwarm([n1, n2, n3, n5], [n4]);
    expect(await rootKeyOn(n5)).toContain('PRIVATE KEY');
    await lab.keepHistory('set-member', await lab.lastOf('setMember'));

    await lab.json('cluster', 'demote', 'shop', 'n5');
    await isOneSwarm([n1, n2, n3], [n4, n5]);
    expect([await rootKeyOn(n5), ...(await thingsOn(n5, 'controller'))]).toEqual(['']);

    await lab.json('node', 'remove', 'n5');
    await isOneSwarm([n1, n2, n3], [n4]);
    await eventually(async () =>
      expect(await sh(n5, "docker info -f '{{.Swarm.LocalNodeState}}'")).toBe('inactive'),
    );
  });

  step('is backed up on a schedule, sealed, and only so many times', async () => {
    backup = await lab.json('cluster', 'backup', 'shop');
    await lab.keepHistory('back-up-cluster', await lab.lastOf('backUpCluster'));
    const setBackups = (terms) =>
      lab.json('cluster', 'set', 'shop', '--config', configurationFile({ ...configuration, backup: terms }));
    await setBackups({ every: '2s', keep: 2 });
    const seen = new Set();
    await eventually(async () => {
      for (const each of await lab.json('cluster', 'backups', 'shop'))
        if (each.occasion === 'schedule') seen.add(each.id);
      expect(seen.size).toBeGreaterThan(2);
    });
    await setBackups({ every: 0, keep: 2 });
    await eventually(async () => {
      const kept = (await lab.json('cluster', 'backups', 'shop')).map(({ occasion }) => occasion).sort();
      expect(kept).toEqual(['request', 'schedule', 'schedule']);
    });
    await write(n1, 'since-the-backup');
  });

  step(
    "is restored from a backup when every manager is wiped, on the host that has the backup's address",
    async () => {
      const managers = [n1, n2, n3];
      await Promise.all(managers.map((host) => host.wipe()));
      const rejoin = async (host) => {
        const { joinCommand, operation } = await lab.invite(host.name, '--replace');
        await sh(host, joinCommand);
        await lab.reaches(operation.id, { label: expect.stringMatching(/^Wait, because no manager/) });
      };
      await Promise.all(managers.map(rejoin));
      expect(await lab.json('cluster', 'recover', 'shop', '--from-backup', backup.id, '--yes')).toMatchObject(
        { generation: 2, warnings: [], plan: { survivor: backup.node } },
      );
      await isOneSwarm(managers, [n4]);
      expect(await swarmId(n2)).toBe(id);
      expect(await configsOn(n2)).toEqual(['greeting']);
      await tillRuns(n4);
      await lab.keepHistory('force-recovery-from-a-backup', await lab.lastOf('forceRecovery'));
    },
  );

  step('is left running, without our parts, when its cluster is removed', async () => {
    expect(await lab.json('cluster', 'remove', 'shop')).toMatchObject({ warnings: [] });
    expect(await sh(n1, "docker service ls --format '{{.Name}}'")).toBe('till');
    expect([await rootKeyOn(n1), ...(await thingsOn(n1, 'controller'))]).toEqual(['']);
    await isOneSwarm([n1, n2, n3], [n4]);
    await lab.keepHistory('remove-cluster', await lab.lastOf('removeCluster'));
  });

  step('is adopted, and its other hosts are recognised as the nodes that they are', async () => {
    await sh(n1, 'docker node update --availability active n3');
    const adopted = await lab.json('cluster', 'adopt', 'depot', '--node', 'n1');
    expect(adopted).toMatchObject({ id, warnings: [expect.stringContaining(`Preload ${image}`)] });
    await eventually(async () => {
      const { members } = await listed(lab, 'depot');
      expect(members.map(({ name, role, state }) => `${name} ${role} ${state}`).sort()).toEqual([
        'n1 manager member',
        'n2 manager member',
        'n3 manager member',
        'n4 agent member',
      ]);
    });
    await lab.keepHistory('adopt-cluster', await lab.lastOf('adoptCluster'));
  });

  step(
    'makes a node of a host that runs plain "docker swarm join", and sends its secret again if it is spoiled',
    async () => {
      await n5.wipe();
      const gatewayRule = (verb) => sh(n5, `iptables ${verb} OUTPUT -p tcp --dport 7443 -j REJECT`);
      await gatewayRule('-A');
      await sh(n5, `docker load -i ${(await ensureImages()).node.archive}`);
      await sh(n5, (await sh(n1, 'docker swarm join-token worker')).split('\n').at(-1));

      const { operation } = await eventually(() => lab.json('node', 'status', 'n5'));
      await eventually(async () => {
        await sh(n5, 'docker exec beachhead-node sh -c "echo spoiled >/var/lib/beachhead/join-token"');
        expect((await lab.operation(operation.id)).steps).toContainEqual(
          expect.objectContaining({ note: expect.stringMatching(/^it was refused/) }),
        );
      });
      await gatewayRule('-D');
      expect(await lab.json('node', 'wait', 'n5')).toMatchObject({ state: 'ready' });
      await isHealthy(lab, 'depot');
      await isOneSwarm([n1, n2, n3], [n4, n5]);
      await eventually(async () => expect(await sh(n1, "docker secret ls --format '{{.Name}}'")).toBe('pin'));
      await lab.keepHistory('join-through-a-swarm', operation.id);
      await lab.keepHistory('welcome-member', await lab.lastOf('welcomeMember'));
    },
  );

  step('has workers that outlive it', async () => {
    await lab.json('cluster', 'remove', 'depot', '--destroy');
    for (const host of [n1, n5])
      expect(await sh(host, "docker info -f '{{.Swarm.LocalNodeState}}'")).toBe('inactive');
    expect(await lab.json('node', 'status', 'n5')).toMatchObject({ state: 'ready' });
  });
}
