/** Whether a caller may add or change a proxy as it asks. */
import { normaliseBundle } from '../../adapters/pki/certificates';
import { checkPlacement } from '../../model/fleet/confinement';
import { checkSecretsOfProxy, checkUpstream } from '../../model/fleet/privileges';
import type { Asker } from '../../model/fleet/scope';
import type { ProxyRequest } from '../../model/proxies/record';
import type { Services } from '../services';

/** Call it before the planner, whose errors would tell which secrets and nodes exist. */
export async function vetProxyRequest(
  { fleet, overview, planner }: Services,
  { caller, scope }: Asker,
  request: ProxyRequest,
): Promise<void> {
  checkPlacement(scope, request);
  const specOf = async (fqdn: string) => (await fleet.proxies.get(fqdn))?.current?.spec;
  const before = await specOf(request.fqdn);
  checkSecretsOfProxy(caller, request, before);
  if (caller.role === 'admin') return;

  const [uyuni, proxies] = await Promise.all([fleet.uyuni(), overview.proxies(scope)]);
  const views = proxies.map(({ view }) => view);
  // A list has no CAs, so one proxy with the same parent is read for its CA.
  const sibling = views.find(({ server }) => server === (request.server ?? before?.server));
  checkUpstream({ ...request, serverCa: request.serverCa && normaliseBundle('serverCa', request.serverCa) }, [
    ...views,
    before,
    sibling && (await specOf(sibling.fqdn)),
    planner.defaults,
    { server: uyuni?.url, serverCa: uyuni?.ca },
  ]);
}
