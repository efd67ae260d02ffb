import { ApplicationFailure, CancelledFailure, type Context } from '@temporalio/activity';
import { SdkComponent } from '@temporalio/common';
import {
  Runtime,
  type ActivityInterceptorsFactory,
  type LogLevel,
  type LogMetadata,
  type WorkerOptions,
} from '@temporalio/worker';
import { BeachheadError, isOutageOf } from '../../model/errors';
import { ENGINE_HANGS, NOT_YET } from '../../model/operations/steps';
import { SECOND } from '../../model/values/quantities';
import type { Log } from '../system/log';

/** A site's worker has no workflows by design, and its session reports a failure of the worker itself. */
const EXPECTED_AT_A_SITE = /^(No workflows registered|Worker failed|Failed to finalize shutdown)/;

let lastCoreWarningAt = -Infinity;

/** When the SDK last warned at a site, by `performance.now()`. It has no other way to say that its calls are failing. */
export function sdkWarnedAt(): number {
  return lastCoreWarningAt;
}

/** Like `installRuntime`, but without the warnings that the SDK's core logs for every call that fails in an outage. */
export function installSiteRuntime(log: Log): void {
  installRuntime(log, (message, { sdkComponent }) => {
    if (sdkComponent !== SdkComponent.core) return EXPECTED_AT_A_SITE.test(message);
    lastCoreWarningAt = performance.now();
    return true;
  });
}

/** Sends the SDK's log to ours, and stops the SDK from handling signals. Call it once, before any other SDK use. */
export function installRuntime(log: Log, isNoise?: (message: string, details: LogMetadata) => boolean): void {
  const write = (level: LogLevel, message: string, { error, ...details }: LogMetadata = {}): void => {
    if (isNoise?.(message, details)) return;
    const fields = { ...details, error: error instanceof Error ? error.message : (error as unknown) };
    log[level === 'ERROR' ? 'error' : level === 'WARN' ? 'warn' : 'debug'](fields, message);
  };
  const at =
    (level: LogLevel) =>
    (message: string, details?: LogMetadata): void => {
      write(level, message, details);
    };
  Runtime.install({
    logger: {
      log: write,
      trace: at('TRACE'),
      debug: at('DEBUG'),
      info: at('INFO'),
      warn: at('WARN'),
      error: at('ERROR'),
    },
    telemetryOptions: { logging: { filter: { core: 'WARN', other: 'ERROR' }, forward: {} } },
    shutdownSignals: [],
    workerHeartbeatInterval: 0,
  });
}

/**
 * Wraps every activity. It sends heartbeats, so that a dead worker is noticed and cancellation arrives. It also
 * converts our errors to failures that tell Temporal whether to retry.
 */
const conventions: ActivityInterceptorsFactory = (context: Context) => ({
  inbound: {
    async execute(input, next): Promise<unknown> {
      const pulse = setInterval(() => {
        context.heartbeat();
      }, 2 * SECOND);
      try {
        return await next(input);
      } catch (error) {
        // An error during shutdown must not fail the activity permanently, since the next worker can still run it.
        if (context.cancellationSignal.aborted) throw new CancelledFailure('The step was stopped');
        if (!(error instanceof BeachheadError)) throw error;
        throw ApplicationFailure.create({
          type: isOutageOf('engine', error) ? ENGINE_HANGS : error.code,
          message: error.message,
          nonRetryable: !error.transient,
        });
      } finally {
        clearInterval(pulse);
      }
    },
  },
});

export const COMMON_WORKER_OPTIONS = {
  interceptors: { activity: [conventions] },
  maxHeartbeatThrottleInterval: 4 * SECOND,
  shutdownGraceTime: 5 * SECOND,
  shutdownForceTime: 12 * SECOND,
} satisfies Partial<WorkerOptions>;

/** Thrown by an activity that polls. Temporal's retries do the waiting, which holds no slot and adds no events. */
export function notYet(message: string): ApplicationFailure {
  return ApplicationFailure.create({ type: NOT_YET, message, category: 'BENIGN' });
}
