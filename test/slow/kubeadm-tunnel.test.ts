import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describeWithLab, eventually } from '../support/conditions';
import { kubeadmFile } from '../support/kubeadm';
import { hub, Lab, n1, paste, sh } from '../support/lab';
import { scratch } from '../support/shell';

describeWithLab('a kubeadm cluster that the operator has no route to', () => {
  const lab = Lab.with(1, {}, { kubernetes: true });

  test(
    'is reached by kubectl through a tunnel',
    async () => {
      const folder = scratch();
      const credentials = (flags) =>
        `eval "$(beachhead cluster credentials kube -o ${folder}/kube ${flags})"`;
      writeFileSync(join(folder, 'kubeadm.yaml'), kubeadmFile(n1, '/nonexistent'));
      await lab.createCluster('kube', 'kubeadm', 'n1', join(folder, 'kubeadm.yaml'));
      await lab.join(n1, 'n1', '--cluster', 'kube');
      await sh(n1, 'iptables -I INPUT -i eth0 -p tcp --dport 6443 -j REJECT --reject-with tcp-reset');
      expect((await paste(hub, `${credentials('')}; kubectl get nodes`)).stderr).toContain('refused');
      expect((await lab.cli(['cluster', 'credentials', 'kube', '--tunnel'])).stderr).toContain(
        'No manager of kube takes tunnels. Commands and tunnels are off for n1.',
      );

      await lab.json('node', 'set', 'n1', '--access', 'on');
      const kubectl = `kubectl --kubeconfig ${folder}/kube/kubeconfig`;
      await sh(hub, `${credentials('--tunnel')}; kubectl create configmap early --from-literal word=hello`);
      expect(await sh(hub, `${kubectl} get configmap early -o jsonpath={.data.word}`)).toBe('hello');
      await eventually(async () => expect(await sh(hub, `${kubectl} get nodes`)).toMatch(/n1 +Ready/));

      // New credentials take the place of the earlier tunnel, and theirs ends when they expire.
      const hasEnded = (pid) =>
        eventually(async () =>
          expect((await paste(hub, `ps -o stat= -p ${pid}`)).stdout).toMatch(/^(Z.*\n)?$/),
        );
      const first = await sh(hub, `cat ${folder}/kube/tunnel.pid`);
      const { tunnel } = await lab.json(
        'cluster',
        'credentials',
        'kube',
        '--tunnel',
        '--ttl',
        '5s',
        '-o',
        `${folder}/kube`,
      );
      await Promise.all([first, tunnel.pid].map(hasEnded));
    },
    10 * 60_000,
  );
});
