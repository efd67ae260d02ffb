import { z } from 'zod';
import { CommandRecords } from '../../adapters/store/commands';
import { commandId, commandOutput, commandProgress } from '../../model/nodes/commands';
import { nodeName } from '../../model/values/names';
import { outputOf, startCommand } from '../../services/nodes/access/commands';
import { tokenDigestOf } from './access';
import type { OperatorParts, Routes } from './routes';
import type { Starters } from './starting';

export function commandStarters(parts: OperatorParts): Starters {
  return {
    runCommand: async (form, { request }) => ({
      operation: await startCommand(parts, form, tokenDigestOf(request)),
    }),
  };
}

export function commandRoutes(app: Routes, { fleet }: OperatorParts): void {
  const params = z.object({ id: commandId });

  app.get(
    '/commands/:id',
    {
      schema: {
        summary: "List a command's nodes, and those that have reported",
        params,
        response: { 200: commandProgress },
      },
    },
    async ({ params: { id } }) => {
      const records = new CommandRecords(fleet, id);
      return { nodes: (await records.request()).nodes, reported: await records.endings.names() };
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
    async ({ params: { id } }) => {
      const records = new CommandRecords(fleet, id);
      return { command: records.wordsOf(await records.request()) };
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
    ({ params: { id, name } }) => outputOf(fleet, id, name),
  );
}
