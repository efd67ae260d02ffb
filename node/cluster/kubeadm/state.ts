import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { progressIn, progressOver } from '../../../adapters/formats/raft-log';
import { unlessMissing } from '../../../adapters/system/files';
import { runProgram } from '../../../adapters/system/programs';
import {
  initOf,
  restoreFile,
  type KubeadmDocument,
  type KubeadmNode,
} from '../../../model/clusters/kubeadm-file';
import type { Progress } from '../../../model/clusters/reports';
import { BeachheadError } from '../../../model/errors';
import { joinHostPort } from '../../../model/values/addresses';
import { parseJson } from '../../../model/values/parse';
import { checkId } from '../driver';
import { withFolder } from '../folders';
import { EtcdData, type LocalMember } from './etcd-data';
import type { KubeadmHost } from './host';
import { ETC, FILES, installationIn, MEMBER_FILE, PARKED } from './installation';

/** A host's state as an archive: /etc/kubernetes and, on a manager, etcd's database and its last applied index. */

const COPY = `
  cp -a /host${ETC} "$1/kubernetes"
  rm -rf "$1/kubernetes/tmp"
  [ -z "$2" ] || [ ! -e "/host$2/member/snap/db" ] || {
    cp "/host$2/member/snap/db" "$1/snapshot.db"
    cp "/host$2"/member/wal/*.wal "$1/"
  }`;

/**
 * Restores /etc/kubernetes, except for files that are specific to the host that was backed up. Any other file may be
 * needed, such as a key that encrypts Secrets.
 */
const PUT_BACK = `
  cd "$1/kubernetes"
  rm -rf manifests ${PARKED} ${MEMBER_FILE} ./*.conf pki/apiserver* pki/front-proxy-client* pki/etcd/server.* pki/etcd/peer.* pki/etcd/healthcheck-client.*
  mkdir -p /host${ETC}
  cp -a . /host${ETC}/`;

const facts = z.object({
  format: z.literal(1),
  applied: z.number().optional(),
  /** The database was copied from disk and not streamed by etcd, so it has no checksum to verify. */
  copied: z.boolean(),
});

export class KubeadmState {
  private readonly data: EtcdData;

  constructor(
    private readonly host: KubeadmHost,
    private readonly directory: string,
  ) {
    this.data = new EtcdData(host);
  }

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

  /** A trial restore of this host's etcd, whose result is discarded. Returns the name of the tool that did it. */
  async checkRestore(clusterId: string, documents: KubeadmDocument[]): Promise<string> {
    const { member, tool } = await this.restoreOwn(clusterId, documents);
    await this.data.discard(member);
    return tool;
  }

  /** Makes this host's own etcd a cluster of one. Its workloads run on. Nothing stops until the new data is ready. */
  async forceInPlace(clusterId: string, documents: KubeadmDocument[]): Promise<void> {
    const { member } = await this.restoreOwn(clusterId, documents);
    await this.data.replaceRunning(member, socketIn(documents));
  }

  /** Restarts a control plane that a recovery stopped and, being killed or failing, did not start again. */
  async unpark(): Promise<void> {
    const { controlPlane } = await this.host.installation();
    if (controlPlane?.parked) await this.data.unpark(controlPlane.member);
  }

  /** Creates the cluster from a backup, on a host that is in no cluster. */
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
      await this.data.replace(member);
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

    // An etcd that starts without quorum applies its committed entries and then answers nothing. So its applied index
    // is read from the commit index in its log.
    const segments: [string, Progress][] = [];
    for (const name of (await readdir(stage)).filter((each) => each.endsWith('.wal'))) {
      segments.push([name, progressIn(await readFile(join(stage, name)))]);
      await rm(join(stage, name));
    }
    const applied = status ? Number(status.raftAppliedIndex) : progressOver(segments)?.commit;
    await writeFile(join(stage, 'facts.json'), JSON.stringify({ format: 1, applied, copied: !status }));
  }

  private async restoreOwn(
    clusterId: string,
    documents: KubeadmDocument[],
  ): Promise<{ member: LocalMember; tool: string }> {
    checkId("This host's state", await this.host.installation(), clusterId);
    await this.unpark();
    const { member } = await this.host.controlPlane();
    return withFolder(this.folder('packing'), async (stage) => {
      await this.gather(stage);
      return { member, tool: await this.restore(stage, member, documents) };
    });
  }

  private async restore(stage: string, member: LocalMember, documents: KubeadmDocument[]): Promise<string> {
    const { copied } = parseJson(facts, await readFile(join(stage, 'facts.json'), 'utf8'), 'the archive');
    return this.data.restore({ path: join(stage, 'snapshot.db'), copied }, member, socketIn(documents));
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

function socketIn(documents: KubeadmDocument[]): string {
  return (
    initOf(documents).nodeRegistration?.criSocket?.replace(/^unix:\/\//, '') ??
    '/run/containerd/containerd.sock'
  );
}
