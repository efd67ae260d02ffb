/** Carries an activity worker's gRPC calls to Temporal. `worker-calls.ts` says which, and how. */
import { isGrpcServiceError } from '@temporalio/client';
import type { ServerHttp2Stream } from 'node:http2';
import { z } from 'zod';
import { readCapped } from '../../adapters/system/streams';
import { firstOf } from '../../adapters/system/waiting';
import { GRPC } from '../../adapters/temporal/errors';
import { BeachheadError, type ErrorCode } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import { SECOND } from '../../model/values/quantities';
import { quoted } from '../../model/values/text';
import { leaveUnread } from '../conventions';
import type { GatewayParts } from '.';
import type { Caller, Callers } from './callers';
import { frame, unframe } from './grpc-frames';
import type { GatewayRequest, GatewayRoutes } from './routes';
import { TaskTokens } from './task-tokens';
import { WORKER_CALLS } from './worker-calls';

const SERVICE = 'temporal.api.workflowservice.v1.WorkflowService';
const LONGEST_CALL = 70 * SECOND;

/** A worker retries UNAVAILABLE for ever, and gives up on a refusal. */
const GRPC_STATUS_OF: Partial<Record<ErrorCode, number>> = {
  InvalidInput: GRPC.invalid,
  TooLarge: GRPC.invalid,
  Refused: GRPC.denied,
  Revoked: GRPC.denied,
  Unauthorized: GRPC.unauthenticated,
};

export function relayRoutes(
  app: GatewayRoutes,
  { fleet, temporal, log }: GatewayParts,
  callers: Callers,
): void {
  const { pool, namespace } = temporal;
  const tokens = new TaskTokens(fleet.master.keyFor('task-tokens'));

  /**
   * Runs beside a call, and throws if the caller is revoked. If the caller's certificate expires, a poll ends with no
   * task, and the worker polls again with its renewed certificate.
   */
  const watchForRevocation = async (
    caller: Caller,
    method: string,
    signal: AbortSignal,
  ): Promise<Uint8Array> => {
    for (;;) {
      await callers.untilRevalidationDue(caller, signal);
      signal.throwIfAborted();
      await callers.recheck(caller);
      if (method.startsWith('Poll') && (await callers.isOutOfDate(caller))) return new Uint8Array();
    }
  };

  const relay = async (
    request: GatewayRequest,
    service: string,
    method: string,
    hungUp: AbortSignal,
  ): Promise<Uint8Array> => {
    await fleet.hold.refuse();
    const caller = await callers.identify(request, 'site');
    const call = service === SERVICE ? WORKER_CALLS.get(method) : undefined;
    if (!call) throw new BeachheadError('Refused', `A site may not call ${quoted(method)}.`);
    // Stopping at the limit must leave the stream open, to carry the refusal.
    const body = await readCapped(
      request.raw.iterator({ destroyOnReturn: false }),
      MAX_BYTES.workerCall,
      'The request',
    );

    const response = await firstOf(hungUp, [
      (signal) =>
        pool.use((connection) => {
          const context = { caller, service: connection.workflowService, namespace, tokens };
          return connection.withDeadline(Date.now() + LONGEST_CALL, () =>
            connection.withAbortSignal(signal, () => call(unframe(body), context)),
          );
        }),
      // A revoked host's open poll would swallow a task that is meant for its successor.
      (signal) => watchForRevocation(caller, method, signal),
    ]);
    await callers.recheck(caller);
    return response;
  };

  void app.register((grpc: GatewayRoutes, _, done) => {
    grpc.addContentTypeParser(/^application\/grpc/, leaveUnread);
    const params = z.object({ service: z.string(), method: z.string() });
    // The hold is checked by `relay`, since a worker needs its refusal in gRPC's form.
    grpc.post(
      '/:service/:method',
      { schema: { params }, config: { duringHold: true } },
      async (request, reply) => {
        if (request.raw.httpVersionMajor !== 2)
          throw new BeachheadError('NotFound', 'There is no such route.');
        const { stream } = request.raw;
        reply.hijack();
        const hangUp = new AbortController();
        stream.once('close', () => {
          hangUp.abort();
        });
        try {
          const response = await relay(request, request.params.service, request.params.method, hangUp.signal);
          reply.raw.setHeader('content-type', 'application/grpc');
          reply.raw.addTrailers({ 'grpc-status': GRPC.ok });
          reply.raw.end(frame(response));
        } catch (error) {
          const { status, message } = statusOf(error);
          if (status === GRPC.denied) log.warn({ address: request.ip }, message);
          refuse(stream, status, message);
        }
      },
    );
    done();
  });
}

function statusOf(error: unknown): { status: number; message: string } {
  if (error instanceof BeachheadError) {
    const status = GRPC_STATUS_OF[error.code];
    if (status !== undefined) return { status, message: error.message };
  }
  // Pass on Temporal's errors about the task itself. Any other error is the server's problem, and the site should
  // retry.
  if (isGrpcServiceError(error) && [GRPC.invalid, GRPC.notFound, GRPC.exhausted].includes(error.code)) {
    return { status: error.code, message: error.details };
  }
  return { status: GRPC.unavailable, message: 'The server cannot reach Temporal or its store just now.' };
}

function refuse(stream: ServerHttp2Stream, status: number, message: string): void {
  if (stream.closed || stream.destroyed || stream.headersSent) return;
  const headers = {
    'content-type': 'application/grpc',
    'grpc-status': status,
    'grpc-message': encodeURI(message),
  };
  stream.respond({ ':status': 200, ...headers }, { endStream: true });
  stream.close();
}
