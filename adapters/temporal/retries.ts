import type { WorkflowExecutionDescription } from '@temporalio/client';
import { NOT_YET, type Step } from '../../model/operations/steps';

/** Adds the last failure to the running step. Only Temporal, not the workflow, knows of an activity's retries. */
export function withRetries(steps: Step[], { raw }: WorkflowExecutionDescription): Step[] {
  const failures = raw.pendingActivities?.map(({ lastFailure }) => lastFailure) ?? [];
  // Skip polling activities: they fail by design until their condition holds, and their step says what it waits for.
  const failure = failures.find((each) => each?.message && each.applicationFailureInfo?.type !== NOT_YET);
  if (!failure) return steps;
  const retrying = `trying again after: ${failure.message ?? ''}`;
  const last = steps.findLast(({ state }) => state === 'running');
  return steps.map((step) =>
    step === last
      ? { ...step, note: step.note === undefined ? retrying : `${step.note}; ${retrying}` }
      : step,
  );
}
