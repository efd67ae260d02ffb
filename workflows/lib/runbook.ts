import { defineSearchAttributeKey } from '@temporalio/common';
import {
  condition,
  defineQuery,
  defineSignal,
  defineUpdate,
  isCancellation,
  patched,
  setCurrentDetails,
  setHandler,
  sleep,
  upsertMemo,
  upsertSearchAttributes,
  uuid4,
  workflowInfo,
  type ActivityOptions,
} from '@temporalio/workflow';
import type { ControlActivities } from '../../activities/control';
import { BeachheadError } from '../../model/errors';
import type { Subjects } from '../../model/operations/entry';
import { shortfallOf } from '../../model/operations/shortfall';
import { MESSAGES, SEARCH_ATTRIBUTES, stepsAsMarkdown, type Step } from '../../model/operations/steps';
import type { OperationType, ResultOf, StartInput } from '../../model/operations/table';
import { describeWait, type WaitingOn } from '../../model/operations/waits';
import type { Subject } from '../../model/values/names';
import { formatTime, shellQuote } from '../../model/values/text';
import { runChild } from './children';
import { asFailure, isNoAnswer, reasonOf, StepFailure } from './failures';
import { serverSteps, summaryOf } from './server-calls';
import { callSite, IF_ONLINE, type Bounded, type SiteCall } from './site-calls';

export interface RunningStep {
  note: (text?: string) => void;
  /** Has the step end in another state than `done`, though its body returns. `note` says why. */
  endAs: (state: 'failed' | 'skipped' | 'deferred', note: string | undefined) => void;
  /** Shows what the operation waits for until `work` has ended. `note` replaces the default description of the wait. */
  waitFor: <Value>(
    what: Omit<WaitingOn, 'since'>,
    work: () => Promise<Value>,
    note?: string,
  ) => Promise<Value>;
}

type SiteStep<Site extends Subject, Value> = (
  activities: Parameters<SiteCall<Site, Value>>[0],
  step: RunningStep,
) => Promise<Value>;

/** Runs a workflow's steps, and shows them to the CLI and in the Temporal UI. */
export class Runbook {
  private readonly steps: Step[] = [];
  private awaitsApproval = false;
  private listedWait: WaitingOn | undefined;
  private summary = '';

