/** Routes that answer from the store alone, without waiting for any site. The web page polls these. */
import { ignoreDamage } from '../../model/fleet/damage';
import { pageOf, systemsPage, systemsQuery } from '../../model/fleet/systems';
import { proxyName } from '../../model/proxies/record';
import { reportView } from '../../model/proxies/status';
import { scopeOf } from './access';
import type { OperatorParts, Routes } from './routes';

export function overviewRoutes(app: Routes, { fleet, overview }: OperatorParts): void {
  app.get(
    '/systems',
    {
      schema: {
        summary: 'List clusters, nodes and proxies, those that need attention first',
        querystring: systemsQuery,
        response: { 200: systemsPage },
      },
    },
    async (request) => pageOf(await overview.systems(undefined, scopeOf(request)), request.query),
  );

  app.get(
    '/proxies/:fqdn/report',
    {
      schema: {
        summary: "Show a proxy's last report, with its counts by day",
        params: proxyName,
        response: { 200: reportView },
      },
    },
    async ({ params: { fqdn } }) => {
      const [, last, newest] = await Promise.all([
        fleet.requireProxy(fqdn),
        fleet.statuses.get(fqdn),
        fleet.bootTrees.newest().catch(ignoreDamage),
      ]);
      return {
        status: last && overview.report(fqdn, last),
        clients: last?.clients ?? [],
        days: last?.days ?? [],
        newestSnapshot: newest?.snapshot,
      };
    },
  );
}
