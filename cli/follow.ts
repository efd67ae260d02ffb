import { Beachhead } from '../client/beachhead';
import { OperationFailed } from '../client/handle';
import { startOperation, type Given } from '../client/operations';
import type { Step } from '../model/operations/steps';
import type { ResultOf, RoutedType } from '../model/operations/table';
import { awaitsApproval } from '../model/operations/waits';
import type { Accepted, OperationDetail } from '../model/views';
import { output, print, tell, warn } from './output';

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
export function watch(id: string, approver?: Approver): Promise<OperationDetail> {
  const shown: string[] = [];
  let lastChange = Date.now();
  return new Beachhead().operation(id).ended({
    async onProgress({ state, steps }) {
      steps.forEach((step, index) => {
        // A step that is over in a moment gets one line, not two.
        const quick = step.state === 'running' && step.note === undefined && Date.now() - lastChange < 1500;
        if (quick || shown[index] === progressLine(step)) return;
        tell((shown[index] = progressLine(step)));
        lastChange = Date.now();
      });
      if (!approver || state !== 'running' || !awaitsApproval(steps)) return;
      await approver(id);
      approver = undefined;
    },
    onOutage({ message }) {
      tell(`${message} Still following ${id}.`);
    },
  });
}

/** Follows an operation to its result, or throws its error. One that failed in part has a result, and exits 1. */
export async function resultOf<Result>(id: string, approver?: Approver): Promise<Result> {
  const operation = await watch(id, approver);
  const { result, error } = operation;
  if (error && result !== undefined) process.exitCode = 1;
  if (!error || result !== undefined) return result as Result;
  output.operationFailed = error.code !== 'InvalidInput';
  throw new OperationFailed(operation);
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
