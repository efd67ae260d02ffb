/**
 * A node's side of a command. The server gives the command line to one process on the node, which keeps it only in
 * memory and runs it once. Any later process is refused, whatever became of the first.
 */
import type { CommandRecords } from '../../../adapters/store/commands';
import type { Fleet } from '../../../adapters/store/fleet';
import { BeachheadError } from '../../../model/errors';
import type { CommandOrder, CommandReport } from '../../../model/nodes/commands';
import { obstacleTo } from './permission';

/** `runner` is a random id that lives and dies with the process. The same one may ask again, if it lost the reply. */
export interface Claimant {
  node: string;
  runner: string;
}

export async function claimCommand(
  fleet: Fleet,
  records: CommandRecords,
  claimant: Claimant,
): Promise<CommandOrder> {
  const { node, runner } = claimant;
  const request = await records.request();
  const refuseUnlessOpen = async (): Promise<void> => {
    const [turn, claims] = await Promise.all([records.turns.get(node), records.claimsOf(node)]);
    if (!turn || turn.closed !== undefined || claims.some((each) => each !== runner)) throw notFor(node);
    // Whoever has it already keeps it through a halt and past the deadline.
    if (claims.length === 0 && (Date.now() > turn.startBy || (await records.haltReason()) !== undefined))
      throw notFor(node);
  };
  await refuseUnlessOpen();
  if (await obstacleTo(fleet, { node, token: request.token })) throw notFor(node);
  await records.addClaim(node, runner);
  // The store has no conditional write. A rival claim, and the closing of the turn, also write first and then read, so
  // at least one of any two sees the other.
  await refuseUnlessOpen();
  return { words: records.wordsOf(request), killAfter: request.killAfter };
}

export async function requireClaim(records: CommandRecords, { node, runner }: Claimant): Promise<void> {
  if (!(await records.claimsOf(node)).includes(runner)) throw notFor(node);
}

/** Whether a command that is running should be stopped. */
export async function mustStop(
  fleet: Fleet,
  records: CommandRecords,
  node: string,
  token: string,
): Promise<boolean> {
  const [turn, obstacle] = await Promise.all([records.turns.get(node), obstacleTo(fleet, { node, token })]);
  return !turn || turn.closed !== undefined || obstacle !== undefined;
}

/** The first report stays, so a host that is stolen later cannot change it. One that comes after the turn is kept too. */
export async function takeReport(
  records: CommandRecords,
  claimant: Claimant,
  report: CommandReport,
): Promise<void> {
  await requireClaim(records, claimant);
  if (!(await records.endings.has(claimant.node))) await records.saveReport(claimant.node, report);
}

function notFor(node: string): BeachheadError {
  return new BeachheadError('Refused', `This command is not, or is no longer, for ${node} to run.`);
}
