import {
  ActivityFailure,
  ApplicationFailure,
  ChildWorkflowFailure,
  isCancellation,
} from '@temporalio/workflow';
import { BeachheadError, messageOf } from '../../model/errors';

/** A step's failure, as the operator reads it. */
export class StepFailure extends ApplicationFailure {
  constructor(
    label: string,
    /** What was thrown inside the step. */
    readonly thrown: unknown,
  ) {
    const { message, type } = asFailure(thrown);
    // Bad input reads the same wherever it was typed, so it names no step.
    super(type === 'InvalidInput' ? message : `Step "${label}" failed: ${message}`, type, true);
  }
}

/** The site is offline, is too slow, or has an engine that hangs. */
export class NoAnswer extends BeachheadError {
  constructor(site: string, reason = 'does not answer') {
    super('Unavailable', `${site} ${reason}`);
  }
}

/**
 * Converts an error into a failure that ends the workflow. Temporal treats any other kind of error as a bug, and
 * retries the workflow task for ever.
 */
export function asFailure(error: unknown): ApplicationFailure {
  const cause =
    error instanceof ActivityFailure || error instanceof ChildWorkflowFailure
      ? (error.cause ?? error)
      : error;
  const code =
    cause instanceof BeachheadError
      ? cause.code
      : cause instanceof ApplicationFailure
        ? cause.type
        : undefined;
  return ApplicationFailure.nonRetryable(messageOf(cause), code ?? 'Internal');
}

export function withoutStep(error: unknown): unknown {
  return error instanceof StepFailure ? error.thrown : error;
}

export function reasonOf(error: unknown): string {
  return isCancellation(error) ? 'It was cancelled.' : asFailure(error).message;
}

export function hasFailureCode(error: unknown, code: BeachheadError['code']): boolean {
  return !isCancellation(error) && asFailure(error).type === code;
}

/** Whether the same steps may succeed later with nothing changed. */
export function isTransient(error: unknown): boolean {
  return hasFailureCode(error, 'Unavailable');
}

export function isNoAnswer(error: unknown): boolean {
  return withoutStep(error) instanceof NoAnswer;
}

/** For a step that a later check-in will repeat if needed. Returns undefined if the step fails transiently. */
export function unlessTransient<Value>(step: Promise<Value>): Promise<Value | undefined> {
  return step.catch((error: unknown) => {
    if (isTransient(error)) return undefined;
    throw error;
  });
}
