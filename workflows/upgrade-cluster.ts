import { kubernetesVersion } from '../model/cluster/kubeadm-file';
import { upgradeRequest } from '../model/cluster/requests';
import { upgradeOrder } from '../model/cluster/upkeep';
import type { ClusterResult } from '../model/cluster/views';
import { BeachheadError, invalid } from '../model/errors';
import type { NodeName } from '../model/names';
import { parseInput } from '../model/parse';
import { Cluster } from './lib/cluster';
import { awaitHealth } from './lib/health';
import { Runbook } from './lib/runbook';
import { checked } from './lib/site-calls';

/** Upgrades Kubernetes in place, one node at a time. It stops at the first failure, and can then be run again. */
export async function upgradeCluster(input: unknown): Promise<ClusterResult & { version: string }> {
  const { name, version } = parseInput(upgradeRequest, input);
  const run = new Runbook(`Upgrade ${name} to ${version}`, {});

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
    // A host that lacks it should be found before any other has been changed.
    for (const member of members) await provideKubeadm(cluster, member.name, version, install);

    const warnings: string[] = [];
    for (const [index, { name: node }] of members.entries()) {
      const kubelet = await cluster.on(node, `Upgrade ${node}`, (site, order) =>
        checked(
          kubernetesVersion.optional(),
          site.upgradeMember({ order, version, install, documents, first: index === 0 }),
        ),
      );
      if (kubelet !== version)
        warnings.push(
          `The kubelet of ${node} is still ${kubelet ?? 'unknown'}. Install ${version} there, and restart it.`,
        );
      await awaitHealth(cluster, `See that every node is well, with ${node} upgraded`);
    }
    return { name, version, warnings };
  });
}

function provideKubeadm(
  cluster: Cluster,
  node: NodeName,
  version: string,
  install: string | undefined,
): Promise<void> {
  return cluster.on(node, `See that ${node} has kubeadm ${version}`, async (site, order) => {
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
  });
}
