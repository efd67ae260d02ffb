import { hostname } from 'node:os';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { writeAtomically } from '../../../adapters/system/files';
import type { KubeadmDocument } from '../../../model/clusters/kubeadm-file';
import { BeachheadError, messageOf } from '../../../model/errors';
import { SECOND } from '../../../model/values/quantities';
import type { HelperContainers } from '../../containers/helper-containers';
import { withFolder } from '../folders';
import {
  ETC,
  FILES,
  installationIn,
  MEMBER_FILE,
  PARKED,
  type ControlPlane,
  type Files,
  type Installation,
} from './installation';

/**
 * How long to cache the installation. `ClusterWatch` asks every few seconds, and each read needs a helper container.
 */
const FRESH_FOR = 30 * SECOND;

/**
 * Copies the staged files to the host and runs kubeadm. Its configuration file may hold a token, so that is deleted.
 */
const KUBEADM = `
  stage=$1 && shift
  mkdir -p /host${ETC}
  (cd "$stage" && find . -type f -exec install -D -m 600 {} /host${ETC}/{} ';')
  trap 'rm -f /host${ETC}/beachhead.yaml' EXIT
  host kubeadm "$@" --config ${ETC}/beachhead.yaml`;

/**
 * With no kubeconfig, kubeadm does not wait for a cluster that may be gone. Its remove-etcd-member phase would still
 * wait, so the phase is skipped and etcd's data is deleted here.
 */
const RESET = `
  [ "$(host uname -n)" = "$1" ] || { echo "This is $(host uname -n), and not $1."; exit 1; }
  rm -f /host${ETC}/${MEMBER_FILE}
  host kubeadm reset --force --kubeconfig /nonexistent --skip-phases remove-etcd-member
  rm -rf "/host$2/member" "/host$2/beachhead" /host${ETC}/${PARKED}`;

const TRANSIENT =
  /timed out|timeout|deadline exceeded|connection refused|no route|EOF|etcdserver|already exists in the cluster|JWS/i;

/** kubeadm and its files, on the worker's host. */
export class KubeadmHost {
  private known: { at: number; installation: Installation } | undefined;
  private changes = 0;

  constructor(
    private readonly helpers: HelperContainers,
    private readonly directory: string,
  ) {}

  async installation(): Promise<Installation> {
    if (this.known && performance.now() - this.known.at < FRESH_FOR) return this.known.installation;
    const at = performance.now();
    const changes = this.changes;
    const installation = installationIn(await this.read(FILES));
    // Never cache "in no cluster": somebody may create a cluster here at any time, and we must not destroy it.
    if (installation.name !== undefined && changes === this.changes) this.known = { at, installation };
    return installation;
  }

  async controlPlane(): Promise<ControlPlane> {
    const { controlPlane } = await this.installation();
    if (controlPlane) return controlPlane;
    throw new BeachheadError('Unavailable', 'This host runs no control plane.');
  }

  async read(paths: string[]): Promise<Files> {
    const contents = await this.helpers.read(ETC, paths);
    return new Map(
      paths.flatMap((path, index) => (contents[index] ? [[path, String(contents[index])] as const] : [])),
    );
  }

  /** Runs a script that may change what is installed. */
  async run(action: string, script: string, ...words: string[]): Promise<string> {
    return this.helpers.runOnHost(action, script, ...words).finally(() => {
      this.known = undefined;
      this.changes += 1;
    });
  }

  /** Runs kubeadm with `documents` as its configuration, after writing `files` under /etc/kubernetes. */
  async kubeadm(words: string[], documents: KubeadmDocument[], files: Files = new Map()): Promise<void> {
    // kubeadm reads YAML 1.1, in which more words need quotes.
    const text = documents
      .map((each) => stringify(each, { version: '1.1', aliasDuplicateObjects: false }))
      .join('---\n');
    await this.withFiles(new Map([...files, ['beachhead.yaml', text]]), (stage) =>
      this.run(`run kubeadm ${words[0] ?? ''}`, KUBEADM, stage, ...words),
    );
  }

  /** Runs "kubeadm init" or "kubeadm join". A failure resets the host, and its code says whether a retry may help. */
  async enter(name: string, words: string[], documents: KubeadmDocument[], files: Files): Promise<void> {
    try {
      await this.kubeadm(words, documents, files);
    } catch (error) {
      await this.reset().catch(() => undefined);
      const cause = lastError(messageOf(error));
      throw new BeachheadError(
        TRANSIENT.test(cause) && !cause.includes('[ERROR ') ? 'Unavailable' : 'Rejected',
        `kubeadm ${words[0] ?? ''} failed: ${cause}`,
      );
    }
    await this.write(new Map([[MEMBER_FILE, `${name}\n`]]));
  }

  /** Writes each file atomically, because the kubelet starts a manifest as soon as it sees one. */
  async write(files: Files): Promise<void> {
    const script = `stage=$1 && shift; for file; do cp "$stage/$file" /host${ETC}/.part; mv /host${ETC}/.part "/host${ETC}/$file"; done; sync -f /host${ETC}`;
    await this.withFiles(files, (stage) => this.run(`write to ${ETC}`, script, stage, ...files.keys()));
  }

  async reset(): Promise<void> {
    const folder = (await this.installation()).controlPlane?.member.folder || '/var/lib/etcd';
    await this.run('run kubeadm reset', RESET, hostname(), folder);
  }

  async versionOf(program: 'kubeadm' | 'kubelet'): Promise<string | undefined> {
    const script = `host ${program} ${program === 'kubeadm' ? 'version -o short' : '--version'} || true`;
    return /\bv(\d+\.\d+\.\d+)/.exec(
      await this.helpers.runOnHost(`ask ${program} for its version`, script),
    )?.[1];
  }

  private withFiles<Value>(files: Files, use: (stage: string) => Promise<Value>): Promise<Value> {
    return withFolder(join(this.directory, 'cluster', 'staged'), async (stage) => {
      for (const [path, text] of files) await writeAtomically(join(stage, path), text);
      return use(stage);
    });
  }
}

/** Extracts the cause of a failure, which kubeadm prints last, after the log of every phase. */
function lastError(output: string): string {
  const start = output.search(/^error\b(?![^]*^error\b)/m);
  return output
    .slice(Math.max(start, 0))
    .replace(/To see the stack trace.*/, '')
    .replace(/\s+/g, ' ')
    .trim();
}
