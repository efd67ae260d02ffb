/** Routes for what proxies do once they run: their clients and their caches. */
import { z } from 'zod';
import { clientSetupScript } from '../../model/client-setup';
import type { Fqdn } from '../../model/names';
import { proxyName, viewOfProxy, type ProxyRecord } from '../../model/proxy';
import { describeTargets, purgeRequest, warmRequest } from '../../model/proxy-jobs';
import { client, viewOfStatus, type StatusRecord } from '../../model/proxy-status';
import { accepted, proxyDetail } from '../../model/views';
import { accept, type OperatorParts, type Routes } from './routes';

export function cacheRoutes(app: Routes, { fleet, operations, revisions }: OperatorParts): void {
  const params = proxyName;
  const response = { 202: accepted };

  /** A proxy that may be running is asked for news first. If it gives none, its last report stands. */
  const latest = async (
    fqdn: Fqdn,
  ): Promise<{ record: ProxyRecord; status?: StatusRecord; online: boolean }> => {
    const [record, status] = await Promise.all([fleet.requireProxy(fqdn), fleet.statuses.get(fqdn)]);
    const likely = status !== undefined || record.current?.spec.node !== undefined;
    const online =
      likely &&
      (await operations.run<boolean>('inspectProxy', { fqdn }, `Inspect ${fqdn}`).catch(() => false));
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
        ...viewOfProxy({ ...record, current }),
        status: status && { online, ...viewOfStatus(status) },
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

  app.post(
    '/warmings',
    { schema: { summary: 'Fill caches with the newest packages', body: warmRequest, response } },
    async ({ body }, reply) => {
      await fleet.chosenProxies(body);
      if (body.tokenSecret !== undefined) await fleet.secrets.reveal('tokenSecret', body.tokenSecret);
      return accept(reply, {
        operation: await operations.start('warmProxies', body, `Warm ${describeTargets(body)}`),
      });
    },
  );

  app.post(
    '/purges',
    { schema: { summary: 'Drop all or a part of caches', body: purgeRequest, response } },
    async ({ body }, reply) => {
      await fleet.chosenProxies(body);
      return accept(reply, {
        operation: await operations.start('purgeProxies', body, `Purge ${describeTargets(body)}`),
      });
    },
  );
}
