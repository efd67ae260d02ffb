/** How a site learns the gateway's present addresses and its HTTP proxy, and reports which of them work. */
import { uplinkReport } from '../../model/sites/uplinks';
import type { Services } from '../../services/services';
import type { Callers } from './callers';
import type { GatewayRoutes } from './routes';

export function uplinkRoutes(app: GatewayRoutes, { uplinks }: Services, callers: Callers): void {
  /** Open to all, because a site must find the gateway before it can enrol or renew an expired certificate. */
  app.post('/v1/ping', { config: { duringHold: true } }, () => ({}));

  app.post('/v1/uplink', async (request) => uplinks.wantedBy(await callers.identify(request, 'site')));

  app.post('/v1/uplink/report', { schema: { body: uplinkReport } }, async (request) => {
    await uplinks.record(await callers.identify(request, 'site'), request.body);
    return {};
  });
}
