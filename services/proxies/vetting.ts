/** Whether a caller may add or change a proxy as it asks. */
import { checkPlacement } from '../../model/fleet/confinement';
import { checkSecretsOfProxy, checkUpstream, withUpstreamFixed } from '../../model/fleet/privileges';
import type { Asker } from '../../model/fleet/scope';
import type { ProxyRequest } from '../../model/proxies/record';
import type { ProxySpec } from '../../model/proxies/setting-schemas';
import type { Services } from '../services';

/** Call it before the planner, whose errors would tell which secrets and nodes exist. */
export async function vetProxyRequest(
  { fleet }: Pick<Services, 'fleet'>,
  { caller, scope }: Asker,
  request: ProxyRequest,
): Promise<void> {
  checkPlacement(scope, request);
  checkSecretsOfProxy(caller, request, (await fleet.proxies.get(request.fqdn))?.current?.spec);
}

/** Call it with what the planner has made of the request. Returns the workflow's input. */
export async function vetProxySpec<Request extends ProxyRequest>(
  { fleet, planner }: Pick<Services, 'fleet' | 'planner'>,
  { caller }: Asker,
  request: Request,
  specs: { before?: ProxySpec; after: ProxySpec },
): Promise<Request> {
  if (caller.role === 'admin') return request;
  const [uyuni, parent] = await Promise.all([fleet.uyuni(), planner.parentRecord(specs.after.server)]);
  const above = parent?.current?.spec.uyuni ? parent.current.spec : undefined;
  const servers = [
    ...(uyuni ? [uyuni.url] : []),
    ...(parent && above ? [new URL(`https://${parent.fqdn}:${above.httpsPort}`).origin] : []),
  ];
  checkUpstream(caller, specs, { servers, ca: uyuni?.ca });
  return withUpstreamFixed(caller, request, specs.after);
}
