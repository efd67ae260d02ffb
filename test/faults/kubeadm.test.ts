import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { prepareKubernetes } from '../../scripts/src/lab/kubernetes';
import { describeWithLab, eventually } from '../support/conditions';
import { kubeadmFile, NEWER } from '../support/kubeadm';
import { Lab, n1, sh } from '../support/lab';
import { scratch } from '../support/shell';
import { isHealthy, isLeaderlessLongEnough } from '../support/swarm';
import { KUBEADM_WORKFLOWS, neverRun, OF_KUBEADM, Saboteur } from './saboteur';

describeWithLab('kubeadm, with every activity failed before its effect and after it, and hung', () => {
  const [lab, saboteur] = [Lab.with(1, {}, { kubernetes: true }), new Saboteur()];
  beforeAll(() => saboteur.takeOver(lab));
  afterAll(() => saboteur.stop());

  const kubectl = (words) => sh(n1, `kubectl --kubeconfig /etc/kubernetes/admin.conf ${words}`);
  const serial = () => sh(n1, 'openssl x509 -noout -serial -in /etc/kubernetes/pki/apiserver.crt');

  test(
    'starts once, and is recovered, renewed and upgraded',
    async () => {
      const [newer, file] = [await prepareKubernetes(NEWER), join(scratch(), 'kubeadm.yaml')];
      writeFileSync(file, kubeadmFile(n1, dirname(newer.programs.kubeadm)));
      await lab.createCluster('kube', 'kubeadm', 'n1', file);
      await lab.join(n1, 'n1', '--cluster', 'kube');
      await isHealthy(lab, 'kube');
      await kubectl('create configmap early');

      // With a second voter that never starts, the one manager has no quorum.
      await sh(
        n1,
        `cd /etc/kubernetes/pki/etcd; curl -sSf -m 30 --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key \\
          -d '{"peerURLs":["https://127.0.0.1:2390"]}' https://127.0.0.1:2379/v3/cluster/member/add`,
      );
      await isLeaderlessLongEnough(n1);
      expect(await lab.json('cluster', 'recover', 'kube', '--yes')).toMatchObject({
        generation: 2,
        warnings: [],
      });
      await isHealthy(lab, 'kube');

      const before = await serial();
      await eventually(async () => expect(await lab.certificateStatus('cluster', 'kube')).toBeDefined());
      expect((await lab.execute('renewCertificates', { name: 'kube' })).outcomes).toMatchObject([
        { state: 'renewed' },
      ]);
      expect(await serial()).not.toBe(before);

      await sh(n1, `gzip -dc ${newer.archive} | ctr -n k8s.io images import -`);
      expect(await lab.json('cluster', 'upgrade', 'kube', '--to', NEWER)).toMatchObject({ warnings: [] });
      await isHealthy(lab, 'kube');
      expect(
        await kubectl("get nodes,configmaps -o 'jsonpath={..kubeletVersion} {.items[*].metadata.name}'"),
      ).toBe(`v${NEWER} n1 early kube-root-ca.crt`);
      expect([...(await neverRun(lab, KUBEADM_WORKFLOWS)), ...saboteur.spared(OF_KUBEADM)]).toEqual([]);
    },
    30 * 60_000,
  );
});
