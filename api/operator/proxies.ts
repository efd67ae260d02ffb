import { z } from 'zod';
import { linkTo } from '../../adapters/temporal/operations';
import { BeachheadError, noSuchProxy } from '../../model/errors';
import { proxyName, proxyRequest, viewOfProxy, type ProxyRecord } from '../../model/proxy';
import { checkSameProxy } from '../../model/proxy-plan';
import { accepted, proxyView } from '../../model/views';
import { accept, type OperatorParts, type Routes } from './routes';

export function proxyRoutes(app: Routes, { fleet, operations, planner }: OperatorParts): void {
  const params = proxyName;
  const response = { 202: accepted.extend({ fqdn: z.string() }) };

  const requireProxy = async (fqdn: string): Promise<ProxyRecord> => {
    const record = await fleet.proxies.get(fqdn);
    if (!record) throw noSuchProxy(fqdn);
    return record;
  };

  app.post(
    '/proxies',
    { schema: { summary: 'Onboard a proxy', body: proxyRequest, response } },
    async ({ body }, reply) => {
      const { fqdn } = body;
      const spec = await planner.specOfNew(body);
      const { current, draft } = (await fleet.proxies.get(fqdn)) ?? {};
      if (current) checkSameProxy(fqdn, current.spec, spec);
      else if (draft && (await operations.running(draft.operation))) {
        checkSameProxy(fqdn, draft.spec, spec);
        return accept(reply, { fqdn, operation: linkTo(draft.operation) });
      }
      return accept(reply, {
        fqdn,
        operation: await operations.start('onboardProxy', body, `Onboard ${fqdn}`),
      });
    },
  );

  app.get(
    '/proxies',
    { schema: { summary: 'List proxies', response: { 200: z.array(proxyView) } } },
    async () => (await fleet.proxies.all()).map(viewOfProxy),
  );

  app.get(
    '/proxies/:fqdn',
    { schema: { summary: 'Show a proxy', params, response: { 200: proxyView } } },
    async (request) => viewOfProxy(await requireProxy(request.params.fqdn)),
  );

  app.get(
    '/proxies/:fqdn/config',
    { schema: { summary: "Download a proxy's configuration tarball", params } },
    async ({ params: { fqdn } }, reply) => {
      const { current } = await requireProxy(fqdn);
      if (!current)
        throw new BeachheadError(
          'Conflict',
          `${fqdn} is still being onboarded. Try again when that has ended.`,
        );
      const tarball = await fleet.tarballs.get(fqdn, current.tarball.digest);
      return reply.type('application/gzip').header('cache-control', 'no-store').send(tarball);
    },
  );

  app.patch(
    '/proxies/:fqdn',
    { schema: { summary: 'Change a proxy', params, body: proxyRequest.omit({ fqdn: true }), response } },
    async ({ params: { fqdn }, body }, reply) => {
      const { current, draft } = await requireProxy(fqdn);
      if (!current) {
        const advice = `Wait for ${draft?.operation ?? 'that'}, or cancel it.`;
        throw new BeachheadError('Conflict', `${fqdn} is still being onboarded. ${advice}`);
      }
      await planner.change({ fqdn, ...body });
      return accept(reply, {
        fqdn,
        operation: await operations.start('updateProxy', { fqdn, ...body }, `Change ${fqdn}`),
      });
    },
  );

  app.delete(
    '/proxies/:fqdn',
    { schema: { summary: 'Remove a proxy', params, response } },
    async ({ params: { fqdn } }, reply) => {
      await requireProxy(fqdn);
      return accept(reply, {
        fqdn,
        operation: await operations.start('removeProxy', { fqdn }, `Remove ${fqdn}`),
      });
    },
  );
}
