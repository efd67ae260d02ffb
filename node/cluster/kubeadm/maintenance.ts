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

/**
 * An upgraded kubelet restarts the control plane's pods some seconds after it starts, so health must last this long.
 */
const SETTLED_AFTER = 20 * SECOND;

/**
 * The failure of kubeadm's first call, before it has changed anything, so a retry is safe. An API server that is still
 * starting refuses even an administrator.
 */
const NOT_BEGUN = /failed to get config map/;

/** Upgrades and certificate renewals on one host. Restarts and renewals return only when the host is healthy again. */
export class KubeadmMaintenance {
  constructor(private readonly host: KubeadmHost) {}

  /** Runs the operator's `install` command, if there is one and the version differs. Returns the installed version. */
  async installProgram(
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

  /** On the first manager, "upgrade apply" also updates the stored configuration that the other nodes upgrade from. */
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

  /** Some components read certificates only at start. Changing each manifest makes the kubelet restart its pod. */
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

  /** Waits until the host has been continuously healthy for `lasting` milliseconds. */
  awaitHealth(lasting = 0): Promise<void> {
    let healthySince: number | undefined;
    return this.until('its kubelet, API server or etcd is not well', async () => {
      const { components = [] } = await observationOf(await this.host.installation());
      const isHealthy = components.length > 0 && components.every(({ healthy }) => healthy);
      healthySince = isHealthy ? (healthySince ?? performance.now()) : undefined;
      return healthySince !== undefined && performance.now() - healthySince >= lasting;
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
