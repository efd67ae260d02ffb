import { z } from 'zod';
import type { KeyAndCertificate } from '../../../adapters/pki/authority';
import { pollFor } from '../../../adapters/system/waiting';
import { sha256Hex } from '../../../model/certificates/identity';
import {
  endpointOfCluster,
  initFile,
  joinFile,
  type KubeadmNode,
} from '../../../model/clusters/kubeadm-file';
import type { JoinSettings, Observation, Peer, Progress } from '../../../model/clusters/reports';
import { BeachheadError, hasCode, messageOf } from '../../../model/errors';
import { joinHostPort } from '../../../model/values/addresses';
import { parseJson } from '../../../model/values/parse';
import { MINUTE, SECOND } from '../../../model/values/quantities';
import type { HelperContainers } from '../../containers/helper-containers';
import { accepts, addressesOf, addressToward, hostAddresses } from '../../host/addresses';
import type { ClusterDriver, MemberRoleChange, Restore } from '../driver';
import { KubeadmHost } from './host';
import { SHARED_KEYS } from './installation';
import { STATUS_TIMEOUT } from './json-client';
import { KubeadmMaintenance } from './maintenance';
import { observationOf } from './observation';
import { KubeadmState } from './state';

/** A kubelet renews its lease every ten seconds, and backs off for a while after an outage. */
const FOLLOW_WITHIN = MINUTE;
const JUST_NOW = 12 * SECOND;

/** Kubernetes 1.31 is the first release whose kubeadm reads v1beta4 configuration. */
const OLDEST_MINOR = 31;

const admission = z.object({
  token: z.string(),
  caHash: sha256Hex,
  address: z.string(),
  keys: z.record(z.string(), z.string()),
});

export class KubeadmDriver implements ClusterDriver {
  readonly maintenance: KubeadmMaintenance;
  readonly state: KubeadmState;
  private readonly host: KubeadmHost;

  constructor(helpers: HelperContainers, directory: string) {
    this.host = new KubeadmHost(helpers, directory);
    this.state = new KubeadmState(this.host, directory);
    this.maintenance = new KubeadmMaintenance(this.host);
  }

  async observe(): Promise<Observation> {
    return observationOf(await this.host.installation());
  }

  repair(): Promise<void> {
    return this.state.unpark();
  }

  async check(): Promise<void> {
    const reject = (reason: string): BeachheadError =>
      new BeachheadError('Rejected', `This host cannot be in a kubeadm cluster: ${reason}`);
    const [kubeadm, kubelet] = await Promise.all([
      this.host.versionOf('kubeadm'),
      this.host.versionOf('kubelet'),
    ]).catch((error: unknown) => {
      throw hasCode(error, 'EngineRefused')
        ? reject(`it cannot run privileged containers. ${messageOf(error)}`)
        : error;
    });
    if (kubeadm === undefined || kubelet === undefined)
      throw reject(
        `it has no ${kubeadm ? 'kubelet' : 'kubeadm'}. Install kubeadm, the kubelet and containerd.`,
      );
    if (Number(kubeadm.split('.')[1]) < OLDEST_MINOR)
      throw reject(`its kubeadm is ${kubeadm}, and must be 1.${OLDEST_MINOR} or later.`);
  }

  async init(settings: JoinSettings, root: KeyAndCertificate | undefined): Promise<void> {
    const ca = new Map(
      root && [
        ['pki/ca.crt', root.certificate],
        ['pki/ca.key', root.key],
      ],
    );
    await this.host.enter(
      settings.name,
      ['init', '--skip-token-print'],
      initFile(settings.kubeadm ?? [], await nodeOf(settings)),
      ca,
    );
  }

  async admission({ name, role }: Pick<JoinSettings, 'name' | 'role'>): Promise<Buffer> {
    const { kubernetes, address } = await this.host.controlPlane();
    await this.removeVoter(name);
    await kubernetes.vacate(name, role);
    const keys = role === 'manager' ? Object.fromEntries(await this.host.read(SHARED_KEYS)) : {};
    const { clusterId: caHash } = await this.host.installation();
    return Buffer.from(JSON.stringify({ token: await kubernetes.createToken(), caHash, address, keys }));
  }

