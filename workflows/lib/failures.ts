import {
  ActivityFailure,
  ApplicationFailure,
  ChildWorkflowFailure,
  isCancellation,
  TimeoutFailure,
} from '@temporalio/workflow';
import type { z } from 'zod';
import { BeachheadError, messageOf } from '../../model/errors';
import { parseDocument, parseInput } from '../../model/parse';

/** Any other kind of error would not fail the workflow, but have its task retried for ever. */
export function asFailure(error: unknown, step?: string): ApplicationFailure {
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
  // Bad input reads the same wherever it was typed, so it carries no step. Nor is an inner step's name buried.
  const bare =
    step === undefined ||
    code === 'InvalidInput' ||
    (cause === error && messageOf(cause).startsWith('Step "'));
  const prefix = bare ? '' : `Step "${step}" failed: `;
  return ApplicationFailure.nonRetryable(prefix + messageOf(cause), code ?? 'Internal');
}

export function reasonOf(error: unknown): string {
  return isCancellation(error) ? 'It was cancelled.' : asFailure(error).message;
}

/** Whether the same steps may succeed later with nothing changed. */
export function isPassing(error: unknown): boolean {
  return !isCancellation(error) && asFailure(error).type === 'Unavailable';
}

/** Lets an activity that is no step fail the workflow in its own words. */
export async function plainly<Value>(work: Promise<Value>): Promise<Value> {
  try {
    return await work;
  } catch (error) {
    throw isCancellation(error) ? error : asFailure(error);
  }
}

export function timeoutOf(error: unknown): TimeoutFailure['timeoutType'] {
  return error instanceof ActivityFailure && error.cause instanceof TimeoutFailure
    ? error.cause.timeoutType
    : undefined;
}

/** Anyone can start a workflow with any JSON, so each one parses its own input. */
export function accept<Schema extends z.ZodType>(schema: Schema, input: unknown): z.output<Schema> {
  return parseInput(schema, input);
}

/** A site is not trusted, whatever its activities' types promise. */
export async function checked<Schema extends z.ZodType>(
  schema: Schema,
  answer: Promise<unknown>,
): Promise<z.output<Schema>> {
  return parseDocument(schema, await answer, "the site's answer");
}
