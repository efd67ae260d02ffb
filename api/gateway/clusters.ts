/** What a node in a cluster tells the server, and fetches from it. */

import { sealFor } from '../../adapters/pki/sealing';
import { quorumOf, quorateManagerOf } from '../../model/clusters/quorum';
import { reconcileTasksOf } from '../../model/clusters/reconcile-tasks';
import { managersOf, type ClusterRecord, type Member } from '../../model/clusters/record';
import {
  clusterCheckIn,
  type ClusterNews,
  type MemberReport,
  type Reports,
} from '../../model/clusters/reports';
import { BeachheadError, messageOf } from '../../model/errors';
import { roleConfigurationFor } from '../../services/clusters/role-configuration';
import type { Services } from '../../services/services';
import type { Callers } from './callers';
import type { GatewayRoutes } from './routes';
import { transferRoutes } from './transfers';

export function clusterRoutes(
  app: GatewayRoutes,
  { fleet, operations, log }: Services,
  callers: Callers,
): void {
  const { clusters } = fleet;
  transferRoutes(app, fleet, callers);

  const reportsOfManagers = (record: ClusterRecord): Promise<Reports> =>
    clusters.currentReports(record, managersOf(record));

  const startReconcileTasks = async (
    record: ClusterRecord,
    member: Member,
    report: MemberReport,
  ): Promise<void> => {
    const others = report.moved && (await reportsOfManagers(record));
    for (const task of reconcileTasksOf(record, member, report, others)) {
      // A join that is still running reconciles its own node.
      if (
        task.type === 'settleMember' &&
        (await operations.running((await fleet.requireNode(member.name)).join.operation))
      )
        continue;
      await operations.startReconcileTask(task, member.enrolledAt);
    }
  };

  app.post(
    '/v1/cluster/check-in',
    { schema: { body: clusterCheckIn } },
    async (request): Promise<ClusterNews> => {
      const { order, report } = request.body;
      // A node is revoked at the start of its removal, and must still be able to learn that it should leave its
      // cluster.
      const revoked = await callers.revokedNode(request);
      const dismissal = revoked && (await clusters.memberships.get(revoked.name))?.dismissal;
      if (dismissal?.enrolledAt === order.enrolledAt) return { dismissal };

      const { name } = await callers.identify(request, 'node');
      const found = await clusters.of(name);
      // Without a stored dismissal, an unknown member is not told to leave: the store may be from an old backup.
      if (found?.member.enrolledAt !== order.enrolledAt)
        return { dismissal: (await clusters.memberships.get(name))?.dismissal };

      const { record, member } = found;
      await clusters.reports.put(name, { format: 1, at: Date.now(), enrolledAt: order.enrolledAt, report });
      // Do not await this: a manager must learn of a newer generation even while Temporal is down.
      startReconcileTasks(record, member, report).catch((error: unknown) => {
        log.warn(messageOf(error));
      });
      const behind = member.state === 'stale' && !record.recovering;
      // A restore gives the survivor the id of the backup's node, so the record has none for that node.
      const id = member.id ?? (report.held?.clusterId === record.id ? report.held?.id : undefined);
      const manager =
        member.role === 'agent' ? quorateManagerOf(record, await reportsOfManagers(record)) : undefined;
      return {
        superseded: behind && id !== undefined ? { id, generation: record.generation } : undefined,
        health: manager && quorumOf(manager.peers),
      };
    },
  );

  // "kit" is the route's public name for a node's role configuration.
  app.get('/v1/cluster/kit', async (request, reply) => {
    const { name, certificate } = await callers.identify(request, 'node');
    const found = await clusters.of(name);
    if (!found) throw new BeachheadError('Refused', `${name} is in no cluster.`);
    const roleConfiguration = await roleConfigurationFor(fleet, found.record, found.member);
    return reply
      .type('application/octet-stream')
      .send(sealFor(certificate, Buffer.from(JSON.stringify(roleConfiguration))));
  });
}
