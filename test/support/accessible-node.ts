import { join } from 'node:path';
import { IMAGE_CONTEXT } from '../../adapters/system/installation';
import { createLog } from '../../adapters/system/log';
import { commandActivities } from '../../activities/node/commands';
import { CommandRunner } from '../../node/access/command-runner';
import { TunnelProcess } from '../../node/access/tunnel-process';
import type { Operator } from './operator';
import { WorkingNode } from './working-node';

/**
 * A node with access on, and the real process for tunnels. It has no engine, so the real runner runs a command as a
 * child of the test, with NODE_NAME set.
 */
export async function accessibleNode(operator: Operator, name: string) {
  const node = await WorkingNode.join(operator, name, undefined, {
    runCommand: (turn) => commandActivities({ run: startRunner }, node.volume.directory).runCommand(turn),
  });
  const tunnels = new TunnelProcess(
    join(IMAGE_CONTEXT, 'node-tunnels.js'),
    node.volume.directory,
    createLog('silent'),
  );
  const startRunner = (command: string) =>
    new CommandRunner(command, node.volume).run(['env', `NODE_NAME=${name}`], new AbortController().signal);
  node.onTunnel = (id, target, gateway = node.gateway) => void tunnels.serve(gateway, id, target);
  await operator.http('PATCH', `/nodes/${name}`, { access: 'on' });
  return Object.assign(node, { startRunner, end: () => (tunnels.stop(), node.switchOff()) });
}
