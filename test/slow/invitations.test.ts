import { say } from '../../adapters/system/progress';
import { awaitServer } from '../../scripts/src/lab/hub';
import { bytesFor } from '../../scripts/src/lab/inspection';
import { cloudInitCommand, ensurePrograms } from '../../scripts/src/tools';
import { saved } from '../support/certificates';
import { describeWithLab, eventually } from '../support/conditions';
import { hub, Lab, n1, n2, n3, paste, sh } from '../support/lab';
import { outcomeOf, succeeded } from '../support/shell';
import { allowOnlyHttpProxy, daemonOn } from '../support/wires';

/** The script that cloud-init makes of user data, by its own code. The rest of it would set up the lab's machine. */
async function scriptOf(userData: string) {
  const program = `import sys, yaml; from cloudinit import util; print(util.shellify(yaml.safe_load(sys.stdin)['runcmd']))`;
  const python = [...(await cloudInitCommand()).slice(0, -1), '/usr/bin/python3'];
  return succeeded(await outcomeOf([...python, '-c', program], { input: userData }));
}

// One story: each test goes on from the state that the last one left.
describeWithLab('one invitation for three hosts', () => {
  const lab = Lab.with(3);
  let invitation;
  const logs = (host, words) =>
    eventually(async () => expect(await sh(host, 'docker logs beachhead-node 2>&1')).toContain(words));
  const pasteAs = (host, name) => paste(host, `hostname ${name}; ${invitation.joinCommand}`);

  test('has a host ask from its user data, and shows the operator the key and the card that the host has', async () => {
    invitation = await lab.json('node', 'invite', 'spring', '--uses', '3', '--label', 'region=north');
    const printed = await sh(n1, `hostname shop1; unset HOME\n${await scriptOf(invitation.cloudInit)}`);
    const [request] = await lab.json('node', 'requests');
    const mac = JSON.parse(await sh(n1, 'ip -json link show eth0'))[0].address;
    expect(request).toMatchObject({ name: 'shop1', address: n1.address, interfaces: [{ mac }] });
    expect(printed).toContain(`asked to join as shop1, with the key ${request.key}`);
    expect(await sh(n1, 'docker exec beachhead-node ls /var/lib/beachhead')).not.toContain('identity.json');
  });

  test('lets it wait through its own reboot and that of the server, and then join', async () => {
    const before = await lab.json('node', 'requests');
    await hub.reboot();
    await n1.reboot();
    await awaitServer();
    expect(await lab.json('node', 'requests')).toEqual(before);

    const lastAnswer = () =>
      sh(n1, 'docker exec beachhead-node stat -c %y /var/lib/beachhead/join-status.json');
    const nextAnswer = async () => {
      const last = await eventually(lastAnswer);
      await eventually(async () => expect(await lastAnswer()).not.toBe(last));
    };
    await nextAnswer();
    await nextAnswer();
    const bytes = await bytesFor(n1, nextAnswer);
    say(`Asking again takes ${bytes} bytes.`);
    expect(bytes).toBeLessThan(10_000);

    await lab.json('node', 'approve', 'shop1');
    expect(await lab.json('node', 'wait', 'shop1')).toMatchObject({
      state: 'ready',
      labels: { region: 'north' },
    });
    await lab.json('proxy', 'add', 'proxy.n1.lab.test', '--node', 'shop1');
    await lab.serves('proxy.n1.lab.test');
    expect((await pasteAs(n1, 'shop1')).stdout).toContain('This host is shop1 already.');
  });

  test('refuses a host that has no name of its own', async () => {
    for (const [name, words] of [
      ['localhost', 'like many others'],
      ['shop1', 'The name shop1 is taken'],
    ])
      expect(await pasteAs(n2, name)).toMatchObject({ status: 1, stderr: expect.stringContaining(words) });
  });

  test('lets one of two clones in, and tells the other, which is renamed and then rejected', async () => {
    for (const host of [n2, n3]) succeeded(await pasteAs(host, 'clone'));
    const requests = await lab.json('node', 'requests');
    expect(requests.map(({ address }) => address)).toEqual([n2.address, n3.address]);
    await lab.json('node', 'approve', 'clone', '--key', requests[1].key);
    expect(await lab.json('node', 'wait', 'clone')).toMatchObject({ address: n3.address });
    await logs(n2, 'The name clone is taken');

    succeeded(await pasteAs(n2, 'shop2'));
    await lab.json('node', 'reject', 'shop2');
    await logs(n2, 'request to join as shop2 was rejected');
    expect(await lab.json('invitation', 'list')).toMatchObject([{ state: 'used-up', used: 3, waiting: 0 }]);
  });

  test('lets a host ask and join that reaches nothing but an HTTP proxy with a password', async () => {
    await ensurePrograms(['tinyproxy']);
    daemonOn(hub, ['tinyproxy', '-d', '-c', saved('Port 3128\nBasicAuth shop hush\n')]);
    await allowOnlyHttpProxy(n2);
    succeeded(await lab.cli(['secret', 'set', 'squid'], 'hush'));
    const flags = ['--http-proxy', `http://shop@${hub.address}:3128`, '--http-proxy-secret', 'squid'];
    invitation = await lab.json('node', 'invite', 'walled', ...flags);
    succeeded(await pasteAs(n2, 'shop3'));
    await lab.json('node', 'approve', 'shop3');
    expect(await lab.json('node', 'wait', 'shop3')).toMatchObject({ state: 'ready' });

    await lab.json('invitation', 'revoke', 'walled');
    await sh(n2, 'docker restart beachhead-node');
    await eventually(async () => expect((await lab.json('node', 'status', 'shop3')).host).toBeDefined());
  });
});
