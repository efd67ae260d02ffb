/** Whether a cluster may be recovered by force, on which node, and at what cost. */

import { z } from 'zod';
import { invalid } from '../errors';
import { nodeName, type NodeName } from '../values/names';
import { formatDuration, millisecondsOf, SECOND } from '../values/quantities';
import { formatTime } from '../values/text';
import type { Backup, ChosenBackup } from './backups';
import { isInForeignCluster } from './entry';
import { isStranded } from './moves';
import { quorateManagerOf } from './quorum';
import {
  identified,
  idsOf,
  managersOf,
  markedForReconciling,
  namesOf,
  type ClusterRecord,
  type Member,
} from './record';
import { endpointAdvice, moveOf, planMove, refusal } from './recovery-addresses';
import type { Examination, Progress } from './reports';

export const recoveryPlan = z.object({
  generation: z.int().describe('The generation that the cluster will have'),
  survivor: nodeName,
  evidence: z.array(z.string()),
  backup: z.string().optional(),
  move: z
    .object({ from: z.string(), to: z.string() })
    .optional()
    .describe("The survivor's old and new address"),
  others: z.array(nodeName).describe('Managers that answer, which leave and join again'),
  lost: z.array(nodeName).describe('Managers that do not answer'),
  unnamed: z.array(nodeName).describe('Those of the lost that the operator has yet to name'),
  agents: z.array(nodeName).describe('Agents that answer'),
  risks: z.array(z.string()),
});

export type RecoveryPlan = z.output<typeof recoveryPlan>;

export interface RecoveryFacts {
  record: ClusterRecord;
  /** By node, for the nodes that answered. */
  examinations: ReadonlyMap<string, Examination>;
  named: NodeName[];
  backup?: ChosenBackup;
  /** The survivor that the operator approved. Another manager is preferred only if it has committed more. */
  approved?: NodeName;
}

interface Log extends Progress {
  name: NodeName;
  followed: number;
  moved: boolean;
}

export function planRecovery(facts: RecoveryFacts): RecoveryPlan {
  const { record, examinations, named, backup } = facts;
  checkNeeded(facts);
  const managers = managersOf(record).filter(({ id }) => id !== undefined);
  const answers = ({ name }: Member): boolean => examinations.has(name);
  for (const name of named) {
    if (!managers.some((each) => each.name === name))
      throw invalid(`lost: ${name} is not a manager of ${record.name}`);
    if (examinations.has(name)) throw refusal(`${name} answers, so it is not lost. Leave it out of --lost.`);
  }

  const logs = logsOf(facts);
  const { survivor, evidence, risk } = backup ? fromBackup(facts, backup, logs) : fromLogs(record, logs);
  const lost = managers.filter((each) => !answers(each));
  const move = planMove(facts, survivor);
  return {
    generation: record.generation + 1,
    survivor,
    evidence,
    backup: backup?.id,
    move,
    others: namesOf(managers.filter((each) => answers(each) && each.name !== survivor)),
    lost: namesOf(lost),
    // A stale manager was named as lost in an earlier recovery, and need not be named again.
    unnamed: namesOf(lost.filter(({ name, state }) => state !== 'stale' && !named.includes(name))),
    agents: namesOf(record.members.filter((each) => each.role === 'agent' && answers(each))),
    risks: [
      risk,
      ...splitRisk(namesOf(lost), managers.length),
      ...endpointAdvice(facts, survivor, lost, move?.to),
      'Workloads on the managers may restart, and so may those on agents.',
    ],
  };
}

export function checkLostAreNamed({ lost, unnamed }: RecoveryPlan): void {
  if (unnamed.length === 0) return;
  throw refusal(
    `No answer comes from ${unnamed.join(', ')}. See the plan with --dry-run, and to go ahead add --lost ${lost.join()}.`,
  );
}

/**
 * Approval may take hours, and the cluster may change meanwhile. Refuses to run a plan that was not the approved one.
 */
export function checkStillApproved(approved: RecoveryPlan, now: RecoveryPlan): void {
  checkLostAreNamed(now);
  if (
    now.survivor === approved.survivor &&
    now.generation === approved.generation &&
    now.move?.to === approved.move?.to
  )
    return;
  throw refusal(
    `The plan has changed since it was approved: it is now generation ${now.generation} on ${now.survivor}${now.move ? ` at ${now.move.to}` : ''}. Start the recovery again.`,
  );
}

export function describePlan(plan: RecoveryPlan): string[] {
  const listed = (label: string, names: string[]): string[] =>
    names.length > 0 ? [`${label}: ${names.join(', ')}.`] : [];
  return [
    `Survivor: ${plan.survivor}, as generation ${plan.generation}.`,
    ...plan.evidence,
    ...(plan.move
      ? [`The cluster moves from ${plan.move.from} to ${plan.move.to}. Agents may have to join again.`]
      : []),
    ...listed('To leave and join again', plan.others),
    ...listed('Lost', plan.lost),
    ...plan.risks,
  ];
}

export function adviceOnAbsent({ name, members }: ClusterRecord): string[] {
  const absent = namesOf(members.filter(({ state }) => state === 'stale'));
  if (absent.length === 0) return [];
  return [
    `Still away: ${absent.join(', ')}. Each rejoins by itself when it is back. Never take a lost manager off the list with "docker node rm": ` +
      `if its host is destroyed, run "beachhead cluster leave ${name} NODE --destroyed".`,
  ];
}

