import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { endpointOf, joinHostPort } from '../../../model/addresses';
import {
  initOf,
  restoreFile,
  type KubeadmDocument,
  type KubeadmNode,
} from '../../../model/cluster/kubeadm-file';
import type { Progress } from '../../../model/cluster/site';
import { BeachheadError } from '../../../model/errors';
import { parseJson } from '../../../model/parse';
import { MINUTE } from '../../../model/quantities';
import { unlessMissing } from '../../files';
import { runProgram } from '../../programs';
import { pollFor } from '../../waiting';
import { accepts } from '../addresses';
import { checkId } from '../driver';
import { progressIn, progressOver } from '../raft-log';
import { withFolder, type KubeadmHost } from './host';
import {
  CONTROL_PLANE_PODS,
  ETC,
  FILES,
  installationIn,
  MEMBER_FILE,
  PARKED,
  type ControlPlane,
} from './installation';

/** A host's state as an archive: /etc/kubernetes and, from a manager, etcd's database and how far that goes. */

/** Far more revisions than a cluster can have made since its snapshot, so that no watcher takes old news for new. */
const BUMP = 1_000_000_000;

const COPY = `
  cp -a /host${ETC} "$1/kubernetes"
  rm -rf "$1/kubernetes/tmp"
  [ -z "$2" ] || [ ! -e "/host$2/member/snap/db" ] || {
    cp "/host$2/member/snap/db" "$1/snapshot.db"
    cp "/host$2"/member/wal/*.wal "$1/"
  }`;

const PARK = `
  mkdir -p /host${ETC}/${PARKED}
  for name in ${CONTROL_PLANE_PODS.join(' ')}; do
    [ ! -e /host${ETC}/manifests/$name.yaml ] || mv /host${ETC}/manifests/$name.yaml /host${ETC}/${PARKED}/
  done`;

const UNPARK = `
  mv /host${ETC}/${PARKED}/* /host${ETC}/manifests/
  rmdir /host${ETC}/${PARKED}
  host systemctl restart kubelet`;

/** etcdutl is in etcd's own image, and so is sure to fit its database. */
const RESTORE = `
  snapshot=$1 folder=$2 socket=$3 image=$4 && shift 4
  rm -rf "/host$folder/beachhead"
  install -D -m 600 "$snapshot" "/host$folder/beachhead/snapshot.db"
  host ctr --address "$socket" --namespace k8s.io run --rm --cgroup '' --mount "type=bind,src=$folder/beachhead,dst=/work,options=rbind:rw" \\
    "$image" "beachhead-restore-$(date +%s)" etcdutl snapshot restore /work/snapshot.db --data-dir /work/restored "$@"
  rm -rf "/host$folder/member"
  mv "/host$folder/beachhead/restored/member" "/host$folder/"
  rm -r "/host$folder/beachhead"
  sync -f "/host$folder"`;

/** What belongs to the host of the backup is left out. The rest may be needed, as a key that encrypts Secrets is. */
const PUT_BACK = `
  cd "$1/kubernetes"
  rm -rf manifests ${PARKED} ${MEMBER_FILE} ./*.conf pki/apiserver* pki/front-proxy-client* pki/etcd/server.* pki/etcd/peer.* pki/etcd/healthcheck-client.*
  mkdir -p /host${ETC}
  cp -a . /host${ETC}/`;

const facts = z.object({
  format: z.literal(1),
  applied: z.number().optional(),
  /** A database that was copied, and not sent by etcd, has no checksum. */
  copied: z.boolean(),
});

export class KubeadmState {
  constructor(
    private readonly host: KubeadmHost,
    private readonly directory: string,
  ) {}

  async pack(path: string): Promise<void> {
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await withFolder(this.folder('packing'), async (stage) => {
      await this.gather(stage);
      await runProgram(['tar', '-czf', `${path}.part`, '-C', stage, '.']);
      await rename(`${path}.part`, path);
    });
  }

  /** A snapshot holds what is applied, and no log beyond that. */
  async progressOf(path: string): Promise<Progress | undefined> {
    const { applied } = parseJson(
      facts,
      await runProgram(['tar', '-xzOf', path, './facts.json']),
      'the archive',
    );
    return applied === undefined ? undefined : { commit: applied, term: 0, index: applied };
  }

