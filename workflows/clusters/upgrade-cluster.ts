import { kubernetesVersion } from '../../model/clusters/kubeadm-file';
import { upgradeOrder } from '../../model/clusters/maintenance';
import { CLUSTER_OPERATIONS } from '../../model/clusters/operations';
import { BeachheadError, invalid } from '../../model/errors';
import type { NodeName } from '../../model/values/names';
import { operation } from '../lib/operation';
import { checked } from '../lib/site-calls';
import { Cluster, WITH_DOWNLOADS } from './steps/cluster';
import { awaitHealth } from './steps/health';

/** Upgrades Kubernetes in place, one node at a time. It stops at the first failure, and can then be run again. */
export const upgradeCluster = operation(CLUSTER_OPERATIONS.upgradeCluster, async ({ name, version }, run) => {
  return Cluster.holding(run, name, 'wait', async (cluster) => {
    const { kubeadm: documents, install } = cluster.record.configuration;
    if (!documents)
      throw invalid(
        `name: ${name} is a swarm. Upgrade its engines with the hosts' package manager, one manager at a time`,
      );
    const members = upgradeOrder(
      cluster.record,
      await awaitHealth(cluster, 'See that every node is well'),
      version,
    );
    // Find any host that lacks the new kubeadm before upgrading the first node.
    for (const member of members) await provideKubeadm(cluster, member.name, version, install);

    const warnings: string[] = [];
    for (const [index, { name: node }] of members.entries()) {
      const kubelet = await cluster.on(
        node,
        `Upgrade ${node}`,
        (site, order) =>
          checked(
            kubernetesVersion.optional(),
            site.upgradeMember({ order, version, install, documents, first: index === 0 }),
          ),
        WITH_DOWNLOADS,
      );
      if (kubelet !== version)
        warnings.push(
          `The kubelet of ${node} is still ${kubelet ?? 'unknown'}. Install ${version} there, and restart it.`,
        );
      await awaitHealth(cluster, `See that every node is well, with ${node} upgraded`);
    }
    return { name, version, warnings };
  });
});

function provideKubeadm(
  cluster: Cluster,
  node: NodeName,
  version: string,
  install: string | undefined,
): Promise<void> {
  return cluster.on(
    node,
    `See that ${node} has kubeadm ${version}`,
    async (site, order) => {
      const found = await checked(
        kubernetesVersion.optional(),
        site.provideKubeadm({ order, version, install }),
      );
      if (found === version) return;
      const advice =
        install === undefined
          ? 'Install it on every host, or say how with "install" in the configuration.'
          : 'The install command did not change that.';
      throw new BeachheadError('Conflict', `it has ${found ?? 'none'}. ${advice}`);
    },
    WITH_DOWNLOADS,
  );
}
