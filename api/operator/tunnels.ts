import { z } from 'zod';
import { nodeRequest } from '../../model/nodes/record';
import { TUNNEL_PROTOCOL, tunnelTarget } from '../../model/nodes/tunnels';
import { requireUpgrade } from '../tunnel-upgrades';
import { tokenDigestOf } from './access';
import type { OperatorParts, Routes } from './routes';

export function tunnelRoutes(app: Routes, { tunnels }: OperatorParts): void {
  app.get(
    '/nodes/:name/tunnels/:port',
    {
      schema: {
        summary: "Open a tunnel to a node's port",
        description: `Send "Connection: upgrade" and "Upgrade: ${TUNNEL_PROTOCOL}".`,
        params: nodeRequest.extend({ port: tunnelTarget }),
        response: { 101: z.undefined() },
      },
    },
    async (request, reply) => {
      const { name: node, port } = request.params;
      await tunnels.open({ node, token: tokenDigestOf(request) }, port, requireUpgrade(request, reply));
    },
  );
}
