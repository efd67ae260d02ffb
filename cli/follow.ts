import { setTimeout } from 'node:timers/promises';
import { callApi } from '../client/api';
import { startOperation, type Given } from '../client/operations';
import { BeachheadError, hasCode, isErrorCode, messageOf } from '../model/errors';
import type { Step } from '../model/operations/steps';
import type { ResultOf, RoutedType } from '../model/operations/table';
import { awaitsApproval } from '../model/operations/waits';
import type { Accepted, OperationDetail } from '../model/views';
import { output, print, tell, warn } from './output';

const LONGEST_OUTAGE = 5 * 60_000;

const MARKS: Record<Step['state'], string> = {
  running: '…',
  done: '✓',
  failed: '✗',
  skipped: '–',
  deferred: '→',
  info: ' ',
};

/** Called once when an operation stops for approval. */
type Approver = (id: string) => Promise<void>;

export function stepLine({ state, label, note }: Step): string {
  return `${MARKS[state]} ${label}${note === undefined ? '' : `: ${note}`}`;
}

/** Leaves out why a step failed, since the command ends by saying that. */
function progressLine(step: Step): string {
  return stepLine(step.state === 'failed' ? { ...step, note: undefined } : step);
}

/** Shows an operation's steps as they happen, until it ends. It keeps polling through a restart of the server. */
export async function watch(id: string, approver?: Approver): Promise<OperationDetail> {
  const shown: string[] = [];
  let lastAnswer = Date.now();
  let lastChange = Date.now();
  let outage = false;
  for (;;) {
    try {
      const operation = await callApi<OperationDetail>('GET', `/operations/${encodeURIComponent(id)}`);
      lastAnswer = Date.now();
      outage = false;
      operation.steps.forEach((step, index) => {
        // A step that is over in a moment gets one line, not two.
        const quick = step.state === 'running' && step.note === undefined && Date.now() - lastChange < 1500;
        if (quick || shown[index] === progressLine(step)) return;
        tell((shown[index] = progressLine(step)));
        lastChange = Date.now();
      });
      if (operation.state !== 'running') return operation;
      if (approver && awaitsApproval(operation.steps)) {
        await approver(id);
        approver = undefined;
        lastAnswer = Date.now();
      }
    } catch (error) {
      if (!hasCode(error, 'Unavailable') || Date.now() - lastAnswer > LONGEST_OUTAGE) throw error;
      if (!outage) tell(`${messageOf(error)} Still following ${id}.`);
      outage = true;
    }
    await setTimeout(Math.min(150 + (Date.now() - lastChange) / 10, 3000));
  }
}

/** Follows an operation to its result, or throws its error. One that failed in part has a result, and exits 1. */
export async function resultOf<Result>(id: string, approver?: Approver): Promise<Result> {
  const { result, error } = await watch(id, approver);
  if (error && result !== undefined) process.exitCode = 1;
  if (!error || result !== undefined) return result as Result;
  output.operationFailed = error.code !== 'InvalidInput';
  throw new BeachheadError(isErrorCode(error.code) ? error.code : 'Internal', error.message);
}

interface Following {
  wait: boolean;
  approver?: Approver;
}

/** The whole of most commands: starts an operation, follows it, and prints its result. */
export async function runOperation<Type extends Exclude<RoutedType, 'join' | 'applyFleet'>>(
  type: Type,
  given: Given<Type>,
  following: Following,
  words: (result: ResultOf<Type>) => string,
): Promise<void> {
  await conclude<Type>((await startOperation(type, given)) as Accepted, following, words);
}

/** Like `runOperation`, for an operation that has been started already. */
export async function conclude<Type extends Exclude<RoutedType, 'join'>>(
  started: Accepted,
  { wait, approver }: Following,
  words: (result: ResultOf<Type>) => string,
): Promise<void> {
  const { id } = started.operation;
  if (!wait) {
    print(started, () => `Started ${id}. Follow it with "beachhead operation show ${id} --wait".`);
    return;
  }
  tell(`Following ${id}. Ctrl-C leaves it running.`);
  const result = await resultOf<ResultOf<Type>>(id, approver);
  warn((result as { warnings: string[] }).warnings);
  print(result, words);
}

export const NO_WAIT = ['--no-wait', 'return as soon as the operation has started'] as const;
