/** Decides what happens to a member whose host has a new address. */

import { z } from 'zod';
import { objectionToRemovingVoter, quorateManagerOf, type QuorateManager } from './quorum';
import type { ClusterRecord, Member } from './record';
import type { Move, Reports } from './reports';

export const moveView = z.object({
  from: z.string(),
  to: z.string().optional(),
  rejoins: z.boolean().describe('Whether it joins again by itself. If not, it needs a person'),
  advice: z.string(),
  command: z.string().optional().describe('The command that `advice` names'),
});

export type MoveView = z.output<typeof moveView>;

interface Obstacle {
  advice: string;
  command: string;
}

export function viewOfMove(record: ClusterRecord, member: Member, reports: Reports): MoveView | undefined {
  const { moved, held } = reports.get(member.name) ?? {};
  if (!moved || record.id === undefined || held?.clusterId !== record.id) return undefined;
  const found = obstacleToRejoining(record, member, moved, reports);
  return {
    from: moved.from,
    to: moved.to,
    rejoins: found === undefined,
    advice: `${describeMove(member.name, moved)}. ${found?.advice ?? 'It is joining again by itself.'}`,
    command: found?.command,
  };
}

export function describeMove(node: string, { from, to }: Move): string {
  return to === undefined
    ? `${node} no longer has the address ${from}`
    : `${node} has moved from ${from} to ${to}`;
}

/** Why the member cannot safely leave and join again by itself, and what to do instead. */
export function obstacleToRejoining(
  record: ClusterRecord,
  { name, id, role, state, settings, refusal }: Member,
  { from, to, unreachable }: Move,
  reports: Reports,
): Obstacle | undefined {
  const giveBack = `Give it ${from} again`;
  const join = `beachhead cluster join ${record.name} ${name}`;
  const status = `beachhead cluster status ${record.name}`;
  if (to === undefined) return obstacle(`${giveBack}, and see`, status);
  if (settings.advertise === from)
    return obstacle(
      `The old one was chosen with --advertise. ${giveBack}, or run`,
      `${join} --advertise ${to}`,
    );

  const manager = quorateManagerOf(record, reports, name);
  if (!manager || manager.moved) {
    const stranded = !manager || isStranded(record, manager, (each) => reports.get(each.name)?.moved);
    return role === 'manager' && stranded
      ? obstacle(
          `No other manager can take it back. ${giveBack}, or run`,
          `beachhead cluster recover ${record.name}`,
        )
      : obstacle('It joins again once a manager that has not moved answers and has quorum. See', status);
  }
  const objection = objectionToRemovingVoter(manager, name, id);
  if (objection) return obstacle(`${objection.message} See`, status);
  if (refusal !== undefined)
    return obstacle('It was rejected when it tried to join again. Fix that, and run', join);
  // Leaving stops the node's workloads, so it is not done unasked unless the join can follow.
  if (unreachable !== undefined && state === 'settled')
    return obstacle(
      `It reaches no other manager at ${unreachable}. Fix that, or have it try anyway with`,
      join,
    );
  return undefined;
}

/** Whether every manager of a quorum has moved. Such a cluster takes writes, but no node can find it. */
export function isStranded(
  { members }: ClusterRecord,
  { peers }: QuorateManager,
  moveOf: (member: Member) => Move | undefined,
): boolean {
  const moved = new Set(members.filter(moveOf).map(({ id }) => id));
  return peers.every(({ id, vote }) => vote === undefined || vote === 'unreachable' || moved.has(id));
}

function obstacle(lead: string, command: string): Obstacle {
  return { advice: `${lead} "${command}".`, command };
}
