import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { lease } from '../support/addresses';
import { describeWithLab, eventually, thread } from '../support/conditions';
import { balancerFor, kubeadmFile } from '../support/kubeadm';
import { hub, Lab, n1, n2, n3, sh } from '../support/lab';
import { scratch } from '../support/shell';
import { isHealthy, listed } from '../support/swarm';

const MOVED = { n1: '10.77.0.111', n2: '10.77.0.112', n3: '10.77.0.113' };

describeWithLab('kubeadm, when hosts get new addresses', () => {
  const [lab, step] = [Lab.with(3, {}, { kubernetes: true }), thread('a cluster')];

  const kubectl = (words) =>
    sh(n1, `kubectl --kubeconfig /etc/kubernetes/admin.conf --request-timeout 20s ${words}`);
  const listedMember = async (host) =>
    (await listed(lab, 'kube')).members.find(({ name }) => name === host.name);
  const isReadyAt = (host, address) =>
    eventually(async () =>
      expect((await kubectl(`get node ${host.name} -o wide --no-headers`)).split(/ +/)).toEqual(
        expect.arrayContaining(['Ready', address]),
      ),
    );

  step('of one manager names both addresses, and is moved by a recovery', async () => {
    const folder = scratch();
    const moved = Object.entries(MOVED).map(([name, address]) => ({ name: `${name}-moved`, address }));
    writeFileSync(join(folder, 'haproxy.cfg'), balancerFor([n1, n2, n3, ...moved]));
    writeFileSync(join(folder, 'kubeadm.yaml'), kubeadmFile(hub, '/nonexistent'));
    await sh(hub, `haproxy -D -f ${folder}/haproxy.cfg`);
    await lab.createCluster('kube', 'kubeadm', 'n1', join(folder, 'kubeadm.yaml'));
    await Promise.all([lab.join(n1, 'n1', '--cluster', 'kube'), lab.join(n2), lab.join(n3)]);
    await kubectl('create configmap early --from-literal word=hello');

    await lease(n1, MOVED.n1);
    await eventually(async () =>
      expect((await listedMember(n1)).moved).toMatchObject({
        from: n1.address,
        to: MOVED.n1,
        command: 'beachhead cluster recover kube',
      }),
    );
    await eventually(() => lab.json('cluster', 'recover', 'kube', '--dry-run'));
    expect(await lab.json('cluster', 'recover', 'kube', '--yes')).toMatchObject({ warnings: [] });
    await isReadyAt(n1, MOVED.n1);
    expect(await kubectl('get configmap early -o jsonpath={.data.word}')).toBe('hello');
  });

  step('then takes two more managers, and one of them back at a new address', async () => {
    for (const { name } of [n2, n3]) await lab.json('cluster', 'join', 'kube', name, '--role', 'manager');
    await kubectl('label node n3 rack=c');
    await lease(n3, MOVED.n3);
    await eventually(async () =>
      expect(await listedMember(n3)).toMatchObject({ state: 'member', address: MOVED.n3 }),
    );
    await isHealthy(lab, 'kube');
    await isReadyAt(n3, MOVED.n3);
    expect(await listed(lab, 'kube')).toMatchObject({ spareManagers: 1, generation: 2 });
    expect(await kubectl('get node n3 -o jsonpath={.metadata.labels.rack}')).toBe('c');
  });

  step('keeps an agent, whose kubelet follows a new address by itself', async () => {
    await lab.json('cluster', 'demote', 'kube', 'n2');
    await isReadyAt(n2, await lease(n2, MOVED.n2));
    await isHealthy(lab, 'kube');
  });
});
