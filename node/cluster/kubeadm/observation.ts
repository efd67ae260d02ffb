import { request } from 'undici';
import type { Observation, Peer } from '../../../model/clusters/reports';
import { MAX_MEMBERS } from '../../../model/limits';
import { endpointOf } from '../../../model/values/addresses';
import type { EtcdMember } from './etcd';
import type { ControlPlane, Installation } from './installation';
import { STATUS_TIMEOUT } from './json-client';
import { readinessOf, type KubernetesNode } from './kubernetes';

const KUBELET_HEALTH = 'http://127.0.0.1:10248/healthz';

/** The kubelet's health and, on a manager, that of the API server and etcd, with their view of the cluster. */
export async function observationOf({ clusterId, name, controlPlane }: Installation): Promise<Observation> {
  if (clusterId === undefined && !controlPlane) return {};
  const kubelet = { name: 'kubelet', healthy: await isKubeletHealthy() };
  if (!controlPlane) return { held: { clusterId, id: name, role: 'agent' }, components: [kubelet] };

  const { etcd, kubernetes, address, certificate } = controlPlane;
  const [status, version] = await Promise.all([etcd.status(), kubernetes.readyVersion()]);
  const consensus =
    status?.leader === undefined
      ? undefined
      : await consensusOf(controlPlane, status.leader).catch(() => undefined);
  return {
    held: { clusterId, id: name, role: 'manager', address },
    consensus,
    components: [
      kubelet,
      { name: 'API server', healthy: version !== undefined, version: version ?? controlPlane.version },
      { name: 'etcd', healthy: consensus !== undefined, version: status?.version },
    ],
    certificate,
  };
}

export function peerOf(node: KubernetesNode): Peer {
  const { metadata, spec, status } = node;
  return {
    id: metadata.name,
    hostname: metadata.name,
    role: 'agent',
    drained: spec.unschedulable === true,
    address: status?.addresses?.find(({ type }) => type === 'InternalIP')?.address ?? '',
    // No node is Ready until the operator installs a network plugin, so a kubelet that reports at all counts as ready.
    ready: readinessOf(status) !== 'Unknown',
  };
}

async function consensusOf(
  { etcd, kubernetes }: ControlPlane,
  leader: string,
): Promise<Observation['consensus']> {
  const voteOf = async ({ ID, clientURLs: [url] = [] }: EtcdMember): Promise<Peer['vote']> => {
    if (ID === leader) return 'leader';
    // A manager that is still in the old cluster after a recovery answers too, but does not name our leader.
    return url !== undefined && (await etcd.status(url))?.leader === leader ? 'reachable' : 'unreachable';
  };
  const listVoters = async (): Promise<Peer[]> =>
    Promise.all(
      (await etcd.members())
        .filter(({ isLearner }) => !isLearner)
        .map(async (member) => {
          const name = member.name ?? member.ID;
          const address = endpointOf(new URL(member.peerURLs[0] ?? '')).host;
          return {
            id: name,
            hostname: name,
            address,
            role: 'manager',
            vote: await voteOf(member),
            ready: false,
            drained: false,
          };
        }),
    );

  const [generation, voters, nodes] = await Promise.all([
    etcd.generation(),
    listVoters(),
    kubernetes.nodes().catch(() => undefined),
  ]);
  const peers = new Map(nodes?.map((node) => [node.metadata.name, peerOf(node)]));
  const managers = voters.map((voter) => {
    const { ready = false, drained = false } = peers.get(voter.id) ?? {};
    peers.delete(voter.id);
    return { ...voter, ready, drained };
  });
  return {
    generation,
    peers: [...managers, ...peers.values()].slice(0, 2 * MAX_MEMBERS),
    partial: nodes ? undefined : true,
  };
}

function isKubeletHealthy(): Promise<boolean> {
  return request(KUBELET_HEALTH, { signal: AbortSignal.timeout(STATUS_TIMEOUT) })
    .then(async ({ statusCode, body }) => (await body.text()) !== '' && statusCode === 200)
    .catch(() => false);
}
