import { parseDocument as parseManifest } from 'yaml';
import { upgradeFile, type KubeadmDocument } from '../../../model/cluster/kubeadm-file';
import { BeachheadError } from '../../../model/errors';
import { MINUTE, formatDuration } from '../../../model/quantities';
import { pollFor } from '../../waiting';
import type { KubeadmHost } from './host';
import { CONTROL_PLANE_PODS } from './installation';
import { sightingOf } from './sighting';

const RECOVER_WITHIN = 4 * MINUTE;
const RESTARTED = 'io.beachhead.restarted';

/** Upgrades and renewals on one host. Each ends only when the host is well again. */
export class KubeadmUpkeep {
  constructor(private readonly host: KubeadmHost) {}

  /** Has the host install a program if the operator has said how, and gives the version that it has then. */
  async provide(
    program: 'kubeadm' | 'kubelet',
    version: string,
    install: string | undefined,
  ): Promise<string | undefined> {
    if (install !== undefined && (await this.host.versionOf(program)) !== version)
      await this.host.run(
        `install ${program} ${version}`,
        'host env "PACKAGE=$1" "VERSION=$2" sh -ec "$3"',
        program,
        version,
        install,
      );
    return this.host.versionOf(program);
  }

  /** The first manager also changes what the cluster has stored for the others. */
  upgrade(documents: KubeadmDocument[], version: string, first: boolean): Promise<void> {
    return this.host.kubeadm(
      first ? ['upgrade', 'apply', '--yes'] : ['upgrade', 'node'],
      upgradeFile(documents, version),
    );
  }

  async restartKubelet(): Promise<void> {
    await this.host.run(
      'restart the kubelet',
      'host systemctl daemon-reload; host systemctl restart kubelet',
    );
    await this.awaitHealth();
  }

  /** Some parts read their certificates only as they start. A changed manifest has the kubelet start them again. */
  async renewCertificates(): Promise<void> {
    await this.host.run("renew kubeadm's certificates", 'host kubeadm certs renew all');
    const stamp = new Date().toISOString();
    const manifests = [
      ...(await this.host.read(CONTROL_PLANE_PODS.map((name) => `manifests/${name}.yaml`))),
    ].map(([path, text]) => {
      const manifest = parseManifest(text);
      manifest.setIn(['metadata', 'annotations', RESTARTED], stamp);
      return [path, String(manifest)] as const;
    });
    await this.host.write(new Map(manifests));

    const { name = '' } = await this.host.installation();
    const { kubernetes } = await this.host.controlPlane();
    await this.until('its control plane has not restarted', async () => {
      const pods = await Promise.all(
        CONTROL_PLANE_PODS.map((pod) => kubernetes.readyPod(`${pod}-${name}`).catch(() => undefined)),
      );
      return pods.every((annotations) => annotations?.[RESTARTED] === stamp);
    });
  }

  awaitHealth(): Promise<void> {
    return this.until('its kubelet, API server or etcd is not well', async () => {
      const { components = [] } = await sightingOf(await this.host.installation());
      return components.length > 0 && components.every(({ healthy }) => healthy);
    });
  }

  private async until(failure: string, holds: () => Promise<boolean>): Promise<void> {
    const signal = AbortSignal.timeout(RECOVER_WITHIN);
    await pollFor(async () => (await holds()) || undefined, 500, signal).catch((error: unknown) => {
      if (!signal.aborted) throw error;
      throw new BeachheadError(
        'NotServing',
        `After ${formatDuration(RECOVER_WITHIN)}, ${failure}. See "journalctl -u kubelet" on the host.`,
      );
    });
  }
}