  constructor() {
    setHandler(defineQuery<Step[]>(MESSAGES.steps), () => this.steps);
    setHandler(
      defineUpdate<boolean>(MESSAGES.approve),
      () => {
        this.awaitsApproval = false;
        return true;
      },
      {
        // Refuse an approval that comes before the plan is shown.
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
  }

  /** Sets the operation's summary in lists, and the node and proxy by which it can be searched for. */
  begin(summary: string, subjects: Subjects = {}): void {
    this.summary = summary;
    const { cluster } = subjects;
    upsertMemo({ summary, ...(cluster !== undefined && { cluster }) });
    this.concerns(subjects);
    this.publish();
  }

  concerns(subjects: Subjects): void {
    const pairs = (['node', 'proxy'] as const).flatMap((kind) => {
      const value = subjects[kind];
      return value === undefined
        ? []
        : [{ key: defineSearchAttributeKey(SEARCH_ATTRIBUTES[kind], 'KEYWORD'), value }];
    });
    if (pairs.length > 0) upsertSearchAttributes(pairs);
  }

  /** Runs `body` as a step. An error from it is rethrown as a `StepFailure` that names the innermost step. */
  async step<Value>(label: string, body: (step: RunningStep) => Promise<Value>): Promise<Value> {
    const step: Step = { label, state: 'running' };
    const change = (changes: Partial<Step>): void => {
      Object.assign(step, changes);
      this.publish();
    };
    let ending: Partial<Step> = { state: 'done' };
    const running: RunningStep = {
      endAs: (state, note) => {
        ending = { state, note };
      },
      note: (note) => {
        change({ note });
      },
      waitFor: async (what, work, note) => {
        const before = { note: step.note, waitingOn: step.waitingOn };
        const waitingOn = { ...what, since: new Date().toISOString() };
        change({ waitingOn, note: note ?? `waiting for ${describeWait(waitingOn)}` });
        try {
          return await work();
        } finally {
          change(before);
        }
      },
    };
    this.steps.push(step);
    this.publish();
    try {
      const value = await body(running);
      change(ending);
      return value;
    } catch (error) {
      change({ state: 'failed', note: reasonOf(error) });
      throw isCancellation(error) || error instanceof StepFailure ? error : new StepFailure(label, error);
    }
  }

  /** Shows something that is no step, such as a line of a plan. */
  say(label: string): void {
    this.steps.push({ label, state: 'info' });
    this.publish();
  }

  /** Waits until an operator approves. `request` says what they should do or check first. */
  approval(label: string, request: string): Promise<void> {
    const { workflowId } = workflowInfo();
    return this.step(label, async ({ note, waitFor }) => {
      this.awaitsApproval = true;
      await waitFor(
        { kind: 'approval', name: workflowId },
        () => condition(() => !this.awaitsApproval),
        `${request} Then run: beachhead operation approve ${shellQuote(workflowId)}`,
      );
      note('approved');
    });
  }

  /** Waits until a site's maintenance window opens. Pass `pause` for a wait that can be interrupted. */
  window(
    site: string,
    opens: number,
    pause = (): Promise<void> => sleep(Math.max(opens - Date.now(), 1)),
  ): Promise<void> {
    const what = { kind: 'window', name: site, until: new Date(opens).toISOString() } as const;
    return this.step('Wait for the window', ({ waitFor }) =>
      waitFor(what, pause, `waiting until ${formatTime(opens)}`),
    );
  }

  /** Runs a child workflow as a step. Whatever the child waits for is shown as this operation's wait too. */
  child<Type extends OperationType>(
    label: string,
    type: Type,
    input: StartInput<Type>,
    note?: string,
  ): Promise<ResultOf<Type>> {
    const workflowId = `${type}-${uuid4()}`;
    return this.step(label, async ({ waitFor, endAs }) => {
      const result = await waitFor(
        { kind: 'operation', name: workflowId, operation: workflowId },
        () => runChild(type, input, { workflowId, staticSummary: summaryOf(label) }),
        note,
      );
      const shortfall = shortfallOf(type, result);
      if (shortfall) endAs(shortfall.failed ? 'failed' : 'deferred', shortfall.message);
      return result;
    });
  }

  onServer<Value>(
    label: string,
    body: (server: ControlActivities, step: RunningStep) => Promise<Value>,
    options?: ActivityOptions,
  ): Promise<Value> {
    return this.step(label, (step) => body(serverSteps(label, options), step));
  }

  onSite<Site extends Subject, Value>(
    site: Site,
    label: string,
    wait: Bounded | 'open-ended',
    call: SiteStep<Site, Value>,
  ): Promise<Value> {
    return this.step(label, (step) =>
      callSite(site, label, wait === 'open-ended' ? { shownOn: step } : wait, (activities) =>
        call(activities, step),
      ),
    );
  }

  /** An optional, bounded call to a site. Returns undefined if the site does not answer. */
  ifOnline<Site extends Subject, Value>(
    site: Site,
    label: string,
    call: SiteStep<Site, Value>,
    bounds = IF_ONLINE,
  ): Promise<Value | undefined> {
    return this.step(label, (step) =>
      callSite(site, label, bounds, (activities) => call(activities, step)).catch((error: unknown) => {
        if (!isNoAnswer(error)) throw error;
        step.endAs('skipped', reasonOf(error));
        return undefined;
      }),
    );
  }

  private publish(): void {
    setCurrentDetails(stepsAsMarkdown(this.summary, this.steps));
    this.listWait();
  }

  /**
   * The memo lets lists and parents see a wait without waking this workflow. Writing it also makes an approval work
   * after a restart: on replay, the SDK merges a task that issued no command into the next one and delivers that
   * one's updates first, so the validator would run before the replay had reached the wait.
   */
  private listWait(): void {
    const waitingOn = this.steps.find((step) => step.waitingOn)?.waitingOn;
    if (waitingOn === this.listedWait) return;
    this.listedWait = waitingOn;
    if (patched('waiting-on')) upsertMemo({ waitingOn: waitingOn ?? null });
  }
}
