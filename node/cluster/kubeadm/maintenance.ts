import { parseDocument as parseManifest } from 'yaml';
import { pollFor } from '../../../adapters/system/waiting';
import { upgradeFile, type KubeadmDocument } from '../../../model/clusters/kubeadm-file';
import { BeachheadError, messageOf } from '../../../model/errors';
import { formatDuration, MINUTE, SECOND } from '../../../model/values/quantities';
import type { KubeadmHost } from './host';
import { CONTROL_PLANE_PODS } from './installation';
import { observationOf } from './observation';

const RECOVER_WITHIN = 4 * MINUTE;
const RESTARTED = 'io.beachhead.restarted';

/** A newer kubelet starts the control plane's pods anew, but only some seconds after its own start. */
const SETTLED_AFTER = 20 * SECOND;

/** kubeadm's first call, before it changes anything. An API server that is starting refuses even an administrator. */
const NOT_BEGUN = /failed to get config map/;

/** Upgrades and renewals on one host. Each ends only when the host is well again. */
export class KubeadmMaintenance {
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
  async upgrade(documents: KubeadmDocument[], version: string, first: boolean): Promise<void> {
    const words = first ? ['upgrade', 'apply', '--yes'] : ['upgrade', 'node'];
    try {
      await this.host.kubeadm(words, upgradeFile(documents, version));
    } catch (error) {
      throw NOT_BEGUN.test(messageOf(error)) ? new BeachheadError('Unavailable', messageOf(error)) : error;
    }
  }

  async restartKubelet(): Promise<void> {
    await this.host.run(
      'restart the kubelet',
      'host systemctl daemon-reload; host systemctl restart kubelet',
    );
    const { controlPlane } = await this.host.installation();
    await this.awaitHealth(controlPlane ? SETTLED_AFTER : 0);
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

  /** Waits until the host has been well for so long without a break. */
  awaitHealth(lasting = 0): Promise<void> {
    let wellSince: number | undefined;
    return this.until('its kubelet, API server or etcd is not well', async () => {
      const { components = [] } = await observationOf(await this.host.installation());
      const isWell = components.length > 0 && components.every(({ healthy }) => healthy);
      wellSince = isWell ? (wellSince ?? performance.now()) : undefined;
      return wellSince !== undefined && performance.now() - wellSince >= lasting;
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
