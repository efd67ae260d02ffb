/** Equips hosts as kubeadm's users do: kubeadm, kubectl, the kubelet, containerd and the images. */
import { existsSync } from 'node:fs';
import { copyFile, mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { condaPackage } from '../../../adapters/conda';
import { sha256OfFile } from '../../../adapters/digest';
import { cacheDirectory } from '../../../adapters/files';
import { runProgram } from '../../../adapters/programs';
import { withBuilder } from '../builder';
import { say } from '../checkout';
import { saveArchive } from '../images';
import { LAB_SOURCES, type Host } from './host';

const VERSION = '1.33.4';
const DOCKERFILE = join(LAB_SOURCES, 'kubernetes.Dockerfile');

export interface Kubernetes {
  programs: Record<string, string>;
  archive: string;
  pauseImage: string;
}

export async function prepareKubernetes(): Promise<Kubernetes> {
  const server = join(await condaPackage(`kubernetes-server=${VERSION}`, say), 'bin');
  const client = join(await condaPackage(`kubernetes-client=${VERSION}`, say), 'bin');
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
    VERSION,
  ]);
  const names = listed.split('\n').filter((name) => /\/(kube-(?!proxy)|etcd|pause)/.test(name));
  const archive = join(
    cacheDirectory(),
    'kubernetes',
    `${VERSION}-${(await sha256OfFile(DOCKERFILE)).slice(0, 12)}.tar.gz`,
  );

  if (!existsSync(archive)) {
    say('Building the Kubernetes images');
    const context = await mkdtemp(join(tmpdir(), 'beachhead-kubernetes-'));
    await copyFile(DOCKERFILE, join(context, 'Dockerfile'));
    for (const name of ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler']) {
      await copyFile(join(server, name), join(context, name));
    }
    await withBuilder(async ({ docker, options }) => {
      await runProgram([
        ...docker,
        'build',
        ...options,
        ...names.flatMap((name) => ['--tag', name]),
        context,
      ]);
      await saveArchive(docker, names, archive);
      // The engine may be the user's own, where these names must not come to mean a stand-in.
      await runProgram([...docker, 'rmi', ...names]);
    }).finally(() => rm(context, { recursive: true }));
  }
  return { programs, archive, pauseImage: names.find((name) => name.includes('/pause')) ?? '' };
}

/** Call it before the host boots. */
export async function equip(host: Host, { archive, pauseImage }: Kubernetes): Promise<void> {
  const configuration = join(host.folder, 'containerd.toml');
  await mkdir(host.folder, { recursive: true });
  await writeFile(
    configuration,
    [
      'version = 2',
      '[plugins."io.containerd.grpc.v1.cri"]',
      'restrict_oom_score_adj = true',
      `sandbox_image = "${pauseImage}"`,
    ].join('\n'),
  );
  await copyFile(join(LAB_SOURCES, 'kubernetes-mounts.sh'), join(host.folder, 'mounts.sh'));
  await host.install('containerd', ['containerd', '--config', configuration]);
  await host.install('kubelet', ['sh', join(LAB_SOURCES, 'kubelet.sh'), archive, host.namespace]);
}
