import { apiServerPortOf } from '../../model/clusters/kubeadm-file';
import type { ClusterRecord } from '../../model/clusters/record';
import type { CredentialsView } from '../../model/clusters/views';
import { BeachheadError } from '../../model/errors';
import { obstacleTo } from '../nodes/access/permission';
import type { Services } from '../services';

/** The managers through which a cluster's API can be reached, those that are online first. */
export async function tunnelTo(
  { fleet, overview }: Services,
  { name, members, configuration }: ClusterRecord,
  token: string,
): Promise<CredentialsView['tunnel']> {
  const { kubeadm, controller } = configuration;
  const managers = members.filter(
    ({ role, rootReplica, state }) => role === 'manager' && state !== 'stale' && (kubeadm || rootReplica),
  );
  const online: string[] = [];
  const offline: string[] = [];
  const obstacles: string[] = [];
  for (const { name: node } of managers) {
    const obstacle = await obstacleTo(fleet, { node, token });
    if (obstacle) obstacles.push(obstacle.message);
    else
      ((await overview.node(await fleet.requireNode(node))).state === 'ready' ? online : offline).push(node);
  }
  const nodes = [...online, ...offline];
  if (nodes.length > 0) return { nodes, port: kubeadm ? apiServerPortOf(kubeadm) : controller.port };
  throw new BeachheadError(
    'Refused',
    `No manager of ${name} takes tunnels. ${obstacles[0] ?? `See "beachhead cluster status ${name}".`}`,
  );
}