/** The record after the survivor has committed a write. Other members are `stale` until they are seen to follow it. */
export function recovered(
  before: ClusterRecord,
  survivor: string,
  id: string,
  backup: Backup | undefined,
): ClusterRecord {
  const members = before.members.map((each): Member => {
    if (each.name === survivor) return { ...markedForReconciling(each), state: 'pending' };
    // A restore gives the survivor the id of whichever node the backup was taken on.
    return each.id === undefined
      ? each
      : { ...markedForReconciling(each), state: 'stale', id: each.id === id ? undefined : each.id };
  });
  const present = members.flatMap(idsOf);
  const revived = backup?.memberIds.filter((each) => !present.includes(each)) ?? [];
  return identified(
    { ...before, recovering: undefined, members, departed: [...before.departed, ...revived] },
    survivor,
    id,
    undefined,
  );
}

function checkNeeded({ record, examinations }: RecoveryFacts): void {
  const { name, configuration } = record;
  if (record.id === undefined) throw refusal(`${name} has not been started, so there is nothing to recover.`);
  // An interrupted recovery must be repeatable, though it may have left a quorum: the survivor alone, or the old
  // managers under a raised generation.
  if (record.recovering) return;
  const manager = quorateManagerOf(record, examinations);
  if (manager && !isStranded(record, manager, (each) => moveOf(record, each, examinations.get(each.name))))
    throw refusal(
      `${name} has quorum, as ${manager.name} shows, and needs no recovery. Remove or replace a dead manager instead.`,
    );

  const leaderlessTimes = managersOf(record).flatMap(
    (each) => examinations.get(each.name)?.leaderlessFor ?? [],
  );
  const shortest = Math.min(...leaderlessTimes);
  const needed = millisecondsOf(configuration.recoverAfter);
  if (shortest < needed) {
    throw refusal(
      `${name} has been without quorum for only ${formatDuration(shortest)}, and may get it back by itself. ` +
        `Try again in ${formatDuration(needed - shortest + SECOND)}.`,
    );
  }
}

/**
 * The managers' logs, the best survivor first. Forcing a new cluster drops entries that the manager does not know to be
 * committed, so the commit index ranks above the log's length.
 */
function logsOf({ record, examinations, approved }: RecoveryFacts): Log[] {
  const favour = ({ name }: Log): number => Number(name === approved);
  return managersOf(record)
    .flatMap((member) => {
      const { name } = member;
      const { held, progress, followed = 0 } = examinations.get(name) ?? {};
      const moved = moveOf(record, member, examinations.get(name)) !== undefined;
      return held?.clusterId === record.id && progress ? [{ name, followed, moved, ...progress }] : [];
    })
    .sort(
      (a, b) =>
        b.followed - a.followed ||
        b.commit - a.commit ||
        favour(b) - favour(a) ||
        Number(a.moved) - Number(b.moved) ||
        b.term - a.term ||
        b.index - a.index,
    );
}

interface Source {
  survivor: NodeName;
  evidence: string[];
  risk: string;
}

function fromLogs({ name, driver, recovering }: ClusterRecord, logs: Log[]): Source {
  const [best] = logs;
  if (!best)
    throw refusal(
      `No manager of ${name} that answers has its state. ` +
        (recovering
          ? 'If the last recovery stopped while it restored an archive, go on with --from-backup latest.'
          : 'If none will return, join a new host as one and use --from-backup.'),
    );
  return {
    survivor: best.name,
    evidence: logs.map((log) =>
      driver === 'kubeadm'
        ? `${log.name} has applied entry ${log.commit} of generation ${log.followed}.`
        : `${log.name} has committed entry ${log.commit} of generation ${log.followed}; its log ends at entry ${log.index} of term ${log.term}.`,
    ),
    risk: `Any write after entry ${best.commit} is lost, even one that was acknowledged.`,
  };
}

function fromBackup({ record, examinations }: RecoveryFacts, backup: ChosenBackup, [log]: Log[]): Source {
  if (backup.clusterId !== record.id)
    throw refusal(
      `The backup ${backup.id} is of the cluster ${backup.clusterId}, not of ${record.id ?? ''}.`,
    );
  if (log) throw refusal(`${log.name} has survived with the cluster's state. Recover without --from-backup.`);
  const answering = managersOf(record).filter(({ name }) => examinations.has(name));
  const atItsAddress = answering.find(({ name }) =>
    examinations.get(name)?.addresses.includes(backup.address),
  );
  const host = atItsAddress ?? answering[0];
  const examined = host && examinations.get(host.name);
  if (!examined)
    throw refusal(
      `No manager of ${record.name} answers. Join a new host as one with "beachhead node add NAME --replace".`,
    );
  if (isInForeignCluster(record, examined) && !host.settings.leaveOtherCluster)
    throw refusal(`${host.name} is to be the survivor, but is in a cluster that Beachhead did not make.`);
  return {
    survivor: host.name,
    evidence: [
      ...(backup.reason === undefined ? [] : [backup.reason]),
      `The backup ${backup.id} was taken on ${backup.node}, at ${backup.address}${atItsAddress ? `, which is the address of ${host.name}` : ''}.`,
    ],
    risk: `Every write since ${formatTime(backup.takenAt)} is lost.`,
  };
}

function splitRisk(lost: string[], managers: number): string[] {
  if (lost.length * 2 <= managers) return [];
  return [
    `${lost.join(', ')} may have a quorum of their own while they are cut off. Whatever they write is lost when they return.`,
  ];
}
