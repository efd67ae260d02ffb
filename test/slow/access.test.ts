import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ensureImages } from '../../adapters/engine/image-build';
import type { Host } from '../../scripts/src/lab/host';
import { describeWithLab, eventually, thread } from '../support/conditions';
import { hub, inspect, Lab, n1, n2, n3, n4, paste, sh, thingsOn } from '../support/lab';
import { scratch } from '../support/shell';
import { configurationFile, isHealthy } from '../support/swarm';

const SECRET = 'hunter2-in-a-command';

describeWithLab('commands and tunnels', () => {
  const lab = Lab.with(4, {}, { kinds: { n2: 'podman', n3: 'docker' } });

  const run = (host: Host, ...words: string[]) => lab.cli(['node', 'run', host.name, '--', ...words]);
  const outputOf = async (id, { name }) => (await lab.http('GET', `/commands/${id}/nodes/${name}`)).body;
  const processesOf = (id) => paste(hub, `pgrep -f '${id}[.]gate'`).then(({ stdout }) => stdout);

  async function joinWithAccess(host: Host) {
    await lab.join(host);
    await lab.json('node', 'set', host.name, '--access', 'on');
  }

  /** Starts a command that counts its runs on the host's disk, and waits until `finish` is called. */
  async function startCounted(host: Host) {
    const file = `/srv/${crypto.randomUUID()}`;
    const script = `echo ran >>${file}; sync ${file}; until [ -e ${file}.gate ]; do sleep 0.2; done; echo ${SECRET}`;
    const { body } = await lab.http('POST', '/commands', {
      nodes: [host.name],
      command: ['sh', '-c', script],
    });
    await eventually(() => sh(host, `cat ${file}`));
    const { id } = body.operation;
    return {
      id,
      container: `beachhead-${id}`,
      finish: () => sh(host, `touch ${file}.gate`),
      isRunning: async () => (await processesOf(file)) !== '',
      async endsAs(expected: object) {
        await lab.ended(id);
        expect(await outputOf(id, host)).toMatchObject(expected);
        expect(await sh(host, `cat ${file}`)).toBe('ran');
      },
    };
  }

  async function runsOnTheHostItself(host: Host) {
    const facts = 'hostname; id -u; readlink /proc/self/ns/mnt /proc/self/ns/net /proc/self/ns/pid';
    expect(await run(host, 'sh', '-c', facts)).toMatchObject({
      status: 0,
      stdout: `${await sh(host, facts)}\n`,
    });
    expect(await run(host, 'no-such-program')).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/no-such-program: No such file[^]*failed +127/),
    });
    const ping = await paste(
      hub,
      `printf 'GET /_ping HTTP/1.0\\r\\n\\r\\n' | beachhead node tunnel ${host.name} docker`,
    );
    expect(ping).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/^HTTP\/1.0 200[^]*Api-Version/i),
    });
  }

  const plain = thread('a host with Docker 20.10');
  let ssh: string;

  plain('takes none until access is on, and then runs one on the host itself', async () => {
    await lab.join(n1);
    expect((await run(n1, 'true')).stderr).toContain('Commands and tunnels are off for n1');
    await lab.json('node', 'set', 'n1', '--access', 'on');
    await runsOnTheHostItself(n1);
  });

  plain('is reached by ssh, though its sshd listens only on loopback', async () => {
    const folder = scratch();
    for (const key of ['host', 'client']) await sh(n1, `ssh-keygen -q -t ed25519 -N '' -f ${folder}/${key}`);
    const options = `-f /dev/null -h ${folder}/host -o AuthorizedKeysFile=${folder}/client.pub -o StrictModes=no -o UsePAM=no`;
    await sh(
      n1,
      `mkdir /run/sshd && usermod -p '*' root && $(command -v sshd) ${options} -o ListenAddress=127.0.0.1`,
    );
    await sh(
      hub,
      `echo "n1 $(cat ${folder}/host.pub)" >${folder}/known; head -c 20000000 /dev/urandom >${folder}/data`,
    );
    ssh = `ssh -F none -i ${folder}/client -o UserKnownHostsFile=${folder}/known -o ProxyCommand='beachhead node tunnel %h %p' root@n1`;
    expect(await paste(hub, `${ssh} -n hostname`)).toEqual({ status: 0, stdout: 'n1\n', stderr: '' });
    await sh(hub, `${ssh} cat <${folder}/data | cmp - ${folder}/data`);
    // ssh must learn that the server has gone, though its own side is still open.
    expect((await paste(hub, `${ssh} -n 'kill -9 $PPID; sleep 5'`)).status).toBe(255);
  });

  plain('takes "docker stack deploy", by its socket and by its cluster\'s credentials', async () => {
    const folder = scratch();
    await lab.createCluster('shop', 'swarm', 'n1', configurationFile({ backup: { every: 0 } }));
    await lab.json('cluster', 'join', 'shop', 'n1', '--role', 'manager');
    await isHealthy(lab, 'shop');
    const till = {
      image: (await ensureImages()).node.tag,
      entrypoint: ['sleep', 'infinity'],
      init: true,
      networks: ['host'],
    };
    writeFileSync(
      join(folder, 'stack.yaml'),
      JSON.stringify({ version: '3.8', services: { till }, networks: { host: { external: true } } }),
    );
    const deploy = `stack deploy --resolve-image never -c ${folder}/stack.yaml`;
    await sh(n1, `iptables -A INPUT -i eth0 -p tcp --dport 2376 -j REJECT`);

    await sh(hub, `setsid -f beachhead node tunnel n1 docker --listen 127.0.0.1:2375 >${folder}/log 2>&1`);
    await eventually(() => sh(hub, `grep leads ${folder}/log`));
    await sh(hub, `docker -H tcp://127.0.0.1:2375 ${deploy} first`);
    // "docker exec" closes its side at the end of its input, and goes on reading.
    expect(await sh(hub, 'printf four | docker -H tcp://127.0.0.1:2375 exec -i beachhead-node wc -c')).toBe(
      '4',
    );
    const fromBrowser = "curl -sS -H 'Sec-Fetch-Site: none' http://127.0.0.1:2375/version";
    expect(await paste(hub, fromBrowser)).toMatchObject({ stdout: '' });

    const signIn = `eval "$(beachhead cluster credentials shop --tunnel -o ${folder}/shop)"`;
    await sh(hub, `set -e; ${signIn}; test -n "$DOCKER_HOST"; docker ${deploy} second`);
    await eventually(async () =>
      expect(await sh(n1, "docker ps --format '{{.Names}}' | grep -o '^.*_till' | sort")).toBe(
        'first_till\nsecond_till',
      ),
    );
    const pid = await sh(hub, `cat ${folder}/shop/tunnel.pid; rm -r ${folder}/shop`);
    await eventually(async () =>
      expect((await paste(hub, `ps -o stat= -p ${pid}`)).stdout).toMatch(/^(Z.*\n)?$/),
    );
  });

  plain(
    'runs a command once if its worker is killed, and leaves its words in no container, log or history',
    async () => {
      const command = await startCounted(n1);
      expect(JSON.stringify(await inspect(n1, command.container))).not.toContain(SECRET);
      await sh(n1, 'docker restart -t 0 beachhead-node');
      await command.finish();
      await command.endsAs({ state: 'succeeded', stdout: `${SECRET}\n` });
      expect(await lab.allHistories()).not.toContain(SECRET);
      const places = `${n1.folder}/docker/volumes ${n1.folder}/docker/containers ${n1.folder}/log ${hub.folder}/log ${hub.folder}/s3`;
      expect(await paste(n1, `grep -rl ${SECRET} ${places}`)).toMatchObject({ stdout: '' });
    },
  );

  plain('is cut off when it is revoked, and stops its command', async () => {
    const command = await startCounted(n1);
    const session = paste(hub, `${ssh} -n 'touch /run/session; sleep 600'`);
    await eventually(() => sh(n1, 'ls /run/session'));
    expect(await command.isRunning()).toBe(true);
    await lab.json('cert', 'revoke', 'n1');
    expect(await session).toMatchObject({
      status: 255,
      stderr: expect.stringContaining('The tunnel was cut'),
    });
    await eventually(async () => expect(await command.isRunning()).toBe(false));
    await command.endsAs({ state: 'unknown', reason: expect.stringContaining('revoked before it reported') });
  });

  const podman = thread('a host with Podman');

  podman('runs a command on the host itself, where systemctl works', async () => {
    await joinWithAccess(n2);
    await runsOnTheHostItself(n2);
    expect(await run(n2, 'systemctl', 'is-active', 'firewalld')).toMatchObject({ stdout: 'active\n' });
  });

  podman('runs a command once if the link is down when it ends, so that its replies are lost', async () => {
    const command = await startCounted(n2);
    await n2.cut();
    await command.finish();
    await eventually(async () => expect(await command.isRunning()).toBe(false));
    const turn = (await lab.withTemporal((client) => client.workflow.getHandle(command.id).describe())).raw
      .pendingChildren[0].workflowId;
    await eventually(async () =>
      expect((await lab.operation(turn)).waitingOn).toMatchObject({ kind: 'site' }),
    );
    await n2.heal();
    await command.endsAs({ state: 'succeeded', stdout: `${SECRET}\n` });
    await eventually(async () => expect((await thingsOn(n2)).join()).not.toContain('runCommand'));
  });

  const docker = thread('a host with Docker 26');

  docker(
    'runs a command on the host itself, and ends what that leaves behind unless systemd has it',
    async () => {
      await joinWithAccess(n3);
      await runsOnTheHostItself(n3);
      const script = 'setsid -f sleep 601; systemd-run --quiet --unit kept sleep 602';
      expect(await run(n3, 'sh', '-c', script)).toMatchObject({ status: 0 });
      const sleepers = "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' ' | grep -o 'sleep 60[12]'";
      await eventually(async () => expect(await sh(n3, sleepers)).toBe('sleep 602'));
    },
  );

  docker('does not run a command again after a power cut, and says that its outcome is unknown', async () => {
    const command = await startCounted(n3);
    await n3.reboot();
    await command.endsAs({ state: 'unknown', reason: expect.stringContaining('It may have run') });
    await eventually(async () => expect((await thingsOn(n3)).join()).not.toContain('runCommand'));
  });

  const refusing = thread('a host that refuses at its join');

  async function refuses() {
    const refusal = {
      status: 1,
      stderr: expect.stringContaining('The host of n4 has refused commands and tunnels'),
    };
    expect(await run(n4, 'true')).toMatchObject(refusal);
    expect(await lab.cli(['node', 'tunnel', 'n4', 'docker'])).toMatchObject(refusal);
    expect((await lab.cli(['node', 'status', 'n4'])).stdout).toMatch(/Access: +refused by the host/);
  }

  refusing('takes neither, though access is on', async () => {
    const { joinCommand } = await lab.invite('n4');
    expect((await paste(n4, `export BEACHHEAD_ACCESS=off; ${joinCommand}`)).stderr).toContain(
      'must be "never"',
    );
    expect(await sh(n4, `export BEACHHEAD_ACCESS=never; ${joinCommand}`)).toContain(
      'This host refuses commands',
    );
    await lab.json('node', 'wait', 'n4');
    await lab.json('node', 'set', 'n4', '--access', 'on');
    await refuses();
  });

  refusing(
    'still refuses after its worker was deleted, it has joined again, and it is upgraded',
    async () => {
      await sh(n4, 'docker rm -f beachhead-node');
      await lab.join(n4);
      await refuses();

      // The other hosts must have the first image before the next is pushed.
      for (const { name } of [n1, n2, n3]) await eventually(() => lab.json('node', 'wait', name));
      const [{ tag, archive }, folder] = [(await ensureImages()).node, scratch()];
      await sh(
        hub,
        `set -e; next=localhost/beachhead-node:next; docker load -i ${archive}
      printf 'FROM ${tag}\\nENV NEXT=1\\n' | docker build -q -t $next -
      docker save $next >${folder}/image.tar; beachhead image push ${folder}/image.tar`,
      );
      expect((await lab.json('upgrade', 'n4')).sites).toMatchObject([{ state: 'upgraded' }]);
      await refuses();
    },
  );
});
