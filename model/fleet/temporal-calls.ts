/** What each call to Temporal does, which decides the tokens that may make it. */
import type { Effect } from './access';

/** Where the API's address has the Temporal UI. */
export const TEMPORAL_UI_PATH = '/temporal';

/** A call that `works` is one of a worker's: it polls for a task, or answers one. */
export type CallKind = 'reads' | 'changes' | 'works';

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

/** By gRPC path. What is not here is refused to everyone, so a newer Temporal opens nothing by itself. */
export const GRPC_CALLS: ReadonlyMap<string, CallKind> = new Map(
  Object.entries(METHODS).flatMap(([service, kinds]) =>
    Object.entries(kinds).flatMap(([kind, names]) =>
      names.split(/\s+/).map((name) => [`/${service}/${name}`, kind as CallKind] as const),
    ),
  ),
);

/** Only the workflow's id may be percent-encoded, so no other call can be spelt to look like a query. */
const UI_QUERY = new RegExp(
  `^${TEMPORAL_UI_PATH}/api/v1/namespaces/\\w[\\w.-]*/workflows/[^/?#]+/query/[\\w-]+(\\?|$)`,
);

/** Of a request to the UI's own API. A query changes nothing, though it is a POST. */
export function effectOfUiCall(method: string, url: string): Effect {
  return method === 'GET' || (method === 'POST' && UI_QUERY.test(url)) ? 'reads' : 'changes';
}
