import { z } from 'zod';
import { entry, warnings } from '../operations/entry';
import { hostReport } from '../sites/engine';
import { nodeName } from '../values/names';
import { accepted, joinLineView } from '../views';
import { commandForm, commandId, commandOutcome } from './commands';
import { askingHost, hostApproval, hostChoice, waitingHost } from './invitations';
import { joinForm, joinRequest } from './join';
import { logsRequest } from './logs';
import { nodeRemoval, nodeRequest } from './record';

export const NODE_OPERATIONS = {
  join: entry({
    description: 'Start a join, and get the line to paste',
    input: joinRequest,
    result: z.object({
      name: z.string(),
      state: z.literal('ready'),
      removed: z.array(z.string()).describe('Leftovers of earlier joins'),
      proxies: z.array(z.string()),
      cluster: z.string().optional(),
    }),
    summary: ({ name, replace }) => `${replace ? 'Replace' : 'Join'} ${name}`,
    subject: ({ name, cluster }) => ({ node: name, cluster }),
    route: 'POST /nodes',
    form: joinForm,
    answer: joinLineView,
    command: 'node add',
  }),
  askToJoin: entry({
    description: "Record an invited host's request",
    input: askingHost,
    result: z.object({ name: z.string() }),
    summary: ({ name }) => `Record the request of ${name}`,
    unlisted: true,
  }),
  approveNode: entry({
    description: 'Let an invited host join',
    input: hostApproval,
    result: z.object({
      name: z.string(),
      state: z.literal('ready'),
      removed: z.array(z.string()).describe('Leftovers of earlier joins'),
      warnings,
    }),
    summary: ({ name }) => `Approve ${name}`,
    subject: ({ name }) => ({ node: name }),
    role: 'admin',
    route: 'POST /join-requests/:name/approval',
    form: hostChoice,
    answer: accepted.extend(waitingHost.pick({ name: true, key: true }).shape),
  }),
  adoptNode: entry({
    description: 'Adopt a node that is not on record',
    input: nodeRequest,
    result: z.object({ name: z.string(), warnings }),
    summary: ({ name }) => `Adopt ${name}`,
    subject: ({ name }) => ({ node: name }),
    route: 'POST /nodes/:name/adoption',
    command: 'node adopt',
  }),
  removeNode: entry({
    description: 'Revoke and forget a node',
    input: nodeRemoval,
    result: z.object({ name: z.string(), state: z.literal('removed'), warnings }),
    summary: ({ name }) => `Remove ${name}`,
    subject: ({ name }) => ({ node: name }),
    route: 'DELETE /nodes/:name',
    command: 'node remove',
  }),
  runCommand: entry({
    description: "Run a command on nodes' hosts",
    input: z.strictObject({ command: commandId }),
    result: z.object({ nodes: z.array(commandOutcome), warnings }),
    route: 'POST /commands',
    form: commandForm,
    hasDeadline: true,
  }),
  runOnNode: entry({
    description: "Run a command on one node's host",
    input: z.strictObject({ command: commandId, node: nodeName }),
    result: commandOutcome,
    summary: ({ node }) => `Run a command on ${node}`,
    subject: ({ node }) => ({ node }),
    hasDeadline: true,
    unlisted: true,
  }),
  inspectNode: entry({
    description: 'Ask a node what it runs',
    input: nodeRequest,
    result: hostReport.optional(),
    summary: ({ name }) => `Inspect ${name}`,
    subject: ({ name }) => ({ node: name }),
    command: 'node status',
    unlisted: true,
  }),
  collectLogs: entry({
    description: 'Have a node upload a log',
    input: logsRequest,
    result: z.object({ slot: z.string(), next: z.string().optional() }),
    summary: ({ name }) => `Collect logs from ${name}`,
    subject: ({ name, proxy }) => ({ node: name, proxy }),
    unlisted: true,
  }),
};