  /** Makes this host's own etcd a cluster of one. Its workloads run on. */
  async forceInPlace(clusterId: string, documents: KubeadmDocument[]): Promise<void> {
    checkId("This host's state", await this.host.installation(), clusterId);
    const { member, parked } = await this.host.controlPlane();
    // After a crash the database may be half replaced, so the archive of the first try is the one to use.
    const archive = this.folder('forcing.tar.gz');
    if (!parked || !existsSync(archive)) await this.pack(archive);

    await this.host.run('stop the control plane', PARK);
    const peer = endpointOf(new URL(member.peerUrl));
    await pollFor(
      async () => !(await accepts(peer)) || undefined,
      200,
      AbortSignal.timeout(3 * MINUTE),
    ).catch(() => {
      throw new BeachheadError('Unavailable', 'etcd has not stopped. Is the kubelet running?');
    });
    await this.unpacked(archive, (stage) => this.restore(stage, member, documents));
    await this.host.run('start the control plane', UNPARK);
    await rm(archive);
  }

  /** On a host that is in no cluster. */
  restoreBackup(
    archive: string,
    clusterId: string,
    documents: KubeadmDocument[],
    node: KubeadmNode,
  ): Promise<void> {
    return this.unpacked(archive, async (stage) => {
      const read = async (path: string): Promise<[string, string][]> => {
        const text = await unlessMissing(readFile(join(stage, 'kubernetes', path), 'utf8'));
        return text === undefined ? [] : [[path, text]];
      };
      const backup = installationIn(new Map((await Promise.all(FILES.map(read))).flat()));
      checkId('The backup', backup, clusterId);
      if (!backup.controlPlane)
        throw new BeachheadError('Corrupt', 'The backup holds no control plane. Choose another.');

      const { version, member } = backup.controlPlane;
      const file = restoreFile(documents, node, version, member.folder);
      if (initOf(documents).nodeRegistration?.imagePullPolicy !== 'Never')
        await this.host.kubeadm(['config', 'images', 'pull'], file);
      const peerUrl = `https://${joinHostPort({ host: node.address ?? '', port: 2380 })}`;
      await this.restore(stage, { ...member, name: node.name, peerUrl }, documents);
      await this.host.run("put the cluster's keys in place", PUT_BACK, stage);
      await this.host.enter(node.name, ['init', '--skip-token-print'], file, new Map());
    });
  }

  private async gather(stage: string): Promise<void> {
    const { controlPlane } = await this.host.installation();
    const status = await controlPlane?.etcd.status();
    if (status) await controlPlane?.etcd.snapshot(join(stage, 'snapshot.db'));
    await this.host.run(
      "copy the host's state",
      COPY,
      stage,
      status ? '' : (controlPlane?.member.folder ?? ''),
    );

    // An etcd that starts without quorum applies what its log has committed, and then answers nothing.
    const segments: [string, Progress][] = [];
    for (const name of (await readdir(stage)).filter((each) => each.endsWith('.wal'))) {
      segments.push([name, progressIn(await readFile(join(stage, name)))]);
      await rm(join(stage, name));
    }
    const applied = status ? Number(status.raftAppliedIndex) : progressOver(segments)?.commit;
    await writeFile(join(stage, 'facts.json'), JSON.stringify({ format: 1, applied, copied: !status }));
  }

  /** A new token gives the cluster a new id, so that no old member can enter it. */
  private async restore(
    stage: string,
    { name, image, folder, peerUrl }: ControlPlane['member'],
    documents: KubeadmDocument[],
  ): Promise<void> {
    const { copied } = parseJson(facts, await readFile(join(stage, 'facts.json'), 'utf8'), 'the archive');
    const socket =
      initOf(documents).nodeRegistration?.criSocket?.replace(/^unix:\/\//, '') ??
      '/run/containerd/containerd.sock';
    const options = [
      `--name=${name}`,
      `--initial-cluster=${name}=${peerUrl}`,
      `--initial-advertise-peer-urls=${peerUrl}`,
      `--initial-cluster-token=${randomUUID()}`,
      `--bump-revision=${BUMP}`,
      '--mark-compacted',
      `--skip-hash-check=${String(copied)}`,
    ];
    await this.host.run(
      "restore etcd's snapshot",
      RESTORE,
      join(stage, 'snapshot.db'),
      folder,
      socket,
      image,
      ...options,
    );
  }

  private unpacked(archive: string, use: (stage: string) => Promise<void>): Promise<void> {
    return withFolder(this.folder('unpacked'), async (stage) => {
      await runProgram(['tar', '-xzf', archive, '-C', stage]);
      await use(stage);
    });
  }

  private folder(name: string): string {
    return join(this.directory, 'cluster', name);
  }
}
