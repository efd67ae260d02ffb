/** Routes for what proxies do once they run: their clients and their caches. */
import { z } from 'zod';
import { clientSetupScript } from '../../model/proxies/client-setup';
import { proxyName, viewOfProxy, type ProxyRecord } from '../../model/proxies/record';
import { client, type StatusRecord } from '../../model/proxies/status';
import type { Fqdn } from '../../model/values/names';
import { proxyDetail } from '../../model/views';
import type { OperatorParts, Routes } from './routes';

export function cacheRoutes(app: Routes, { fleet, operations, overview, revisions }: OperatorParts): void {
  const params = proxyName;

  /** Asks a proxy that may be running for a new report. If it does not answer, its last report is used. */
  const latest = async (
    fqdn: Fqdn,
  ): Promise<{ record: ProxyRecord; status?: StatusRecord; online: boolean }> => {
    const [record, status] = await Promise.all([fleet.requireProxy(fqdn), fleet.statuses.get(fqdn)]);
    const likely = status !== undefined || record.current?.spec.node !== undefined;
    const online = likely && (await operations.run('inspectProxy', { fqdn }).catch(() => false));
    return { record, status: online ? await fleet.statuses.get(fqdn) : status, online };
  };

  app.get(
    '/proxies/:fqdn/status',
    {
      schema: {
        summary: "Show a proxy's record, and ask it how it is doing",
        params,
        response: { 200: proxyDetail },
      },
    },
    async (request) => {
      const { record, status, online } = await latest(request.params.fqdn);
      const current = await revisions.interim.currentOf(record);
      return {
        ...(await overview.proxy({ ...record, current })),
        status: status && { online, ...overview.report(record.fqdn, status) },
      };
    },
  );

  app.get(
    '/proxies/:fqdn/clients',
    {
      schema: {
        summary: "List a proxy's clients, the most recent first",
        params,
        response: { 200: z.array(client) },
      },
    },
    async (request) => (await latest(request.params.fqdn)).status?.clients ?? [],
  );

  app.get(
    '/proxies/:fqdn/client-setup',
    {
      schema: {
        summary: 'Get a script that points a client at a proxy',
        params,
        response: { 200: z.object({ fqdn: z.string(), script: z.string() }) },
      },
    },
    async ({ params: { fqdn } }) => {
      const record = await fleet.requireOnboarded(fqdn);
      const { spec, certificate } = record.current;
      const roots = (await fleet.authorities.read()).forClientsOf(
        spec,
        fleet.authorities.rootOf(record.current),
      );
      return {
        fqdn,
        script: clientSetupScript(viewOfProxy(record), certificate ? roots : []),
      };
    },
  );
}
