import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Authority } from '../../adapters/pki/authority';
import { ensureImages } from '../../scripts/src/images';
import { describeWithLab, eventually } from '../support/conditions';
import { hub, inspect, Lab, n1, n2, n3, n4, n5, paste, sh, thingsOn } from '../support/lab';
import { scratch } from '../support/shell';
import {
  archivesOn,
  configsOn,
  configurationFile,
  isHealthy,
  isOneSwarm,
  listed,
  losesLeader,
  nodesSeenBy,
  statusOn,
  swarmId,
  workerImage,
  write,
} from '../support/swarm';

describeWithLab('a swarm', () => {
  const lab = Lab.with(5);
  const planted = [];
  let [id, image, configuration] = [];

  const rootKeyOn = (host) =>
    sh(host, 'docker exec beachhead-node sh -c "cat /var/lib/beachhead/cluster/controller.json || true"');
  const recover = async (...flags) =>
    (await lab.json('cluster', 'recover', 'shop', '--no-wait', ...flags)).operation.id;
  const awaitsApproval = (operation) =>
    lab.reaches(operation, { label: 'Wait for approval', state: 'running' });
  const labelsOf = async (operation) =>
    (await lab.operation(operation)).steps.map(({ label }) => label).join('\n');
  const isLeaderlessLongEnough = (host) =>
    eventually(async () => expect((await statusOn(host)).cluster.leaderlessFor).toBeGreaterThan(3000));

  /** The service reads its config and its secret, and runs on the agent. */
  const workloadRuns = () =>
    eventually(async () => {
      expect(await sh(n4, 'docker exec $(docker ps -q -f name=till) cat /greeting /run/secrets/pin')).toBe(
        'greeting\n1234',
      );
    });

  describe('as it forms', () => {
    test('waits for its init node, whatever the order of arrival', async () => {
      image = await workerImage(lab);
      const idle = { image, command: ['run'], environment: { NOTE: 'a b; $(c) "d"' } };
      configuration = {
        recoverAfter: '3s',
        controller: { certificateLifetime: '20s' },
        backup: { every: 0 },
        agents: { containers: { idle } },
      };
      await lab.json(
        'cluster',
        'create',
        'shop',
        '--driver',
        'swarm',
        '--init-node',
        'n1',
        '--config',
        configurationFile(configuration),
      );

      const ca = await Authority.create('Shop CA');
      const own = await new Authority(ca.certificate, ca.key).issueServer(['docker.n3.lab.test']);
      await lab.cli(['secret', 'set', 'own'], own.key + own.certificate + ca.certificate);
      planted.push(own.key.split('\n')[5]);

      const early = [
        [n4, '--role', 'agent'],
        [n3, '--role', 'manager', '--drain', '--certificate-secret', 'own'],
        [n2, '--role', 'manager', '--san', 'api.n2.lab.test', '--advertise', n2.address],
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
      await lab.keepHistory('join-starting-a-swarm', operation.id);
      await lab.keepHistory('join-waiting-for-a-swarm', joins[1]);
      await lab.keepHistory('create-cluster', await lab.lastOf('createCluster'));
    });

    test('tells its state, from the server and on each host', async () => {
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
        ['n2', 'manager', n2.address, true, false],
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

    test("runs each role's containers, and gives the root's key to managers alone", async () => {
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

    test('lets the docker CLI in with credentials, and nobody without', async () => {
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

    test('stays the one swarm when its init node is wiped and joined again', async () => {
      await sh(
        n2,
        `
        echo greeting | docker config create greeting -
        echo 1234 | docker secret create pin -
        docker node update --label-add rack=a n1
        docker service create -d --init --name till --constraint node.hostname==n4 --config greeting --secret pin --no-resolve-image --entrypoint sleep ${image} infinity`,
      );
      await n1.wipe();
      await lab.join(n1, 'n1', '--replace');
      await isOneSwarm([n1, n2, n3], [n4]);
      expect(await swarmId(n1)).toBe(id);
      expect(await sh(n1, 'docker node inspect -f {{.Spec.Labels.rack}} n1')).toBe('a');
      await workloadRuns();
    });

    test("never destroys somebody else's swarm unasked, and rejects a manager that cannot run containers", async () => {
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
    });

    test('promotes, demotes and removes', async () => {
      expect((await lab.json('cluster', 'promote', 'shop', 'n5')).warnings).toEqual([
        expect.stringMatching(/odd number/),
      ]);
      await isOneSwarm([n1, n2, n3, n5], [n4]);
      expect(await rootKeyOn(n5)).toContain('PRIVATE KEY');
      await lab.keepHistory('set-member', await lab.lastOf('setMember'));

      await lab.json('cluster', 'demote', 'shop', 'n5');
      await isOneSwarm([n1, n2, n3], [n4, n5]);
      expect([await rootKeyOn(n5), ...(await thingsOn(n5, 'controller'))]).toEqual(['']);

      expect(await lab.json('node', 'remove', 'n5')).toMatchObject({ warnings: [] });
      await isOneSwarm([n1, n2, n3], [n4]);
      expect(await sh(n5, "docker info -f '{{.Swarm.LocalNodeState}}'")).toBe('inactive');
      await lab.keepHistory('remove-node-from-a-swarm', await lab.lastOf('removeNode'));
    });
  });

  describe('that loses two of three managers', () => {
    test('is not recovered while it has quorum, and refuses a step that would lose it', async () => {
      expect(await lab.cli(['cluster', 'recover', 'shop', '--yes'])).toMatchObject({
        status: 1,
        stderr: expect.stringMatching(/has quorum/),
      });
      await n3.cut();
      await eventually(async () =>
        expect(await nodesSeenBy(n1)).toContainEqual(expect.stringMatching(/^n3 .*Unreachable/)),
      );
      for (const words of [
        ['cluster', 'demote', 'shop', 'n2'],
        ['node', 'remove', 'n2'],
      ])
        expect(await lab.cli(words)).toMatchObject({
          status: 1,
          stderr: expect.stringMatching(/Without n2, 1 of 2 managers/),
        });
    });

    test('has a controller that renews its certificate while it is cut off', async () => {
      const served = async () =>
        new X509Certificate((await paste(n3, 'openssl s_client -connect 127.0.0.1:2376 </dev/null')).stdout);
      const before = await served();
      await eventually(async () =>
        expect(Date.parse((await served()).validTo)).toBeGreaterThan(Date.parse(before.validTo)),
      );
      expect(
        (await served()).verify(
          new X509Certificate(JSON.parse(await rootKeyOn(n3)).root.certificate).publicKey,
        ),
      ).toBe(true);
    });

    test('shows a plan, needs the lost named, and recovers on a signal', async () => {
      const token = await sh(n1, 'docker swarm join-token -q worker');
      planted.push(token);
      await n2.cut();
      await losesLeader(n1);
      await expect(write(n1, 'too-late')).rejects.toThrow(/leader/);
      await isLeaderlessLongEnough(n1);

      const [status, { plan }, unnamed, operation] = await Promise.all([
        lab.json('cluster', 'status', 'shop'),
        lab.json('cluster', 'recover', 'shop', '--dry-run'),
        lab.cli(['cluster', 'recover', 'shop', '--lost', 'n2', '--yes']),
        recover('--lost', 'n2,n3'),
      ]);
      expect(status).toMatchObject({ state: 'no-quorum', quorum: false, generation: 1 });
      expect(plan).toMatchObject({
        survivor: 'n1',
        evidence: [expect.stringMatching(/^n1 has committed entry [1-9]/)],
      });
      expect(plan.lost.sort()).toEqual(['n2', 'n3']);
      expect(unnamed).toMatchObject({ status: 1, stderr: expect.stringMatching(/No answer comes from n3/) });
      await awaitsApproval(operation);
      await expect(write(n1, 'too-soon')).rejects.toThrow(/leader/);

      await lab.withTemporal((client) => client.workflow.getHandle(operation).signal('approve'));
      expect(await lab.ended(operation)).toMatchObject({ result: { state: 'recovered', generation: 2 } });
      await write(n1, 'after');
      expect([await swarmId(n1), ...(await configsOn(n1))]).toEqual([id, 'after', 'greeting']);
      expect(await sh(n1, 'docker swarm join-token -q worker')).not.toBe(token);
      expect(await nodesSeenBy(n1)).toEqual([
        expect.stringMatching(/^n1 Ready/),
        expect.stringMatching(/^n2 /),
        expect.stringMatching(/^n3 /),
        'n4 Ready',
      ]);
      await workloadRuns();
      await lab.keepHistory('force-recovery', operation);
    });

    test('keeps a lost manager on its list, and is one cluster again when both return', async () => {
      expect(await lab.cli(['cluster', 'leave', 'shop', 'n2'])).toMatchObject({
        status: 1,
        stderr: expect.stringMatching(/--destroyed/),
      });
      expect(await archivesOn(n2)).toContain(`${id}-g1-no-contact`);

      await Promise.all([n2.heal(), n3.heal()]);
      await isHealthy(lab, 'shop');
      await isOneSwarm([n1, n2, n3], [n4]);
      expect(await sh(n1, 'docker node inspect -f {{.Spec.Availability}} n3')).toBe('drain');
      expect((await statusOn(n3)).cluster).toMatchObject({ generation: 2, quorum: true });
      await lab.keepHistory('settle-member', await lab.lastOf('settleMember'));
    });

    test('ends the same when the two had a quorum of their own, and their writes are lost', async () => {
      await n2.cut(n3);
      await eventually(() => write(n2, `doomed-${Date.now()}`));
      await losesLeader(n1);
      await isLeaderlessLongEnough(n1);
      const { plan } = await lab.json('cluster', 'recover', 'shop', '--lost', 'n2,n3', '--yes');
      expect(plan.risks.join()).toMatch(/quorum of their own.*lost/);
      await write(n3, 'doomed-too');

      await Promise.all([n2.heal(), n3.heal()]);
      await isHealthy(lab, 'shop');
      await isOneSwarm([n1, n2, n3], [n4]);
      expect(await configsOn(n3)).toEqual(['after', 'greeting']);
      await workloadRuns();
    });
  });

  describe('of five managers, with two survivors', () => {
    let operation;

    test('picks the one whose log is ahead, though the other has rebooted', async () => {
      await lab.join(n5, 'n5', '--cluster', 'shop', '--role', 'manager');
      await lab.json('cluster', 'promote', 'shop', 'n4');
      await n1.cut();
      await eventually(() => write(n2, `missed-${Date.now()}`));
      await eventually(async () => expect((await configsOn(n2)).join()).toMatch(/missed/));
      await Promise.all([n3.cut(), n4.cut(), n5.cut()]);
      await Promise.all([losesLeader(n2), n1.reboot()]);
      await n1.heal();
      await Promise.all([isLeaderlessLongEnough(n1), isLeaderlessLongEnough(n2)]);
      await eventually(async () => expect((await lab.json('node', 'status', 'n1')).state).toBe('ready'));

      operation = await recover('--lost', 'n3,n4,n5');
      await awaitsApproval(operation);
      expect(await labelsOf(operation)).toMatch(
        /Survivor: n2.*\nn2 has committed.*\nn1 has committed.*\nTo leave and join again: n1/,
      );
    });

    test('ends right though the server is killed at each step', async () => {
      await lab.json('operation', 'approve', operation);
      for (const step of [
        'Archive the state',
        'Raise the generation',
        'Take n1 out',
        'Force a new',
        'Prove a write',
        'Rotate the join',
        'Record the recovery',
        'Join n1',
        'See that n1 follows',
      ]) {
        await lab.killServerAt(operation, step);
      }
      expect(await eventually(() => lab.ended(operation))).toMatchObject({
        result: { state: 'recovered', generation: 4 },
      });
      expect((await configsOn(n1)).join()).toMatch(/missed/);
      await lab.keepHistory('force-recovery-interrupted', operation);

      await n5.powerOff();
      await Promise.all([n3.heal(), n4.heal(), n5.heal()]);
      await lab.json('node', 'remove', 'n5', '--destroyed');
      await isHealthy(lab, 'shop');
      await lab.json('cluster', 'demote', 'shop', 'n4');
      await isOneSwarm([n1, n2, n3], [n4]);
      await workloadRuns();
    });
  });

  describe('that loses every manager', () => {
    let backup;

    test('is backed up on a schedule, sealed, and only so many times', async () => {
      backup = await lab.json('cluster', 'backup', 'shop');
      await lab.keepHistory('back-up-cluster', await lab.lastOf('backUpCluster'));
      const setBackups = (terms) =>
        lab.json(
          'cluster',
          'set',
          'shop',
          '--config',
          configurationFile({ ...configuration, backup: terms }),
        );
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
        expect(kept).toEqual(['recovery', 'recovery', 'request', 'schedule', 'schedule']);
      });
      await write(n1, 'since-the-backup');
    });

    test("is restored from a backup, on the host that has the backup's address", async () => {
      const managers = [n1, n2, n3];
      await Promise.all(managers.map((host) => host.wipe()));
      const rejoin = async (host) => {
        const { joinCommand, operation } = await lab.invite(host.name, '--replace');
        await sh(host, joinCommand);
        await lab.reaches(operation.id, { label: expect.stringMatching(/^Wait, because no manager/) });
      };
      await Promise.all(managers.filter(({ name }) => name !== backup.node).map(rejoin));
      const elsewhere = await lab.cli([
        'cluster',
        'recover',
        'shop',
        '--from-backup',
        backup.id,
        '--lost',
        backup.node,
        '--yes',
      ]);
      expect(elsewhere).toMatchObject({
        status: 1,
        stderr: expect.stringContaining(`was taken at ${backup.address}`),
      });

      await rejoin(managers.find(({ name }) => name === backup.node));
      expect(await lab.json('cluster', 'recover', 'shop', '--from-backup', backup.id, '--yes')).toMatchObject(
        { generation: 5, warnings: [] },
      );
      await isOneSwarm(managers, [n4]);
      expect(await swarmId(n2)).toBe(id);
      expect((await configsOn(n2)).join()).toMatch(/^after,greeting,missed-\d+/);
      expect(await configsOn(n2)).not.toContain('since-the-backup');
      await workloadRuns();
      await lab.keepHistory('force-recovery-from-a-backup', await lab.lastOf('forceRecovery'));
    });
  });

  describe('that is adopted', () => {
    test('was left running, without our parts, when its cluster was removed', async () => {
      expect(await lab.json('cluster', 'remove', 'shop')).toMatchObject({ warnings: [] });
      expect(await sh(n1, "docker service ls --format '{{.Name}}'")).toBe('till');
      expect([await rootKeyOn(n1), ...(await thingsOn(n1, 'controller'))]).toEqual(['']);
      await isOneSwarm([n1, n2, n3], [n4]);
      await lab.keepHistory('remove-cluster', await lab.lastOf('removeCluster'));
    });

    test('has its other hosts recognised as the nodes that they are', async () => {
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

    test('makes a node of a host that runs plain "docker swarm join", and sends its secret again if it is spoiled', async () => {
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
    });

    test('has workers that outlive it', async () => {
      await lab.json('cluster', 'remove', 'depot', '--destroy');
      for (const host of [n1, n5])
        expect(await sh(host, "docker info -f '{{.Swarm.LocalNodeState}}'")).toBe('inactive');
      expect(await lab.json('node', 'status', 'n5')).toMatchObject({ state: 'ready' });
    });
  });

  test("leaves the root's key, the join token and the operator's key in no history or log", async () => {
    const text = (await lab.allHistories()) + readFileSync(join(hub.folder, 'log/server.log'), 'utf8');
    expect(text).toContain('shareAdmission');
    expect(planted).toHaveLength(3);
    expect([...planted, 'SWMTKN', 'bh1/'].filter((secret) => text.includes(secret))).toEqual([]);
  });
});
