/** What an entry of the audit trail says about a request, beyond who made it. */
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { AuditedChange, AuditEntry } from '../../model/fleet/audit';
import { changesBetween, keptChange } from '../../model/fleet/audited-changes';
import { ignoreDamage } from '../../model/fleet/damage';
import type { PlanView } from '../../model/fleet/file/changes';
import { accessOf } from '../../services/nodes/access/permission';
import type { Services } from '../../services/services';
import type { AuditedOutcome } from '../auditing';
import type { Routes } from './routes';

type Details = Pick<AuditEntry, 'subject' | 'sites' | 'changes'>;

/** Those of a parsed request that name things. */
type Names = Partial<
  Record<'name' | 'fqdn' | 'node' | 'cluster' | 'initNode' | 'selector', string | null> &
    Record<'nodes' | 'fqdns', string[]>
>;

type Reader = (services: Services, subject: string, names: Names) => Promise<object | undefined>;

const nothing: Reader = () => Promise.resolve(undefined);

const node: Reader = async ({ fleet }, name) => {
  const [settings, uplink, { access }] = await Promise.all([
    fleet.nodeSettings.get(name),
    fleet.nodeHttpProxies.get(name),
    accessOf(fleet, name),
  ]);
  return { ...settings, format: undefined, httpProxy: uplink?.httpProxy, access };
};

const proxy: Reader = async ({ fleet }, fqdn) => (await fleet.proxies.get(fqdn))?.current?.spec;

const cluster: Reader = async ({ fleet }, name) => {
  const { driver, initNode, configuration } = (await fleet.clusters.records.get(name)) ?? {};
  return { driver, initNode, configuration };
};

const member: Reader = async ({ fleet }, _, names) => {
  const { member: found } = (await fleet.clusters.of(names.node ?? '')) ?? {};
  return found && { node: found.name, ...found.settings };
};

const token: Reader = async ({ fleet }, name) => {
  const found = (await fleet.apiTokens.list()).find((each) => each.name === name);
  return found && { role: found.role, selector: found.selector };
};

/** The routes that set something, each with the way to read what is there. */
const SETTINGS_OF: Partial<Record<string, Reader>> = {
  'POST /nodes': nothing,
  'PATCH /nodes/:name': node,
  'DELETE /nodes/:name': node,
  'POST /invitations': nothing,
  'POST /proxies': proxy,
  'POST /proxy-imports': nothing,
  'PATCH /proxies/:fqdn': proxy,
  'DELETE /proxies/:fqdn': proxy,
  'POST /clusters': cluster,
  'PATCH /clusters/:name': cluster,
  'DELETE /clusters/:name': cluster,
  'POST /clusters/:name/upgrade': nothing,
  'PUT /clusters/:name/members/:node': member,
  'DELETE /clusters/:name/members/:node': member,
  'POST /tokens': nothing,
  'DELETE /tokens/:name': token,
  'PUT /uyuni': ({ fleet }) => fleet.uyuni(),
};

const noted = new WeakMap<FastifyRequest, Details>();

/** For what only a route's handler knows, such as the sites that a selector chose. */
export function noteInAudit(request: FastifyRequest, details: Details): void {
  noted.set(request, { ...noted.get(request), ...details });
}

export function detailsOfPlan({ changes: planned }: Pick<PlanView, 'changes'>): Details {
  const changes = planned.flatMap(({ kind, name: subject, action, fields }): AuditedChange[] => [
    ...(action === 'change'
      ? []
      : [{ subject, field: kind, [action === 'add' ? 'after' : 'before']: subject }]),
    ...fields.map(({ field, from, to }) => keptChange({ subject, field, before: from, after: to })),
  ]);
  return { sites: [...new Set(planned.map(({ name }) => name))], changes };
}

/** Reads the settings that a request is about to change, before its handler runs. */
export function noteDetails(app: Routes, services: Services): void {
  app.addHook('preHandler', async (request) => {
    const { method, routeOptions, body, params } = request;
    if (method === 'GET') return;
    const names: Names = { ...(routeOptions.schema?.body ? (body as object) : {}), ...(params as object) };
    const { name, fqdn, ...fields } = names;
    const subject = fqdn ?? name ?? names.selector ?? undefined;
    const sites = [names.node, names.cluster, names.initNode, names.nodes, names.fqdns].flatMap(
      (each) => each ?? [],
    );
    const read = SETTINGS_OF[`${method} ${routeOptions.url?.slice(app.prefix.length) ?? ''}`];
    // A removal must work on a damaged record too.
    const current = await read?.(services, subject ?? '', names).catch(ignoreDamage);
    const changes = read && changesBetween(current, method === 'DELETE' ? undefined : fields);
    noteInAudit(request, { subject, changes, sites: sites.length > 0 ? sites : undefined });
  });
}

export function outcomeOf(request: FastifyRequest, reply: FastifyReply): AuditedOutcome {
  const [, operation] = /\/operations\/(.+)/.exec(String(reply.getHeader('location'))) ?? [];
  return {
    // A body that was refused may hold anything, such as a password in the wrong field.
    ...(reply.statusCode < 300 && noted.get(request)),
    status: reply.statusCode,
    operation: operation && decodeURIComponent(operation),
  };
}
