import { defineSearchAttributeKey } from '@temporalio/common';
import {
  condition,
  defineQuery,
  defineSignal,
  defineUpdate,
  isCancellation,
  patched,
  proxyActivities,
  setCurrentDetails,
  setHandler,
  upsertMemo,
  upsertSearchAttributes,
  workflowInfo,
  type ActivityInterfaceFor,
  type ActivityOptions,
} from '@temporalio/workflow';
import type { ControlActivities } from '../../activities/control';
import type { NodeActivities } from '../../activities/node';
import { BeachheadError } from '../../model/errors';
import { idOf, type NodeName, type Subject } from '../../model/names';
import { MESSAGES, SEARCH_ATTRIBUTES, stepsAsMarkdown, waitingFor, type Step } from '../../model/operation';
import { SECOND } from '../../model/quantities';
import { shellQuote } from '../../model/text';
import { asFailure, reasonOf, timeoutOf } from './failures';

const NOTICE_ABSENCE_AFTER = 6 * SECOND;

const ON_SERVER: ActivityOptions = {
  startToCloseTimeout: '5 minutes',
  heartbeatTimeout: '10 seconds',
  retry: { initialInterval: '500 ms', maximumInterval: '15 seconds' },
  // Compensation must not overtake a write that is still under way.
  cancellationType: 'WAIT_CANCELLATION_COMPLETED',
};

/** An image may take hours on a poor link, so heartbeats, not a deadline, show that a step is alive. */
const ON_SITE: ActivityOptions = {
  startToCloseTimeout: '24 hours',
  heartbeatTimeout: '20 seconds',
  retry: { initialInterval: '1 second', maximumInterval: '30 seconds' },
  cancellationType: 'TRY_CANCEL',
};

/** For a step that reads every record of a large fleet. */
export const READING_ALL: ActivityOptions = { startToCloseTimeout: '1 hour' };

export const IMPATIENT: ActivityOptions = {
  scheduleToStartTimeout: NOTICE_ABSENCE_AFTER,
  scheduleToCloseTimeout: '90 seconds',
  heartbeatTimeout: '10 seconds',
  retry: { maximumAttempts: 2 },
};

/** Runs a workflow's steps, and shows them to the CLI and in the Temporal UI. */
export class Runbook {
  private readonly steps: Step[] = [];
  private awaitsApproval = false;
  private approvalsAsked = 0;

  constructor(
    private readonly summary: string,
    subjects: Partial<Record<keyof typeof SEARCH_ATTRIBUTES, string>>,
  ) {
    setHandler(defineQuery<Step[]>(MESSAGES.steps), () => this.steps);
    setHandler(
      defineUpdate<boolean>(MESSAGES.approve),
      () => {
        this.awaitsApproval = false;
        return true;
      },
      {
        // Word that is given early would be word for something that nobody has seen yet.
        validator: () => {
          if (!this.awaitsApproval)
            throw asFailure(
              new BeachheadError('Conflict', `${workflowInfo().workflowId} is not waiting for approval.`),
            );
        },
      },
    );
    // A signal cannot be refused, so an early one is dropped.
    setHandler(defineSignal(MESSAGES.approve), () => {
      this.awaitsApproval = false;
    });
    upsertMemo({ summary });
    this.concerns(subjects);
    this.publish();
  }

  concerns(subjects: Partial<Record<keyof typeof SEARCH_ATTRIBUTES, string>>): void {
    const pairs = (['node', 'proxy'] as const).flatMap((kind) => {
      const value = subjects[kind];
      return value === undefined
        ? []
        : [{ key: defineSearchAttributeKey(SEARCH_ATTRIBUTES[kind], 'KEYWORD'), value }];
    });
    if (pairs.length > 0) upsertSearchAttributes(pairs);
  }

