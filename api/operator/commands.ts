import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import { CommandRecords, noSuchCommand } from '../../adapters/store/commands';
import { commandId, commandOutput, commandProgress } from '../../model/nodes/commands';
import { nodeName } from '../../model/values/names';
import { outputOf, startCommand } from '../../services/nodes/access/commands';
import { askerOf, scopeOf, tokenDigestOf } from './access';
import { noteInAudit } from './audit-details';
import type { OperatorParts, Routes } from './routes';
import type { Starters } from './starting';

export function commandStarters(parts: OperatorParts): Starters {
  return {
    async runCommand(form, { request }) {
      const asker = { ...askerOf(request), token: tokenDigestOf(request) };
      const { operation, nodes } = await startCommand(parts, form, asker);
      noteInAudit(request, { sites: nodes });
      return { operation };
    },
  };
}

export function commandRoutes(app: Routes, { fleet }: OperatorParts): void {
  const params = z.object({ id: commandId });

  /** A command that was also for other nodes than the caller's is not found. */
  const recordsFor = async (
    request: FastifyRequest,
    id: string,
  ): Promise<{ records: CommandRecords; stored: Awaited<ReturnType<CommandRecords['request']>> }> => {
    const records = new CommandRecords(fleet, id);
    const stored = await records.request();
    const scope = scopeOf(request);
    if (stored.nodes.every((name) => scope.has({ kind: 'node', name }) && !scope.isInSharedCluster(name)))
      return { records, stored };
    throw noSuchCommand(id);
  };

  app.get(
    '/commands/:id',
    {
      schema: {
        summary: "List a command's nodes, and those that have reported",
        params,
        response: { 200: commandProgress },
      },
    },
    async (request) => {
      const { records, stored } = await recordsFor(request, request.params.id);
      return { nodes: stored.nodes, reported: await records.endings.names() };
    },
  );

  app.get(
    '/commands/:id/line',
    {
      schema: {
        summary: "Read a command's program and arguments",
        params,
        response: { 200: z.object({ command: z.array(z.string()) }) },
      },
    },
    async (request) => {
      const { records, stored } = await recordsFor(request, request.params.id);
      return { command: records.wordsOf(stored) };
    },
  );

  app.get(
    '/commands/:id/nodes/:name',
    {
      schema: {
        summary: "Read a command's output on one node",
        params: params.extend({ name: nodeName }),
        response: { 200: commandOutput },
      },
    },
    async (request) => {
      const { id, name } = request.params;
      await recordsFor(request, id);
      return outputOf(fleet, id, name);
    },
  );
}
