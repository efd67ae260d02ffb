import { defaultPayloadConverter, ScheduleNotFoundError, type Client } from '@temporalio/client';
import { LRUCache } from 'lru-cache';
import pMap from 'p-map';
import { attempt } from '../../model/errors';
import { LISTED, listOf } from '../../model/operations/listing';
import { OPERATIONS } from '../../model/operations/table';
import { MINUTE } from '../../model/values/quantities';
import { explainTemporalError } from './errors';

export interface PendingInput {
  of: 'operation' | 'schedule';
  id: string;
  type: string;
  input: unknown;
}

/** The inputs that Temporal has yet to act on: those of running operations, and of Schedules, whoever made them. */
export class PendingInputs {
  /** By run id. An input never changes, and a rollout leaves thousands of operations waiting. */
  private readonly known = new LRUCache<string, PendingInput>({ max: 10_000 });

  constructor(private readonly client: Client) {}

  async all(): Promise<PendingInput[]> {
    const { client } = this;
    try {
      const both = (): Promise<PendingInput[][]> => Promise.all([this.ofOperations(), this.ofSchedules()]);
      return (await client.withDeadline(Date.now() + 2 * MINUTE, both)).flat();
    } catch (error) {
      throw explainTemporalError(error, client.options.namespace);
    }
  }

  private ofOperations(): Promise<PendingInput[]> {
    const { workflow, workflowService, options } = this.client;
    const query = `ExecutionStatus = 'Running' AND WorkflowType IN ${listOf(LISTED)}`;
    return pMap(
      workflow.list({ query }),
      async ({ workflowId, runId, type }) => {
        const known = this.known.get(runId);
        if (known) return known;
        const { history } = await workflowService.getWorkflowExecutionHistory({
          namespace: options.namespace,
          execution: { workflowId, runId },
          maximumPageSize: 1,
        });
        const [payload] =
          history?.events?.[0]?.workflowExecutionStartedEventAttributes?.input?.payloads ?? [];
        const input = payload && attempt(() => defaultPayloadConverter.fromPayload<unknown>(payload));
        const found = { of: 'operation' as const, id: workflowId, type, input };
        this.known.set(runId, found);
        return found;
      },
      { concurrency: 8 },
    );
  }

  private async ofSchedules(): Promise<PendingInput[]> {
    const { schedule } = this.client;
    const each = await pMap(
      schedule.list(),
      async ({ scheduleId: id, action: listed }): Promise<PendingInput[]> => {
        // Another program may share the namespace, and encrypt its inputs.
        if (listed && !Object.hasOwn(OPERATIONS, listed.workflowType)) return [];
        try {
          const { action } = await schedule.getHandle(id).describe();
          return [{ of: 'schedule', id, type: action.workflowType, input: action.args?.[0] }];
        } catch (error) {
          if (error instanceof ScheduleNotFoundError) return [];
          throw error;
        }
      },
      { concurrency: 8 },
    );
    return each.flat();
  }
}
