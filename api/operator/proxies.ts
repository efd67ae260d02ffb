/** Routes that add, change and remove proxies, and read their records. */
import { z } from 'zod';
import type { Stash } from '../../adapters/store/credentials';
import { linkTo } from '../../adapters/temporal/operations';
import { MAX_BYTES } from '../../model/limits';
import { proxyForm, proxyName, type ProxyRequest } from '../../model/proxy';
import { checkSameProxy } from '../../model/proxy-plan';
import { accepted, proxyView, type OperationLink } from '../../model/views';
import { formFrom, requestFrom } from './proxy-forms';
import { accept, asDownload, type OperatorParts, type Routes } from './routes';

export function proxyRoutes(app: Routes, parts: OperatorParts): void {
  const { fleet, operations, planner } = parts;
  const params = proxyName;
  const changes = proxyForm.omit({ fqdn: true });
  const response = { 202: accepted.extend({ fqdn: z.string() }) };

  /** The same request while the first still runs gives that one's operation. */
  const onboard = async (
    verb: 'Onboard' | 'Import',
    request: ProxyRequest,
    stash: Stash,
  ): Promise<OperationLink> => {
    const { fqdn } = request;
    const spec = await planner.specOfNew(request, stash);
    const { current, draft } = (await fleet.proxies.get(fqdn)) ?? {};
    if (current) checkSameProxy(fqdn, current.spec, spec);
    else if (draft && (await operations.running(draft.operation))) {
      checkSameProxy(fqdn, draft.spec, spec);
      return linkTo(draft.operation);
    }
    await stash.save();
    return operations.start(`${verb.toLowerCase()}Proxy`, request, `${verb} ${fqdn}`);
  };

  app.post(
    '/proxies',
    { schema: { summary: 'Onboard a proxy', body: proxyForm, response } },
    async ({ body }, reply) => {
      const { request, stash } = await requestFrom(parts, body);
      return accept(reply, { fqdn: body.fqdn, operation: await onboard('Onboard', request, stash) });
    },
  );

  app.post(
    '/proxy-imports',
    {
      bodyLimit: 2 * MAX_BYTES.tarball,
      schema: {
        summary: 'Take over a proxy from the tarball that Uyuni made for it',
        body: changes.extend({ tarball: z.base64('must be the file in base64') }),
        response: { 202: response[202].extend({ warnings: z.array(z.string()) }) },
      },
    },
    async ({ body: { tarball, ...wishes } }, reply) => {
      const { form, registration, warnings } = await formFrom(Buffer.from(tarball, 'base64'), wishes);
      const { request, stash } = await requestFrom(parts, form);
      const order = { ...request, registrationSecret: stash.hold(JSON.stringify(registration)) };
      return accept(reply, { fqdn: form.fqdn, operation: await onboard('Import', order, stash), warnings });
    },
  );

  app.get(
    '/proxies',
    { schema: { summary: 'List proxies', response: { 200: z.array(proxyView) } } },
    async () => (await parts.overview.proxies()).map(({ view }) => view),
  );

  app.get(
    '/proxies/:fqdn',
    { schema: { summary: "Show a proxy's record", params, response: { 200: proxyView } } },
    async (request) => {
      const record = await fleet.requireProxy(request.params.fqdn);
      return parts.overview.proxy({ ...record, current: await parts.revisions.interim.currentOf(record) });
    },
  );

  app.get(
    '/proxies/:fqdn/config',
    {
      config: { effect: 'reveals' },
      schema: { summary: "Download a proxy's configuration tarball", params },
    },
    async ({ params: { fqdn } }, reply) => {
      const { current } = await fleet.requireOnboarded(fqdn);
      const tarball = await fleet.tarballs.get(fqdn, current.tarball.digest);
      return reply.headers(asDownload(`${fqdn}.tar.gz`)).send(tarball);
    },
  );

  app.patch(
    '/proxies/:fqdn',
    { schema: { summary: 'Change a proxy', params, body: changes, response } },
    async ({ params: { fqdn }, body }, reply) => {
      await fleet.requireOnboarded(fqdn);
      const { request, stash } = await requestFrom(parts, { fqdn, ...body });
      await planner.change(request, stash);
      await stash.save();
      return accept(reply, {
        fqdn,
        operation: await operations.start('updateProxy', request, `Change ${fqdn}`),
      });
    },
  );

  app.delete(
    '/proxies/:fqdn',
    { schema: { summary: 'Remove a proxy', params, response } },
    async ({ params: { fqdn } }, reply) => {
      await fleet.requireProxy(fqdn);
      return accept(reply, {
        fqdn,
        operation: await operations.start('removeProxy', { fqdn }, `Remove ${fqdn}`),
      });
    },
  );
}