  /** A failure inside `body` comes out naming the step. */
  async step<Value>(label: string, body: (note: (text?: string) => void) => Promise<Value>): Promise<Value> {
    const step: Step = { label, state: 'running' };
    const change = (changes: Partial<Step>): void => {
      Object.assign(step, changes);
      this.publish();
    };
    this.steps.push(step);
    this.publish();
    try {
      const value = await body((note) => {
        change({ note });
      });
      change({ state: 'done' });
      return value;
    } catch (error) {
      change({ state: 'failed', note: reasonOf(error) });
      throw isCancellation(error) ? error : asFailure(error, label);
    }
  }

  /** Shows something that is no step, such as a line of a plan. */
  say(label: string): void {
    this.steps.push({ label, state: 'done' });
    this.publish();
  }

  /** Stops until an operator approves. `request` says what they should see to first. */
  approval(label: string, request: string): Promise<void> {
    return this.step(label, async (note) => {
      this.awaitsApproval = true;
      this.recordInHistory(label);
      note(`${request} Then run: beachhead operation approve ${shellQuote(workflowInfo().workflowId)}`);
      await condition(() => !this.awaitsApproval);
      note('approved');
    });
  }

  onServer<Value>(
    label: string,
    body: (server: ControlActivities) => Promise<Value>,
    options?: ActivityOptions,
  ): Promise<Value> {
    return this.step(label, () => body(serverSteps(label, options)));
  }

  /** Waits for an offline node for as long as it takes, and says that it does. */
  onNode<Value>(
    node: NodeName,
    label: string,
    body: (site: NodeActivities) => Promise<Value>,
  ): Promise<Value> {
    return this.step(label, async (note) => {
      for (;;) {
        try {
          return await body(nodeSteps(node, label, { scheduleToStartTimeout: NOTICE_ABSENCE_AFTER }));
        } catch (error) {
          if (timeoutOf(error) !== 'SCHEDULE_TO_START') throw error;
        }
        const waiting = waitingFor(node, Date.now() - NOTICE_ABSENCE_AFTER);
        note(waiting);
        await nodeSteps(node, waiting).answer();
        note();
      }
    });
  }

  /** For steps that must not wait for a site. Gives nothing if the node does not answer. */
  ifOnline<Value>(
    node: NodeName,
    label: string,
    body: (site: NodeActivities) => Promise<Value>,
  ): Promise<Value | undefined> {
    return this.step(label, async (note) => {
      try {
        return await body(nodeSteps(node, label, IMPATIENT));
      } catch (error) {
        if (timeoutOf(error) === undefined) throw error;
        note(`${node} did not answer`);
        return undefined;
      }
    });
  }

  /**
   * On replay, the SDK merges workflow tasks that issued no command into the next one, and delivers that task's
   * updates first. Without a command here, an approval that found the workflow out of the worker's cache would be
   * validated before the replay had reached the wait. Whatever an update reads must change along with a command.
   */
  private recordInHistory(approval: string): void {
    // A patch for each approval, or one that an earlier release reached would switch this off for the next.
    if (patched(`approval-${++this.approvalsAsked}`)) upsertMemo({ approval });
  }

  private publish(): void {
    setCurrentDetails(stepsAsMarkdown(this.summary, this.steps));
  }
}

/** Temporal refuses a summary past 400 bytes, and a label may hold a long name. */
export function summaryOf(label: string): string {
  return label.slice(0, 190);
}

export function serverSteps(label: string, options?: ActivityOptions): ControlActivities {
  return proxyActivities<ControlActivities>({ ...ON_SERVER, ...options, summary: summaryOf(label) });
}

export function siteSteps<Activities>(
  site: Subject,
  label: string,
  options?: ActivityOptions,
): ActivityInterfaceFor<Activities> {
  return proxyActivities<Activities>({
    ...ON_SITE,
    ...options,
    taskQueue: idOf(site),
    summary: summaryOf(label),
  });
}

export function nodeSteps(name: NodeName, label: string, options?: ActivityOptions): NodeActivities {
  return siteSteps<NodeActivities>({ kind: 'node', name }, label, options);
}