  async join(given: Buffer, settings: JoinSettings): Promise<void> {
    const { token, caHash, address, keys } = parseJson(admission, String(given), "the manager's admission");
    const { kubeadm = [] } = settings;
    // Check the endpoint first: kubeadm would retry an unreachable one for five minutes, with the cluster's lock held.
    const endpoint = endpointOfCluster(kubeadm);
    if (!(await accepts(endpoint)))
      throw new BeachheadError(
        'Unavailable',
        `${settings.name} cannot reach the controlPlaneEndpoint, ${joinHostPort(endpoint)}`,
      );
    const files = new Map(Object.entries(keys).filter(([path]) => SHARED_KEYS.includes(path)));
    await this.host.enter(
      settings.name,
      ['join'],
      joinFile(kubeadm, await nodeOf(settings, address), token, caHash),
      files,
    );
  }

  /** An endpoint that leads only to this host would be gone as soon as the host is reset. */
  async unreachableJoinAddress(from: string): Promise<string | undefined> {
    const endpoint = (await this.host.installation()).controlPlane?.endpoint;
    if (!endpoint) return undefined;
    const own = [from, ...hostAddresses()];
    const others = (await addressesOf(endpoint.host)).filter((each) => !own.includes(each));
    const answers = await Promise.all(
      others.map((host) => accepts({ host, port: endpoint.port }, STATUS_TIMEOUT)),
    );
    return answers.includes(true) ? undefined : joinHostPort(endpoint);
  }

  leave(): Promise<void> {
    return this.host.reset();
  }

  /** After a restore every node is listed as ready, so only a freshly renewed lease shows that a node is in contact. */
  async confirm({ id, drain }: MemberRoleChange, signal: AbortSignal): Promise<Peer | undefined> {
    const { kubernetes } = await this.host.controlPlane();
    const first = await kubernetes.heartbeatOf(id);
    const deadline = performance.now() + FOLLOW_WITHIN;
    const look = async (): Promise<{ listed?: Peer } | undefined> => {
      const beat = await kubernetes.heartbeatOf(id);
      const beating =
        beat !== undefined && (beat !== first || Math.abs(Date.now() - Date.parse(beat)) < JUST_NOW);
      const listed = beating
        ? (await this.observe()).consensus?.peers.find((each) => each.id === id && each.ready)
        : undefined;
      return listed || performance.now() > deadline ? { listed } : undefined;
    };
    const { listed } = await pollFor(look, 500, signal);
    if (listed && drain !== undefined) await kubernetes.cordon(id, drain);
    return listed;
  }

  /**
   * Also removes etcd members that are learners, or that never started and so have no name. Only one node joins at a
   * time, so these can only be left over from a failed join.
   */
  async removeVoter(id: string): Promise<void> {
    const { etcd } = await this.host.controlPlane();
    for (const member of await etcd.members())
      if ((member.name ?? id) === id || member.isLearner) await etcd.remove(member);
  }

  async forget(id: string): Promise<void> {
    await (await this.host.controlPlane()).kubernetes.deleteNode(id);
  }

  archive(path: string): Promise<void> {
    return this.state.pack(path);
  }

  progressOf(path: string): Promise<Progress | undefined> {
    return this.state.progressOf(path);
  }

  async force(clusterId: string, settings: JoinSettings, backup?: Restore): Promise<void> {
    const { kubeadm = [] } = settings;
    if (!backup) return this.state.forceInPlace(clusterId, kubeadm);
    const node = await nodeOf(settings);
    await this.state.restoreBackup(backup.archive, clusterId, kubeadm, {
      ...node,
      address: backup.address ?? node.address,
    });
  }

  async stamp(generation: number): Promise<void> {
    await this.maintenance.awaitHealth();
    const { etcd, kubernetes } = await this.host.controlPlane();
    await etcd.setGeneration(generation);
    await kubernetes.writeConfigMap('beachhead', { generation: String(generation) });
  }

  async rotateTokens(): Promise<void> {
    await (await this.host.controlPlane()).kubernetes.deleteTokens();
  }

  async rootKey(): Promise<string | undefined> {
    return (await this.host.read(['pki/ca.key'])).get('pki/ca.key');
  }
}

async function nodeOf({ name, role, advertise }: JoinSettings, manager?: string): Promise<KubeadmNode> {
  return {
    name,
    manager: role === 'manager',
    address: advertise ?? (await addressToward(manager)),
    pinned: advertise !== undefined,
  };
}
