import { existsSync, readFileSync } from 'node:fs';
import { ROOT } from '../../scripts/src/checkout';
import { down, up } from '../../scripts/src/lab';
import { helmProgram } from '../../scripts/src/tools';
import { describeWithLab, eventually } from '../support/conditions';
import { n1, sh } from '../support/lab';

const kernelSettings = () =>
  ['vm/overcommit_memory', 'kernel/panic', 'kernel/panic_on_oops'].map((name) =>
    readFileSync(`/proc/sys/${name}`, 'utf8'),
  );

describeWithLab('the lab with --kubernetes', () => {
  let before: string[];
  beforeAll(async () => {
    before = kernelSettings();
    await up(1, { kubernetes: true });
  }, 15 * 60_000);
  afterAll(() => process.env.KEEP_LAB ?? down());

  test('lets kubeadm start a real control plane, and leaves the machine as it was', async () => {
    await sh(n1, 'kubeadm init --kubernetes-version 1.33.4 --skip-phases preflight,addon');
    const running =
      'kubectl --kubeconfig /etc/kubernetes/admin.conf get pods -A -o name --field-selector status.phase=Running';
    await eventually(async () =>
      expect(await sh(n1, running)).toContain('pod/etcd-n1\npod/kube-apiserver-n1'),
    );
    expect(kernelSettings()).toEqual(before);
    expect(existsSync('/var/lib/kubelet/config.yaml')).toBe(false);
  });

  test("its API server accepts all that the proxy's chart makes", async () => {
    const values = 'global.config=a,global.httpd=b,cache.size=10Gi,cache.storageClass=longhorn,tlsSecret=tls';
    const chart = `${await helmProgram()} template shop ${ROOT}/infra/helm/beachhead-proxy --set ${values}`;
    const apply =
      'kubectl --kubeconfig /etc/kubernetes/admin.conf apply --dry-run=server --validate=strict -f -';
    expect((await sh(n1, `${chart} | ${apply}`)).match(/created/g)).toHaveLength(4);
  });
});
