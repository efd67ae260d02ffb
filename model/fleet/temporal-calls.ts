/** What each call to Temporal does, which decides the tokens that may make it. */
import type { Route } from './permissions';

/** The path under which the API serves the Temporal UI. */
export const TEMPORAL_UI_PATH = '/temporal';

/** `works` marks a worker's calls: polling for a task, or answering one. */
export type CallKind = 'reads' | 'changes' | 'works';

export const ROUTE_OF_CALL: Record<CallKind, Route> = {
  reads: 'Temporal: read',
  changes: 'Temporal: change',
  works: 'Temporal: run a worker',
};

const METHODS: Record<string, Partial<Record<CallKind, string>>> = {
  'temporal.api.workflowservice.v1.WorkflowService': {
    reads: `GetSystemInfo GetClusterInfo GetSearchAttributes DescribeNamespace ListNamespaces
      DescribeWorkflowExecution GetWorkflowExecutionHistory GetWorkflowExecutionHistoryReverse QueryWorkflow
      PollWorkflowExecutionUpdate CountWorkflowExecutions ListWorkflowExecutions ListOpenWorkflowExecutions
      ListClosedWorkflowExecutions ListArchivedWorkflowExecutions ScanWorkflowExecutions
      DescribeSchedule ListSchedules CountSchedules ListScheduleMatchingTimes
      DescribeBatchOperation ListBatchOperations DescribeTaskQueue ListTaskQueuePartitions
      DescribeWorker ListWorkers CountWorkers GetWorkerBuildIdCompatibility GetWorkerVersioningRules
      GetWorkerTaskReachability DescribeWorkerDeployment DescribeWorkerDeploymentVersion ListWorkerDeployments
      DescribeActivityExecution ListActivityExecutions CountActivityExecutions PollActivityExecution`,
    changes: `RegisterNamespace UpdateNamespace
      StartWorkflowExecution SignalWithStartWorkflowExecution ExecuteMultiOperation SignalWorkflowExecution
      UpdateWorkflowExecution UpdateWorkflowExecutionOptions RequestCancelWorkflowExecution
      TerminateWorkflowExecution ResetWorkflowExecution DeleteWorkflowExecution
      PauseWorkflowExecution UnpauseWorkflowExecution
      CreateSchedule UpdateSchedule PatchSchedule DeleteSchedule StartBatchOperation StopBatchOperation
      PauseActivity UnpauseActivity ResetActivity UpdateActivityOptions UpdateTaskQueueConfig
      RespondActivityTaskCompletedById RespondActivityTaskFailedById RespondActivityTaskCanceledById
      RecordActivityTaskHeartbeatById`,
    works: `PollWorkflowTaskQueue RespondWorkflowTaskCompleted RespondWorkflowTaskFailed RespondQueryTaskCompleted
      PollActivityTaskQueue RespondActivityTaskCompleted RespondActivityTaskFailed RespondActivityTaskCanceled
      PollNexusTaskQueue RespondNexusTaskCompleted RespondNexusTaskFailed
      RecordActivityTaskHeartbeat RecordWorkerHeartbeat ResetStickyTaskQueue ShutdownWorker`,
  },
  'temporal.api.operatorservice.v1.OperatorService': {
    reads: 'ListSearchAttributes ListClusters ListNexusEndpoints GetNexusEndpoint',
    changes: 'AddSearchAttributes RemoveSearchAttributes DeleteNamespace',
  },
  'grpc.health.v1.Health': { reads: 'Check' },
};

/**
 * The kind of each call, by gRPC path. Unlisted calls are refused to everyone, so calls that a newer Temporal adds are
 * not allowed by accident.
 */
export const GRPC_CALLS: ReadonlyMap<string, CallKind> = new Map(
  Object.entries(METHODS).flatMap(([service, kinds]) =>
    Object.entries(kinds).flatMap(([kind, names]) =>
      names.split(/\s+/).map((name) => [`/${service}/${name}`, kind as CallKind] as const),
    ),
  ),
);

/**
 * Matches the UI's workflow query. Only the workflow id may be percent-encoded, so that no other call can be disguised
 * as a query.
 */
const UI_QUERY = new RegExp(
  `^${TEMPORAL_UI_PATH}/api/v1/namespaces/\\w[\\w.-]*/workflows/[^/?#]+/query/[\\w-]+(\\?|$)`,
);

/** The effect of a request to the Temporal UI's own API. A query changes nothing, though it is a POST. */
export function effectOfUiCall(method: string, url: string): CallKind {
  return method === 'GET' || (method === 'POST' && UI_QUERY.test(url)) ? 'reads' : 'changes';
}
