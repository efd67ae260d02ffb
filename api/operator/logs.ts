import { z } from 'zod';
import { logsRequest } from '../../model/nodes/logs';
import { nodeRequest } from '../../model/nodes/record';
import { readLog } from '../../services/nodes/logs';
import { scopeOf } from './access';
import type { OperatorParts, Routes } from './routes';

export function logRoutes(app: Routes, parts: OperatorParts): void {
  app.get(
    '/nodes/:name/logs',
    {
      schema: {
        summary: "Read the log of a node's worker, or of one of its proxies",
        params: nodeRequest,
        querystring: logsRequest.omit({ name: true }),
        response: {
          200: z.object({
            name: z.string(),
            log: z.string(),
            next: z.string().optional().describe('The "since" that reads on. An old worker gives none.'),
          }),
        },
      },
    },
    async (request) => {
      const { params, query } = request;
      // The node keeps the last lines of a proxy that has since moved to another region.
      if (query.proxy) scopeOf(request).require({ kind: 'proxy', name: query.proxy });
      await parts.fleet.requireNode(params.name);
      return { ...params, ...(await readLog(parts, { ...params, ...query })) };
    },
  );
}
