import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Authority } from '../../adapters/pki/authority';
import { newPrivateKey, publicKeyOf } from '../../adapters/pki/keys';
import { describeWithLab, eventually } from '../support/conditions';
import { hub, inspect, Lab, n1, n2, sh } from '../support/lab';
import { scratch, succeeded } from '../support/shell';

describeWithLab('a join that the server delivers itself', () => {
  const lab = Lab.with(2);
  const planted: string[] = [];
  const store = async (name: string, value: string) =>
    succeeded(await lab.cli(['secret', 'set', name], value));

  describe('over SSH', () => {
    const folder = scratch();
    const file = (name: string) => readFileSync(join(folder, name), 'utf8');
    const engine = `ssh://root@${n1.fqdn}`;

    beforeAll(async () => {
      for (const key of ['host', 'client', 'stranger'])
        await sh(n1, `ssh-keygen -q -t ed25519 -N '' -f ${folder}/${key}`);
      const options = `-f /dev/null -h ${folder}/host -o AuthorizedKeysFile=${folder}/client.pub -o StrictModes=no -o UsePAM=no`;
      await sh(n1, `mkdir /run/sshd && usermod -p '*' root && $(command -v sshd) ${options}`);
      planted.push(file('client').split('\n')[3]);
    });

    test.each([
      ['a key that the host refuses', 'stranger', 'host.pub', 'Permission denied'],
      ['a host that shows another key', 'client', 'stranger.pub', 'Host key verification failed'],
    ])('fails at once with %s', async (_, key, hostKey, cause) => {
      await store('wrong', `${file(key)}${n1.fqdn} ${file(hostKey)}`);
      await lab.cli(['node', 'add', 'n1', '--engine', engine, '--engine-secret', 'wrong']);
      const { status, stderr } = await lab.cli(['node', 'wait', 'n1']);
      expect(status).toBe(1);
      expect(stderr).toMatch(
        new RegExp(`beachhead: Step "Start the worker on ${engine}" failed: ssh failed: .*${cause}`),
      );
    });

    test('starts the worker with nothing pasted', async () => {
      await store('ssh', `${file('client')}${n1.fqdn} ${file('host.pub')}`.replaceAll('\n', '\r\n'));
      const { operation, token } = await lab.invite('n1', '--engine', engine, '--engine-secret', 'ssh');
      planted.push(token.secret);
      expect(await lab.json('node', 'wait', 'n1')).toMatchObject({ state: 'ready', address: n1.address });
      await lab.keepHistory('join-over-ssh', operation.id);
    });

    test("uses the server's own SSH configuration when no secret is named", async () => {
      writeFileSync(join(folder, 'known_hosts'), `${n1.fqdn} ${file('host.pub')}`);
      const configuration = `IdentityFile ${folder}/client\nUserKnownHostsFile ${folder}/known_hosts\n`;
      await hub.run(['tee', '/etc/ssh/ssh_config'], configuration);
      const { operation } = await lab.invite('n1', '--engine', engine);
      expect(await lab.ended(operation.id)).toMatchObject({ state: 'done' });
    });
  });

  describe('over TLS', () => {
    const flags = ['--engine', `tcp://${n2.fqdn}`, '--engine-secret', 'tls'];
    const gatewayRule = (action: string) => sh(n2, `iptables ${action} OUTPUT -p tcp --dport 7443 -j REJECT`);

    beforeAll(async () => {
      const made = await Authority.create('Engine CA');
      const ca = new Authority(made.certificate, made.key);
      const [server, key, folder] = [await ca.issueServer([n2.fqdn]), await newPrivateKey(), scratch()];
      const files = { tlscacert: ca.certificate, tlscert: server.certificate, tlskey: server.key };
      for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
      const paths = Object.fromEntries(Object.keys(files).map((name) => [name, join(folder, name)]));
      const daemon = {
        hosts: ['unix:///var/run/docker.sock', 'tcp://0.0.0.0:2376'],
        tlsverify: true,
        ...paths,
      };
      await sh(
        n2,
        `echo '${JSON.stringify(daemon)}' >/etc/docker/daemon.json; kill $(cat /run/dockerd.service)`,
      );
      await eventually(() => sh(n2, 'ss -ltn | grep :2376 && docker version'));
      await store('tls', ca.certificate + ca.issueIdentity(publicKeyOf(key), 'client', 'urn:client') + key);
      planted.push(key.split('\n')[10]);
    });

    test('delivers a fresh secret into the same container after an invalid one', async () => {
      await gatewayRule('-A');
      const { operation } = await lab.invite('n2', ...flags);
      await lab.reaches(operation.id, { note: expect.stringMatching(/Cannot reach the gateway/) });
      const { Id } = await inspect(n2, 'beachhead-node');

      // The secret is spoiled in the volume, again after each delivery, until the workflow has heard of it.
      await eventually(async () => {
        await sh(n2, 'docker exec beachhead-node sh -c "echo spoiled >/var/lib/beachhead/join-token"');
        const { steps } = await lab.operation(operation.id);
        expect(steps).toContainEqual({
          label: expect.stringMatching(/^Attempt 1 /),
          state: 'skipped',
          note: expect.stringMatching(/^it was refused/),
        });
      });
      await gatewayRule('-D');

      expect(await lab.json('node', 'wait', 'n2')).toMatchObject({ state: 'ready', address: n2.address });
      expect((await inspect(n2, 'beachhead-node')).Id).toBe(Id);
      await lab.keepHistory('join-after-a-refused-secret', operation.id);
    });
  });

  test("leaves the engines' credentials in no history or log", async () => {
    const text = (await lab.allHistories()) + readFileSync(join(hub.folder, 'log/server.log'), 'utf8');
    expect(text).toContain('"engineSecret":"tls"');
    expect(planted).toHaveLength(3);
    expect(planted.filter((secret) => text.includes(secret))).toEqual([]);
  });
});
