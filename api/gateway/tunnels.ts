/** A node's end of a tunnel, and the calls by which servers pass a tunnel to each other. */
import type { Socket } from 'node:net';
import { z } from 'zod';
import { randomId } from '../../model/certificates/identity';
import { tunnelFailure, tunnelId, tunnelTarget } from '../../model/nodes/tunnels';
import { nodeName } from '../../model/values/names';
import { PEER_TUNNELS_PATH } from '../../services/nodes/access/tunnels';
import type { Services } from '../../services/services';
import { requireUpgrade } from '../tunnel-upgrades';
import type { Callers } from './callers';
import type { ConnectionLimiter } from './connection-limiter';
import type { GatewayRequest, GatewayRoutes } from './routes';

export function tunnelRoutes(
  app: GatewayRoutes,
  { tunnels }: Services,
  callers: Callers,
  connections: ConnectionLimiter,
): void {
  const params = z.object({ id: tunnelId });
  const outcome = z.object({ failure: tunnelFailure.optional() });
  /** An admin asked for each tunnel. If they counted against the node, many would displace its standby connection. */
  const uncounted = (accept: () => Promise<Socket>) => async (): Promise<Socket> => {
    const wire = await accept();
    connections.release(wire);
    return wire;
  };
  const onRequest = ({ headers }: GatewayRequest): Promise<void> =>
    Promise.resolve().then(() => {
      tunnels.peers.authenticate(headers.authorization);
    });

  app.get('/v1/tunnels/:id', { schema: { params, querystring: outcome } }, async (request, reply) => {
    const { name, incarnation } = await callers.identify(request, 'node');
    const arrival = { ...request.params, ...request.query, name, incarnation };
    await tunnels.takeFromNode(arrival, uncounted(requireUpgrade(request, reply)));
  });

  app.post(
    PEER_TUNNELS_PATH,
    { onRequest, schema: { body: params.extend({ node: nodeName, target: tunnelTarget }) } },
    ({ body }) => ({ isHere: tunnels.order(body) }),
  );

  app.get(
    `${PEER_TUNNELS_PATH}/:id`,
    { onRequest, schema: { params, querystring: outcome.extend({ name: nodeName, incarnation: randomId }) } },
    (request, reply) =>
      tunnels.take({ ...request.params, ...request.query }, uncounted(requireUpgrade(request, reply))),
  );
}
