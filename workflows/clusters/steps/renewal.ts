import type { Job, Outcome } from '../../../model/certificates/requests';
import { isDue } from '../../../model/clusters/maintenance';
import { managersOf, type Member } from '../../../model/clusters/record';
import type { Runbook } from '../../lib/runbook';
import { Cluster } from './cluster';
import { awaitHealth } from './health';

/** Renews kubeadm's certificates, one manager at a time. The caller holds the cluster's lock. */
export async function renewCluster(run: Runbook, { name, reason }: Job): Promise<Outcome['state']> {
  const cluster = await Cluster.read(run, name);
  const reports = await cluster.observeAll();
  const managers = managersOf(cluster.record);
  const holders = managers.filter((each) => each.state !== 'stale' && reports.get(each.name)?.certificate);
  const due = holders.filter((each) => reason === 'asked' || isDue(reports.get(each.name), Date.now()));
  const renew = ({ name: node }: Member): Promise<void> =>
    cluster.on(node, `Renew the certificates of ${node}, and restart its control plane`, (site, order) =>
      site.renewControlPlane({ order }),
    );

  // Renew expired managers all at once, with no health check. They serve nobody, and none of them becomes healthy until
  // a majority is renewed.
  const expired = due.filter((each) => (reports.get(each.name)?.certificate?.notAfter ?? 0) < Date.now());
  await Promise.all(expired.map(renew));
  for (const member of due.filter((each) => !expired.includes(each))) {
    await awaitHealth(cluster, 'See that every manager is well', managers);
    await renew(member);
  }
  return holders.length === managers.length ? 'renewed' : 'offline';
}
