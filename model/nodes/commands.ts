/** A command for the hosts of some nodes: what is asked, what a node reports, and what follows for each node. */
import { z } from 'zod';
import { invalid } from '../errors';
import { nodeChoice, ONE_CHOICE, choosesOneWay } from '../fleet/upgrade';
import { MAX_BYTES, MAX_TARGETS } from '../limits';
import { nodeName, type NodeName } from '../values/names';
import { formatDuration, MINUTE, waitingTime } from '../values/quantities';

/** A command has the id of the operation that runs it. */
export const commandId = z
  .string()
  .regex(/^runCommand-[\da-f]{10}$/, 'must be the id of an operation that "beachhead node run" started');

/** No message here quotes a word, since any may be a secret. */
const words = z
  .array(z.string().refine((word) => !word.includes('\0'), 'must not hold a NUL character'))
  .refine(([program]) => Boolean(program), 'must start with a program')
  .refine((all) => all.join(' ').length <= MAX_BYTES.commandLine, 'is longer than the limit of 64 KiB');

export const commandForm = nodeChoice
  .extend({
    command: words.describe('The program and its arguments. No shell reads them.'),
    timeout: waitingTime.default('1h').describe('How long each node has to start it, and then to finish it'),
    killAfter: waitingTime.optional().describe('How long it may run, if that differs from `timeout`'),
  })
  .refine(choosesOneWay, ONE_CHOICE);
export type CommandForm = z.output<typeof commandForm>;

/** Times are in milliseconds. */
export const storedCommand = z.object({
  format: z.literal(1),
  sealedWords: z.string(),
  /** The digest of the API token that asked for it. */
  token: z.string(),
  createdAt: z.number(),
  timeout: z.number(),
  killAfter: z.number(),
  nodes: z.array(nodeName),
  canary: nodeName.optional(),
  wave: z.int(),
});
export type StoredCommand = z.output<typeof storedCommand>;

/** A node may take a command only during its turn. `closed` says why the turn is over. */
export const storedTurn = z.object({
  format: z.literal(1),
  startBy: z.number(),
  closed: z.string().optional(),
});

/** What the one process that may run a command gets. */
export const commandOrder = z.object({ words: z.array(z.string()), killAfter: z.number() });
export type CommandOrder = z.output<typeof commandOrder>;

export const commandEnding = z.object({
  exitStatus: z.int().min(0).max(255).optional(),
  signal: z
    .string()
    .regex(/^SIG[A-Z\d]{1,10}$/)
    .optional(),
  stoppedBy: z.enum(['timeout', 'server', 'host']).optional(),
});
export type CommandEnding = z.output<typeof commandEnding>;

/** `dropped` counts the bytes that came before those that were kept. */
const stream = z.object({
  base64: z.string().max(4 * Math.ceil(MAX_BYTES.commandOutput / 3)),
  dropped: z.int().nonnegative(),
});
export const commandStreams = z.object({ stdout: stream, stderr: stream });
export type CommandStreams = z.output<typeof commandStreams>;

export const commandReport = z.object({ ending: commandEnding, streams: commandStreams });
export type CommandReport = z.output<typeof commandReport>;

export const commandOutcome = z.object({
  node: z.string(),
  /** A `skipped` node has not run the command and never will. An `unknown` one may have. */
  state: z.enum(['waiting', 'running', 'succeeded', 'failed', 'skipped', 'unknown']),
  exitStatus: z.int().optional(),
  reason: z.string().optional(),
});
export type CommandOutcome = z.output<typeof commandOutcome>;

export const commandOutput = commandOutcome.extend({
  stdout: z.string().optional(),
  stderr: z.string().optional(),
  droppedBytes: z.int().optional().describe('How much output came before the part that was kept'),
});
export type CommandOutput = z.output<typeof commandOutput>;

export const commandProgress = z.object({
  nodes: z.array(z.string()),
  reported: z.array(z.string()).describe('The nodes whose output has arrived'),
});
export type CommandProgress = z.output<typeof commandProgress>;

export interface TurnFacts {
  turn?: z.output<typeof storedTurn>;
  /** The node has asked for the command line, and so may have run it. */
  claimed: boolean;
  ending?: CommandEnding;
  /** Why no further node may start the command. */
  halt?: string;
}

export function checkChosen(chosen: NodeName[], canary: NodeName | undefined): void {
  if (chosen.length === 0) throw invalid('nodes: none that has joined is chosen. See "beachhead node list".');
  if (chosen.length > MAX_TARGETS)
    throw invalid(
      `nodes: ${chosen.length} are chosen, and one command takes ${MAX_TARGETS}; choose some with a selector`,
    );
  if (canary !== undefined && !chosen.includes(canary))
    throw invalid(`canary: ${canary} is not among the chosen nodes`);
}

export function outcomeOfTurn(node: string, { turn, claimed, ending, halt }: TurnFacts): CommandOutcome {
  if (ending) {
    const { exitStatus, stoppedBy } = ending;
    if (exitStatus === 0 && !stoppedBy) return { node, state: 'succeeded', exitStatus };
    return { node, state: 'failed', exitStatus, reason: describeEnding(ending) };
  }
  const closed = turn ? turn.closed : halt;
  if (closed === undefined) return { node, state: claimed ? 'running' : 'waiting' };
  return claimed
    ? { node, state: 'unknown', reason: `It may have run, and will not be run again. ${closed}` }
    : { node, state: 'skipped', reason: closed };
}

function describeEnding({ exitStatus, signal, stoppedBy }: CommandEnding): string {
  if (stoppedBy === 'timeout') return 'It was stopped at its time limit.';
  if (stoppedBy === 'server') return 'It was stopped, since it was cancelled or access has ended.';
  if (stoppedBy === 'host') return 'It was stopped on the host, as by a shutdown.';
  return exitStatus === undefined ? `It was ended by ${signal ?? 'a signal'}.` : `Exit status ${exitStatus}.`;
}

/** Time for a command that was killed at the last moment to report. */
const REPORT_WITHIN = 2 * MINUTE;

/**
 * Why a turn should be waited for no longer, if it should not. A node that has the command is given time to report,
 * unless it is shut out and so never can. `obstacle` is why access is refused now.
 */
export function reasonToGiveUp(
  { turn, claimed, halt }: TurnFacts,
  { timeout, killAfter }: Pick<StoredCommand, 'timeout' | 'killAfter'>,
  { obstacle, isShutOut, now }: { obstacle?: string; isShutOut: boolean; now: number },
): string | undefined {
  if (!turn) return 'This node was not given the command.';
  if (turn.closed !== undefined) return turn.closed;
  if (!claimed)
    return (
      obstacle ??
      halt ??
      (now > turn.startBy ? `The node did not take it within ${formatDuration(timeout)}.` : undefined)
    );
  if (isShutOut) return 'The node was revoked before it reported.';
  return now > turn.startBy + killAfter + REPORT_WITHIN
    ? 'The node took it, and has not been heard since.'
    : undefined;
}

/** A command that may have harmed one host goes to no other. */
export function haltsCommand({ state }: CommandOutcome): boolean {
  return state === 'failed' || state === 'unknown';
}
