/**
 * The only way to call a node or a proxy. A call either has a total time limit, or is open-ended and shown as waiting.
 */
import {
  ActivityFailure,
  ApplicationFailure,
  proxyActivities,
  TimeoutFailure,
  type ActivityOptions,
} from '@temporalio/workflow';
import type { z } from 'zod';
import type { NodeActivities } from '../../activities/node';
import type { ProxyActivities } from '../../activities/proxy';
import { BeachheadError } from '../../model/errors';
import { ENGINE_HANGS } from '../../model/operations/steps';
import { idOf, type Fqdn, type NodeName, type Subject } from '../../model/values/names';
import { parseDocument } from '../../model/values/parse';
import { DAY, MINUTE, SECOND } from '../../model/values/quantities';
import { NoAnswer } from './failures';
import type { RunningStep } from './runbook';
import { summaryOf } from './server-calls';

/** The call ends within this time, whatever the site does. If there is no outcome by then, it fails with `NoAnswer`. */
export interface Bounded {
  within: number;
  /** A site that does not take the task for this long is offline. */
  offlineAfter?: number;
  attempts?: number;
  /** By default half of `within`, so that an attempt which hangs leaves time for another. */
  attemptWithin?: number;
}

/** The call goes on until it has an outcome. While the site is offline, failing or slow, the step shows that it waits. */
export interface OpenEnded {
  shownOn: RunningStep;
}

export type SiteCall<Site extends Subject, Value> = (
  activities: Site extends { kind: 'node' } ? NodeActivities : ProxyActivities,
) => Promise<Value>;

/** The second attempt covers a task that Temporal gave to a poll whose connection had just died. */
export const IF_ONLINE: Bounded = { within: 2 * MINUTE, offlineAfter: 8 * SECOND, attempts: 2 };

/** The limits of an open-ended call's first try. Only when they are exceeded is the step shown as waiting. */
const BEFORE_WAITING: Bounded = { within: 30 * MINUTE, attemptWithin: 30 * MINUTE, offlineAfter: 6 * SECOND };

const HEARTBEAT_WITHIN = 20 * SECOND;
const BACKOFF = { initialInterval: SECOND, maximumInterval: 30 * SECOND };

/** The SDK's type for the failure of an activity that the worker does not have. */
const UNKNOWN_ACTIVITY = 'NotFoundError';

export const asNode = (name: NodeName): Subject & { kind: 'node' } => ({ kind: 'node', name });
export const asProxy = (name: Fqdn): Subject & { kind: 'proxy' } => ({ kind: 'proxy', name });

/** In an open-ended wait, `call` may be invoked several times. */
export async function callSite<Site extends Subject, Value>(
  site: Site,
  label: string,
  wait: Bounded | OpenEnded,
  call: SiteCall<Site, Value>,
): Promise<Value> {
  const callWith = <Result>(options: ActivityOptions, made: SiteCall<Site, Result>): Promise<Result> =>
    made(activitiesOf(site, label, options) as Parameters<typeof made>[0]);
  try {
    if ('within' in wait) return await callWith(optionsFor(wait), call);

    const waitForSite = <Result>(made: SiteCall<Site, Result>): Promise<Result> =>
      wait.shownOn.waitFor({ kind: 'site', name: site.name }, () => callWith({}, made));
    for (;;) {
      try {
        return await callWith({ ...optionsFor(BEFORE_WAITING), heartbeatTimeout: HEARTBEAT_WITHIN }, call);
      } catch (error) {
        if (!isWorthRetrying(error)) throw error;
        if (timeoutOf(error) !== 'SCHEDULE_TO_START') return await waitForSite(call);
      }
      // Wait with a no-op activity, and then make the call anew: its input may be outdated when the site is back.
      await waitForSite((activities) => activities.answer());
    }
  } catch (error) {
    throw translated(site, error);
  }
}

/** Whether a bounded call that has failed might succeed with more time or more attempts. */
export function maySucceedLater(error: unknown): boolean {
  return error instanceof NoAnswer || isWorthRetrying(error);
}

/** Validates a site's answer. A site is not trusted, whatever its activities' types promise. */
export async function checked<Schema extends z.ZodType>(
  schema: Schema,
  answer: Promise<unknown>,
): Promise<z.output<Schema>> {
  return parseDocument(schema, await answer, "the site's answer");
}

function optionsFor(bounds: Bounded): ActivityOptions {
  const { within, offlineAfter = 15 * SECOND, attempts = 5, attemptWithin = within / 2 } = bounds;
  return {
    scheduleToCloseTimeout: within,
    startToCloseTimeout: attemptWithin,
    scheduleToStartTimeout: offlineAfter,
    heartbeatTimeout: offlineAfter < HEARTBEAT_WITHIN / 2 ? offlineAfter : HEARTBEAT_WITHIN,
    retry: { maximumAttempts: attempts },
  };
}

function activitiesOf(site: Subject, label: string, options: ActivityOptions): object {
  return proxyActivities({
    startToCloseTimeout: DAY,
    heartbeatTimeout: HEARTBEAT_WITHIN,
    ...options,
    retry: { ...BACKOFF, ...options.retry, nonRetryableErrorTypes: [UNKNOWN_ACTIVITY] },
    cancellationType: 'TRY_CANCEL',
    taskQueue: idOf(site),
    summary: summaryOf(label),
  });
}

function timeoutOf(error: unknown): TimeoutFailure['timeoutType'] {
  return error instanceof ActivityFailure && error.cause instanceof TimeoutFailure
    ? error.cause.timeoutType
    : undefined;
}

function refusalIn(error: unknown): ApplicationFailure | undefined {
  return error instanceof ActivityFailure && error.cause instanceof ApplicationFailure
    ? error.cause
    : undefined;
}

function isWorthRetrying(error: unknown): boolean {
  const refusal = refusalIn(error);
  return refusal
    ? !refusal.nonRetryable && refusal.type !== UNKNOWN_ACTIVITY
    : timeoutOf(error) !== undefined;
}

function translated({ kind, name }: Subject, error: unknown): unknown {
  if (timeoutOf(error) !== undefined) return new NoAnswer(name);
  const refusal = refusalIn(error);
  if (refusal?.type === ENGINE_HANGS) return new NoAnswer(name, 'does not answer, because its engine hangs');
  if (refusal?.type !== UNKNOWN_ACTIVITY) return error;
  const command = kind === 'node' ? 'upgrade' : 'proxy set';
  return new BeachheadError(
    'Misconfigured',
    `The image of ${name} is too old for this. Run "beachhead image push" and "beachhead ${command} ${name}".`,
  );
}
