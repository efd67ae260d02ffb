/** An operator's side of a command: asking for it, and reading what it printed. */
import { mapConcurrently } from '../../../adapters/store/collection';
import { CommandRecords } from '../../../adapters/store/commands';
import type { Fleet } from '../../../adapters/store/fleet';
import { newOperationId } from '../../../adapters/temporal/operations';
import { BeachheadError } from '../../../model/errors';
import type { Asker } from '../../../model/fleet/scope';
import {
  checkChosen,
  outcomeOfTurn,
  type CommandForm,
  type CommandOutput,
} from '../../../model/nodes/commands';
import type { NodeName } from '../../../model/values/names';
import { DAY, millisecondsOf } from '../../../model/values/quantities';
import { countOf } from '../../../model/values/text';
import type { OperationLink } from '../../../model/views';
import { chosenNodes } from '../../fleet/upgrades';
import type { Services } from '../../services';
import { obstacleTo } from './permission';

const KEPT_FOR = 7 * DAY;

/** Refuses if a node that was named cannot take it. One that a selector chose is skipped, unless all would be. */
export async function startCommand(
  services: Services,
  form: CommandForm,
  { caller, scope, token }: Asker & { token: string },
): Promise<{ operation: OperationLink; nodes: NodeName[] }> {
  const { fleet, operations } = services;
  const { command: words, canary, wave } = form;
  await fleet.hold.refuse();
  const nodes = form.nodes ? [...new Set(form.nodes)] : await chosenNodes(services.overview, form, scope);
  checkChosen(nodes, canary);
  const checked = await mapConcurrently(nodes, async (node) => ({
    node,
    obstacle: await obstacleTo(fleet, { node, token }),
  }));
  const refused = checked.flatMap(({ node, obstacle }) => (obstacle ? { node, obstacle } : []));
  const fatal = refused.find(
    ({ node }) => form.nodes ?? (node === canary || refused.length === nodes.length),
  );
  if (fatal) throw fatal.obstacle;

  const id = newOperationId('runCommand');
  const records = new CommandRecords(fleet, id);
  const timeout = millisecondsOf(form.timeout);
  const killAfter = millisecondsOf(form.killAfter ?? form.timeout);
  await records.create(words, { token, createdAt: Date.now(), timeout, killAfter, nodes, canary, wave });
  await mapConcurrently(refused, ({ node, obstacle }) =>
    records.turns.put(node, { format: 1, startBy: 0, closed: obstacle.message }),
  );
  const summary = `Run a command on ${nodes.length === 1 ? nodes.join() : countOf(nodes.length, 'node')}`;
  return {
    nodes,
    operation: await operations.start('runCommand', { command: id }, { summary, id, by: caller }),
  };
}

export async function outputOf(fleet: Fleet, id: string, node: NodeName): Promise<CommandOutput> {
  const records = new CommandRecords(fleet, id);
  if (!(await records.request()).nodes.includes(node))
    throw new BeachheadError('NotFound', `${id} was not for ${node}. See "beachhead operation show ${id}".`);
  const facts = await records.factsOf(node);
  const outcome = outcomeOfTurn(node, facts);
  const streams = facts.ending && (await records.streamsOf(node));
  if (!streams) return outcome;
  const { stdout, stderr } = streams;
  return {
    ...outcome,
    stdout: String(Buffer.from(stdout.base64, 'base64')),
    stderr: String(Buffer.from(stderr.base64, 'base64')),
    droppedBytes: stdout.dropped + stderr.dropped,
  };
}

export async function deleteOldCommands({
  fleet,
  operations,
}: Pick<Services, 'fleet' | 'operations'>): Promise<void> {
  for (const id of await CommandRecords.idsIn(fleet.store)) {
    const records = new CommandRecords(fleet, id);
    if (Date.now() - (await records.lastChangedAt()) > KEPT_FOR && !(await operations.running(id)))
      await records.delete();
  }
}
