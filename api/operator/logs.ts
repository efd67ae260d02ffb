import { z } from 'zod';
import { logsRequest, nodeRequest } from '../../model/nodes/record';
import { logOf } from './inspection';
import type { OperatorParts, Routes } from './routes';

export function logRoutes(app: Routes, parts: OperatorParts): void {
  app.get(
    '/nodes/:name/logs',
    {
      schema: {
        summary: "Read the log of a node's worker, or of one of its proxies",
        params: nodeRequest,
        querystring: logsRequest.omit({ name: true }),
        response: { 200: z.object({ name: z.string(), log: z.string() }) },
      },
    },
    async ({ params: { name }, query }) => {
      await parts.fleet.requireNode(name);
      return { name, log: await logOf(parts, { name, ...query }) };
    },
  );
}
