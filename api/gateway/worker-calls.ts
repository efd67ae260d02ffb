/**
 * The Temporal calls that a site may make. Any other is refused.
 * Each request is built anew from the fields named here, so a field that Temporal adds later stays out.
 */
import type { Connection } from '@temporalio/client';
import { temporal } from '@temporalio/proto';
import { BeachheadError } from '../../model/errors';
import { idOf } from '../../model/values/names';
import { printable, quoted } from '../../model/values/text';
import type { Caller } from './callers';
import type { TaskTokens } from './task-tokens';

const api = temporal.api.workflowservice.v1;
const { TaskQueueKind } = temporal.api.enums.v1;

export interface CallContext {
  caller: Caller;
  service: Connection['workflowService'];
  /** The server's namespace, which replaces whatever the caller names, so sites need not know it. */
  namespace: string;
  tokens: TaskTokens;
}

type WorkerCall = (request: Uint8Array, context: CallContext) => Promise<Uint8Array>;

function call<Request, Response>(
  requestType: { decode(bytes: Uint8Array): Request },
  responseType: { encode(response: Response): { finish(): Uint8Array } },
  forward: (request: Request, context: CallContext) => Promise<Response>,
): WorkerCall {
  return async (bytes, context) => {
    let request: Request;
    try {
      request = requestType.decode(bytes);
    } catch {
      throw new BeachheadError('InvalidInput', 'The request is not valid protobuf.');
    }
    return responseType.encode(await forward(request, context)).finish();
  };
}

/** The fields that tie an answer to a task that this caller was given. */
function ownTask(
  { taskToken }: { taskToken: Uint8Array },
  { caller, namespace, tokens }: CallContext,
): { namespace: string; identity: string; taskToken: Uint8Array } {
  return { namespace, identity: idOf(caller), taskToken: tokens.unwrap(caller.uri, taskToken) };
}

/**
 * Keeps a failure's message, type and retry flag. Details and stack traces are dropped, so that the server never
 * decodes them from an untrusted site.
 */
function plainFailure(
  failure: temporal.api.failure.v1.IFailure | null | undefined,
): temporal.api.failure.v1.IFailure {
  const { type, nonRetryable } = failure?.applicationFailureInfo ?? {};
  return {
    message: printable(failure?.message ?? '').slice(0, 2000),
    applicationFailureInfo: { type: /^\w{1,50}$/.test(type ?? '') ? type : 'Internal', nonRetryable },
  };
}

/** Keeps a result's bytes, and none of the metadata that would tell an SDK to do more than parse them. */
function plainResult(
  result: temporal.api.common.v1.IPayloads | null | undefined,
): temporal.api.common.v1.IPayloads {
  const data = result?.payloads?.[0]?.data;
  return {
    payloads: [{ metadata: { encoding: Buffer.from(data?.length ? 'json/plain' : 'binary/null') }, data }],
  };
}

const answeredHere: WorkerCall = () => Promise.resolve(new Uint8Array());

export const WORKER_CALLS: ReadonlyMap<string, WorkerCall> = new Map(
  Object.entries({
    GetSystemInfo: call(api.GetSystemInfoRequest, api.GetSystemInfoResponse, (_, { service }) =>
      service.getSystemInfo({}),
    ),

    // Answered with no capabilities, since some would have the worker poll further queues.
    DescribeNamespace: call(api.DescribeNamespaceRequest, api.DescribeNamespaceResponse, ({ namespace }) =>
      Promise.resolve({ namespaceInfo: { name: namespace } }),
    ),

    PollActivityTaskQueue: call(
      api.PollActivityTaskQueueRequest,
      api.PollActivityTaskQueueResponse,
      async (request, context) => {
        const { caller, service, namespace, tokens } = context;
        const own = idOf(caller);
        const asked = request.taskQueue?.name ?? '';
        if (asked !== own)
          throw new BeachheadError('Refused', `${caller.name} may poll ${own} only, not ${quoted(asked)}.`);
        const taskQueue = { name: own, kind: TaskQueueKind.TASK_QUEUE_KIND_NORMAL };
        const task = await service.pollActivityTaskQueue({ namespace, identity: own, taskQueue });
        if (task.taskToken.length > 0) task.taskToken = tokens.wrap(caller.uri, task.taskToken);
        return task;
      },
    ),

    RecordActivityTaskHeartbeat: call(
      api.RecordActivityTaskHeartbeatRequest,
      api.RecordActivityTaskHeartbeatResponse,
      (request, context) => context.service.recordActivityTaskHeartbeat(ownTask(request, context)),
    ),

    RespondActivityTaskCompleted: call(
      api.RespondActivityTaskCompletedRequest,
      api.RespondActivityTaskCompletedResponse,
      (request, context) =>
        context.service.respondActivityTaskCompleted({
          ...ownTask(request, context),
          result: plainResult(request.result),
        }),
    ),

    RespondActivityTaskFailed: call(
      api.RespondActivityTaskFailedRequest,
      api.RespondActivityTaskFailedResponse,
      (request, context) =>
        context.service.respondActivityTaskFailed({
          ...ownTask(request, context),
          failure: plainFailure(request.failure),
        }),
    ),

    RespondActivityTaskCanceled: call(
      api.RespondActivityTaskCanceledRequest,
      api.RespondActivityTaskCanceledResponse,
      (request, context) => context.service.respondActivityTaskCanceled(ownTask(request, context)),
    ),

    // Answered here, because Temporal would let a caller report on, or unload, any queue that it names.
    RecordWorkerHeartbeat: answeredHere,
    ShutdownWorker: answeredHere,
  }),
);
