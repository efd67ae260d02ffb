/** Routes that add, change and remove proxies, and read their records. */
import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import type { Stash } from '../../adapters/store/credentials';
import { linkTo } from '../../adapters/temporal/operation-views';
import { proxiesWithin, withOwnLabels } from '../../model/fleet/confinement';
import type { Asker } from '../../model/fleet/scope';
import type { Targets } from '../../model/proxies/jobs';
import { checkSameProxy } from '../../model/proxies/plan';
import { proxyName, type ProxyForm, type ProxyRequest } from '../../model/proxies/record';
import { idOf } from '../../model/values/names';
import { listedProxy, type Accepted } from '../../model/views';
import { requireUnknownProxy } from '../../services/fleet/unknown-sites';
import { tarballToRun } from '../../services/proxies/download';
import { chosenProxies } from '../../services/proxies/selection';
import { vetProxyRequest } from '../../services/proxies/vetting';
import { askerOf, scopeOf } from './access';
import { noteInAudit } from './audit-details';
import { formFrom, requestFrom } from './proxy-forms';
import { asDownload, type OperatorParts, type Routes } from './routes';
import type { Starters } from './starting';

export function proxyStarters(parts: OperatorParts): Starters {
  const { fleet, operations, planner } = parts;

  /** Repeating a request while its onboarding still runs returns the running operation. */
  const onboard = async <Input extends ProxyRequest>(
    { request, stash }: { request: Input; stash: Stash },
    start: (input: Input) => Promise<Accepted>,
  ): Promise<Accepted & { fqdn: string }> => {
    const { fqdn } = request;
    const spec = await planner.specOfNew(request, stash);
    // A sleeping node starts its worker while the server makes the tarball, and not only once the first step is due.
    if (spec.node !== undefined) parts.presence.wake(idOf({ kind: 'node', name: spec.node }));
    const { current, draft } = (await fleet.proxies.get(fqdn)) ?? {};
    if (current) checkSameProxy(fqdn, current.spec, spec);
    else if (draft && (await operations.running(draft.operation))) {
      checkSameProxy(fqdn, draft.spec, spec);
      return { fqdn, operation: linkTo(draft.operation) };
    }
    await stash.save();
    return { fqdn, ...(await start(request)) };
  };

  const choose = async (request: FastifyRequest, targets: Targets): Promise<void> => {
    noteInAudit(request, { sites: (await chosenProxies(fleet, targets)).chosen.map(({ fqdn }) => fqdn) });
  };

  const vetted = async (asker: Asker, form: ProxyForm): ReturnType<typeof requestFrom> => {
    await vetProxyRequest(parts, asker, form);
    return requestFrom(parts, form);
  };

  return {
    async onboardProxy(form, { start, request }) {
      const asker = askerOf(request);
      return onboard(await vetted(asker, withOwnLabels(asker.scope, form)), start);
    },

    async importProxy({ tarball, ...changes }, { start, request }) {
      const asker = askerOf(request);
      const { form, registration, warnings } = await formFrom(Buffer.from(tarball, 'base64'), changes);
      const { request: asked, stash } = await vetted(asker, withOwnLabels(asker.scope, form));
      const input = { ...asked, registrationSecret: stash.hold(JSON.stringify(registration)) };
      return { ...(await onboard({ request: input, stash }, start)), warnings };
    },

    async updateProxy(form, { start, request }) {
      await fleet.requireOnboarded(form.fqdn);
      const { request: input, stash } = await vetted(askerOf(request), form);
      await planner.change(input, stash);
      await stash.save();
      return { fqdn: form.fqdn, ...(await start(input)) };
    },

    async adoptProxy(input, { start }) {
      await requireUnknownProxy(fleet, input.fqdn);
      return start(input);
    },

    async removeProxy(input, { start }) {
      await fleet.requireOnRecord({ kind: 'proxy', name: input.fqdn });
      return { ...input, ...(await start(input)) };
    },

    async warmProxies(form, { start, request }) {
      const input = proxiesWithin(scopeOf(request), form);
      await choose(request, input);
      if (input.tokenSecret !== undefined) await fleet.secrets.reveal('tokenSecret', input.tokenSecret);
      return start(input);
    },

    async purgeProxies(form, { start, request }) {
      const input = proxiesWithin(scopeOf(request), form);
      await choose(request, input);
      return start(input);
    },
  };
}

export function proxyRoutes(app: Routes, parts: OperatorParts): void {
  const { fleet } = parts;
  const params = proxyName;

  app.get(
    '/proxies',
    { schema: { summary: 'List proxies', response: { 200: z.array(listedProxy) } } },
    async (request) => (await parts.overview.proxies(scopeOf(request))).map(({ view }) => view),
  );

  app.get(
    '/proxies/:fqdn',
    { schema: { summary: "Show a proxy's record", params, response: { 200: listedProxy } } },
    async (request) => {
      const record = await fleet.requireProxy(request.params.fqdn);
      return parts.overview.proxy({ ...record, current: await parts.revisions.interim.currentOf(record) });
    },
  );

  app.get(
    '/proxies/:fqdn/config',
    {
      schema: { summary: "Download a proxy's configuration tarball", params },
    },
    async ({ params: { fqdn } }, reply) => {
      const tarball = await tarballToRun(parts, fqdn);
      return reply.headers(asDownload(`${fqdn}.tar.gz`)).send(tarball);
    },
  );
}
