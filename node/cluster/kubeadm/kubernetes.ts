import { randomBytes } from 'node:crypto';
import type { MemberRole } from '../../../model/clusters/record';
import { HOUR } from '../../../model/values/quantities';
import { JsonClient, STATUS_TIMEOUT, type ClientTls } from './json-client';

const SYSTEM = '/api/v1/namespaces/kube-system';
const TOKEN_TYPE = 'bootstrap.kubernetes.io/token';
const CONTROL_PLANE = 'node-role.kubernetes.io/control-plane';

/** A join uses its token both before and after it pulls images, which can be slow. */
const TOKEN_LIFETIME = HOUR;

interface Conditions {
  conditions?: { type: string; status: string }[];
}

export interface KubernetesNode {
  metadata: { name: string };
  spec: { unschedulable?: boolean; taints?: { key: string }[] };
  status?: Conditions & { addresses?: { type: string; address: string }[] };
}

/** A client of this host's own API server. The cluster's shared endpoint is not used: it may lead to a lost manager. */
export class Kubernetes {
  private readonly client: JsonClient;

  constructor(
    private readonly url: string,
    tls: ClientTls,
  ) {
    this.client = new JsonClient('The API server', { ...tls, servername: 'kubernetes' });
  }

  /** The API server's version, or undefined if the server is not ready. */
  async readyVersion(): Promise<string | undefined> {
    const get = <Value>(path: string): Promise<Value | undefined> =>
      this.client.call<Value>(this.url + path, { within: STATUS_TIMEOUT });
    return Promise.all([get<{ gitVersion: string }>('/version'), get('/readyz')]).then(
      ([version]) => version?.gitVersion,
      () => undefined,
    );
  }

  async nodes(): Promise<KubernetesNode[]> {
    return (
      (
        await this.client.call<{ items: KubernetesNode[] }>(`${this.url}/api/v1/nodes`, {
          within: STATUS_TIMEOUT,
        })
      )?.items ?? []
    );
  }

  /** When a node's kubelet last renewed its lease, by that node's clock. */
  async heartbeatOf(name: string): Promise<string | undefined> {
    const path = `/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${name}`;
    return (await this.client.call<{ spec: { renewTime?: string } }>(this.url + path))?.spec.renewTime;
  }

  async cordon(name: string, unschedulable: boolean): Promise<void> {
    await this.patch(`/api/v1/nodes/${name}`, { spec: { unschedulable } });
  }

  /**
   * Lets a node join again under its name. kubeadm refuses a name whose Node is Ready, and deleting the Node would lose
   * its labels, so its Ready condition is set to Unknown instead.
   */
  async vacate(name: string, role: MemberRole): Promise<void> {
    const node = await this.client.call<KubernetesNode>(`${this.url}/api/v1/nodes/${name}`);
    if (!node) return;
    await this.patch(`/api/v1/nodes/${name}/status`, {
      status: { conditions: [{ type: 'Ready', status: 'Unknown' }] },
    });
    if (role === 'manager') return;
    const labels = { [CONTROL_PLANE]: null, 'node.kubernetes.io/exclude-from-external-load-balancers': null };
    await this.patch(`/api/v1/nodes/${name}`, {
      metadata: { labels },
      spec: { taints: node.spec.taints?.filter(({ key }) => key !== CONTROL_PLANE) },
    });
  }

  async deleteNode(name: string): Promise<void> {
    await this.client.call(`${this.url}/api/v1/nodes/${name}`, { method: 'DELETE' });
  }

  async createToken(): Promise<string> {
    const id = randomBytes(3).toString('hex');
    const secret = randomBytes(16).toString('base64').replace(/\W/g, '0').toLowerCase().slice(0, 16);
    const stringData = {
      'token-id': id,
      'token-secret': secret,
      expiration: new Date(Date.now() + TOKEN_LIFETIME).toISOString().replace(/\.\d+/, ''),
      'usage-bootstrap-authentication': 'true',
      'usage-bootstrap-signing': 'true',
      'auth-extra-groups': 'system:bootstrappers:kubeadm:default-node-token',
    };
    const body = { metadata: { name: `bootstrap-token-${id}` }, type: TOKEN_TYPE, stringData };
    await this.client.call(`${this.url}${SYSTEM}/secrets`, { method: 'POST', body });
    return `${id}.${secret}`;
  }

  async deleteTokens(): Promise<void> {
    await this.client.call(
      `${this.url}${SYSTEM}/secrets?fieldSelector=${encodeURIComponent(`type=${TOKEN_TYPE}`)}`,
      { method: 'DELETE' },
    );
  }

  async writeConfigMap(name: string, data: Record<string, string>): Promise<void> {
    const body = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data };
    const url = `${this.url}${SYSTEM}/configmaps/${name}?fieldManager=beachhead&force=true`;
    await this.client.call(url, { method: 'PATCH', type: 'application/apply-patch+yaml', body });
  }

  /** The annotations of a control-plane pod, if it is ready. */
  async readyPod(name: string): Promise<Partial<Record<string, string>> | undefined> {
    const pod = await this.client.call<{
      metadata: { annotations?: Record<string, string> };
      status: Conditions;
    }>(`${this.url}${SYSTEM}/pods/${name}`);
    return pod && readinessOf(pod.status) === 'True' ? pod.metadata.annotations : undefined;
  }

  private patch(path: string, body: object): Promise<unknown> {
    return this.client.call(this.url + path, {
      method: 'PATCH',
      type: 'application/strategic-merge-patch+json',
      body,
    });
  }
}

export function readinessOf(status: Conditions | undefined): string {
  return status?.conditions?.find(({ type }) => type === 'Ready')?.status ?? 'Unknown';
}
