/** Prepares hosts as kubeadm's users do, with kubeadm, kubectl, the kubelet, containerd and the images. */
import { existsSync } from 'node:fs';
import { copyFile, mkdir, mkdtemp, rm, symlink, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { withBuilder } from '../../../adapters/engine/image-builder';
import { sha256OfFile } from '../../../adapters/pki/digest';
import { condaPackage } from '../../../adapters/system/conda';
import { cacheDirectory } from '../../../adapters/system/files';
import { runProgram } from '../../../adapters/system/programs';
import { say } from '../../../adapters/system/progress';
import { ensurePrograms } from '../tools';
import { LAB_SOURCES, type Host } from './host';
import { saveArchive } from './saved-images';

const DOCKERFILE = join(LAB_SOURCES, 'kubernetes.Dockerfile');

export interface Kubernetes {
  programs: Record<'kubeadm' | 'kubelet' | 'kubectl', string>;
  archive: string;
  pauseImage: string;
}

export async function prepareKubernetes(version = '1.33.4'): Promise<Kubernetes> {
  await ensurePrograms(['/usr/lib/cni/bridge']);
  const server = join(await condaPackage(`kubernetes-server=${version}`, say), 'bin');
  const client = join(await condaPackage(`kubernetes-client=${version}`, say), 'bin');
  const programs = {
    kubeadm: join(server, 'kubeadm'),
    kubelet: join(server, 'kubelet'),
    kubectl: join(client, 'kubectl'),
  };
  const listed = await runProgram([
    programs.kubeadm,
    'config',
    'images',
    'list',
    '--kubernetes-version',
    version,
  ]);
  const names = listed.split('\n').filter((name) => /\/(kube-(?!proxy)|etcd|pause)/.test(name));
  const archive = join(
    cacheDirectory(),
    'kubernetes',
    version,
    `${(await sha256OfFile(DOCKERFILE)).slice(0, 12)}.tar.gz`,
  );

  if (!existsSync(archive)) {
    say('Building the Kubernetes images');
    const context = await mkdtemp(join(tmpdir(), 'beachhead-kubernetes-'));
    await copyFile(DOCKERFILE, join(context, 'Dockerfile'));
    for (const name of ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler']) {
      await copyFile(join(server, name), join(context, name));
    }
    await withBuilder(async ({ docker, options }) => {
      for (const name of names)
        await runProgram([...docker, 'build', ...options, '--target', stageOf(name), '--tag', name, context]);
      await saveArchive(docker, names, archive);
      // The engine may be the user's own, where these names must not come to mean a stand-in.
      await runProgram([...docker, 'rmi', ...names]);
    }).finally(() => rm(context, { recursive: true }));
  }
  return { programs, archive, pauseImage: names.find((name) => name.includes('/pause')) ?? '' };
}

function stageOf(image: string): string {
  const etcd = /\/etcd:(\d+\.\d+)/.exec(image)?.[1];
  return etcd === undefined ? 'control-plane' : `etcd-${etcd}`;
}

/** Call it before the host boots. */
export async function installKubernetes(
  host: Host,
  { archive, pauseImage, programs }: Kubernetes,
): Promise<void> {
  const configuration = join(host.folder, 'containerd.toml');
  const bin = join(host.folder, 'bin');
  const network = join(host.folder, 'cni');
  await Promise.all([bin, network].map((folder) => mkdir(folder, { recursive: true })));
  for (const [name, path] of Object.entries({ ...programs, systemctl: join(LAB_SOURCES, 'systemctl.sh') }))
    await symlink(path, join(bin, name));
  await writeFile(join(network, 'lab.conflist'), JSON.stringify(podNetworkOf(host)));
  await writeFile(
    configuration,
    [
      'version = 2',
      '[plugins."io.containerd.grpc.v1.cri"]',
      'restrict_oom_score_adj = true',
      `sandbox_image = "${pauseImage}"`,
      `cni = { bin_dir = "/usr/lib/cni", conf_dir = "${network}" }`,
    ].join('\n'),
  );
  await copyFile(join(LAB_SOURCES, 'kubernetes-mounts.sh'), join(host.folder, 'mounts.sh'));
  await host.install('containerd', ['containerd', '--config', configuration]);
  await host.install('kubelet', ['sh', join(LAB_SOURCES, 'kubelet.sh'), archive, host.namespace]);
}

/** Pods reach their own host and, through it, the lab. They do not reach the pods of another host. */
function podNetworkOf({ name }: Host): object {
  const ipam = { type: 'host-local', subnet: `10.88.${name.slice(1)}.0/24`, routes: [{ dst: '0.0.0.0/0' }] };
  const plugins = [
    { type: 'bridge', bridge: 'pods0', isGateway: true, ipMasq: true, ipam },
    { type: 'firewall', backend: 'iptables' },
  ];
  return { cniVersion: '0.4.0', name: 'lab', plugins };
}
