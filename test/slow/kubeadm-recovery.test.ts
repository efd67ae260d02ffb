import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { prepareKubernetes } from '../../scripts/src/lab/kubernetes';
import { describeWithLab, eventually, thread } from '../support/conditions';
import { kubeadmFile, NEWER } from '../support/kubeadm';
import { Lab, n1, n2, sh } from '../support/lab';
import { scratch } from '../support/shell';
import { archivesOn, isLeaderlessLongEnough, listed } from '../support/swarm';

const MiB = 2 ** 20;
const MANIFESTS = 'etcd.yaml kube-apiserver.yaml kube-controller-manager.yaml kube-scheduler.yaml';

describeWithLab("kubeadm's recovery, with an etcd image that has no etcdutl", () => {
  const [lab, step] = [Lab.with(2, {}, { kubernetes: true }), thread('a cluster')];
  let newer;

  const kubectl = (words) =>
    sh(n1, `kubectl --kubeconfig /etc/kubernetes/admin.conf --request-timeout 20s ${words}`);
  const ETCD = `cd /etc/kubernetes/pki/etcd
    etcd() { curl -sSf -m 30 --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key -d @- https://127.0.0.1:2379/v3/$1; }`;
  const etcdPid = () => sh(n1, "ss -Hltnp 'sport = 2380' | grep -o 'pid=[0-9]*'");
  const manifests = () => sh(n1, 'cd /etc/kubernetes; echo $(ls manifests) $(ls -d *parked 2>/dev/null)');
  const recover = ['cluster', 'recover', 'kube', '--lost', 'n2', '--yes'];
  const holdsItsData = async () => {
    await eventually(async () =>
      expect(await kubectl('get configmap early -o jsonpath={.data.word}')).toBe('hello'),
    );
    const range = { key: btoa('/bulk/'), range_end: btoa('/bulk0'), count_only: true };
    expect(await sh(n1, `${ETCD}; echo '${JSON.stringify(range)}' | etcd kv/range`)).toContain(
      '"count":"135"',
    );
  };

  step('starts from two managers, of which one is lost', async () => {
    newer = await prepareKubernetes(NEWER);
    const file = join(scratch(), 'kubeadm.yaml');
    writeFileSync(file, kubeadmFile(n1, dirname(newer.programs.kubeadm)));
    await lab.createCluster('kube', 'kubeadm', 'n1', file);
    await Promise.all(
      [n1, n2].map((host) => lab.join(host, host.name, '--cluster', 'kube', '--role', 'manager')),
    );
    await kubectl('create configmap early --from-literal word=hello');
    // Random bytes do not pack, so every archive from here on is past 128 MiB.
    await sh(
      n1,
      `set -e; ${ETCD}
      for key in $(seq 135); do
        { printf '{"key":"%s","value":"' $(printf /bulk/$key | base64); head -c ${MiB} /dev/urandom | base64 -w0; echo '"}'; } | etcd kv/put
      done`,
    );
    await n2.powerOff();
    await isLeaderlessLongEnough(n1);
  });

  step('stops nothing when the snapshot cannot be restored', async () => {
    const pid = await etcdPid();
    await sh(n1, 'mkdir /var/lib/etcd/beachhead && mount -t tmpfs -o size=1m full /var/lib/etcd/beachhead');
    expect(await lab.cli(recover)).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/Check that n1 can restore.*failed.*var\/lib\/etcd\/beachhead/s),
    });
    await sh(n1, 'umount /var/lib/etcd/beachhead');
    expect([await etcdPid(), await manifests()]).toEqual([pid, MANIFESTS]);
    expect(await listed(lab, 'kube')).toMatchObject({ generation: 1 });
  });

  step('puts the control plane back when it fails after stopping it', async () => {
    const pid = await etcdPid();
    // A mount point cannot be moved aside.
    await sh(n1, 'mount --bind /var/lib/etcd/member /var/lib/etcd/member');
    expect(await lab.cli(recover)).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/Force a new cluster on n1.*failed.*busy/s),
    });
    expect(await manifests()).toBe(MANIFESTS);
    await eventually(async () => expect(await etcdPid()).not.toBe(pid));
    await sh(n1, 'umount -l /var/lib/etcd/member');
  });

  step('puts it back when the worker was killed with it stopped', async () => {
    await sh(
      n1,
      `set -e; docker kill beachhead-node; cd /etc/kubernetes; mkdir beachhead-parked; mv manifests/* beachhead-parked
      systemctl restart kubelet; kill -9 ${(await etcdPid()).replace('pid=', '')}
      mkdir -p /var/lib/etcd/beachhead; mv /var/lib/etcd/member /var/lib/etcd/beachhead/replaced; docker start beachhead-node`,
    );
    await eventually(async () => expect(await manifests()).toBe(MANIFESTS));
    await eventually(etcdPid);
  });

  // By now the kubelet has restarted with no API server, so it does not stop the control plane when asked to.
  step("restores 3.5 with the image's etcdctl, and uploads an archive past 128 MiB", async () => {
    const { operation } = await lab.json(...recover, '--no-wait');
    const { result, steps } = await lab.json('operation', 'show', operation.id, '--wait');
    expect(result).toMatchObject({ state: 'recovered', warnings: [expect.stringMatching(/^Still away/)] });
    expect(steps).toContainEqual(expect.objectContaining({ note: "with the etcd image's etcdctl" }));
    await holdsItsData();
    expect(await archivesOn(n1)).toContain('-g1-recovery-');
    const [backup] = await lab.json('cluster', 'backups', 'kube');
    expect(backup).toMatchObject({ occasion: 'recovery', node: 'n1', generation: 1 });
    expect(backup.size).toBeGreaterThan(128 * MiB);
    await lab.keepHistory('force-recovery-checked-first', operation.id);
  });

  step(
    "restores a backup of 3.6's image, which has no tool for that, with the worker's etcdutl",
    async () => {
      const load = `gzip -dc ${newer.archive} | ctr -n k8s.io images import -`;
      const pid = await etcdPid();
      await sh(
        n1,
        `set -e; ${load}; image=$(ctr -n k8s.io images ls -q | grep /etcd:3.6)
      sed "s|image: .*|image: $image|" /etc/kubernetes/manifests/etcd.yaml >/run/etcd.yaml; cp /run/etcd.yaml /etc/kubernetes/manifests/`,
      );
      await eventually(async () => expect(await etcdPid()).not.toBe(pid));
      await holdsItsData();
      const backup = await eventually(() => lab.json('cluster', 'backup', 'kube'));

      await n1.wipe();
      await eventually(() => sh(n1, load));
      const { joinCommand, operation } = await lab.invite('n1', '--replace');
      await sh(n1, joinCommand);
      await lab.reaches(operation.id, { label: expect.stringMatching(/^Wait, because no manager/) });
      expect(await lab.json(...recover, '--from-backup', 'latest')).toMatchObject({
        plan: { backup: backup.id },
      });
      await holdsItsData();
    },
  );
});
