import { isDeepStrictEqual } from 'node:util';
import type { Fleet } from '../../adapters/store/fleet';
import type { Log } from '../../adapters/system/log';
import { postToWebhook } from '../../adapters/system/webhook';
import { hasCode, messageOf } from '../../model/errors';
import { webhookBody } from '../../model/health/message';
import {
  STUCK_AFTER,
  stuckAmong,
  type RunningOperation,
  type StuckOperation,
} from '../../model/health/stuck';
import { afterAnnouncing, dueAnnouncements, eventsOf, track, type Judged } from '../../model/health/tracking';
import { MINUTE, SECOND } from '../../model/values/quantities';
import type { Overview } from '../fleet/overview';
import { EventLog } from './event-log';
import { STATE_NAME, watcherStates, type WatcherState } from './state';

const LOOK_EVERY = 10 * SECOND;
const ASK_TEMPORAL_EVERY = MINUTE;

export interface Alerting {
  webhook: URL | undefined;
  /** How long a change must last before the webhook hears of it. */
  gather: number;
}

/**
 * Compares the fleet's health with what it was at the last look. Its state is saved last, so a server that dies midway
 * may repeat an event or a message, and never loses one.
 */
export class HealthWatcher {
  private readonly events;
  private readonly states;
  private operationsAskedAt = -Infinity;

  constructor(
    private readonly parts: { fleet: Fleet; overview: Overview; log: Log },
    private readonly longRunning: (startedBefore: number) => Promise<RunningOperation[]>,
    private readonly alerting: Alerting,
  ) {
    this.events = new EventLog(parts.fleet.store);
    this.states = watcherStates(parts.fleet.store);
  }

  /** The time until the next look. A slow store must not put it off for long, whatever `wanted` is. */
  intervalAfter(wanted: number): number {
    return Math.round(Math.max(Math.min(LOOK_EVERY, this.alerting.gather), Math.min(wanted, MINUTE)));
  }

  async look(): Promise<void> {
    const [before, subjects] = await Promise.all([this.lastState(), this.parts.overview.subjects()]);
    const { tracked, events } = track(before.problems, subjects, Date.now());
    await this.events.add(events);
    const after = await this.announce(
      { ...before, problems: tracked, stuck: (await this.findStuck(subjects)) ?? before.stuck },
      subjects,
    );
    if (!isDeepStrictEqual(after, before)) await this.states.put(STATE_NAME, after);
  }

  /** A damaged state is begun anew, and every open problem is then announced once more. */
  private async lastState(): Promise<WatcherState> {
    const empty: WatcherState = { format: 1, problems: [], stuck: [] };
    try {
      return (await this.states.get(STATE_NAME)) ?? empty;
    } catch (error) {
      if (!hasCode(error, 'Corrupt')) throw error;
      await this.states.put(STATE_NAME, empty);
      return empty;
    }
  }

  /** Gives nothing if it is too soon to ask again, or if Temporal does not answer. */
  private async findStuck(subjects: Judged[]): Promise<StuckOperation[] | undefined> {
    if (performance.now() - this.operationsAskedAt < ASK_TEMPORAL_EVERY) return undefined;
    this.operationsAskedAt = performance.now();
    try {
      return stuckAmong(await this.longRunning(Date.now() - STUCK_AFTER), subjects, Date.now());
    } catch (error) {
      this.parts.log.warn(`Could not look for stuck operations: ${messageOf(error)}`);
      return undefined;
    }
  }

  private async announce(state: WatcherState, subjects: Judged[]): Promise<WatcherState> {
    const { webhook, gather } = this.alerting;
    const { webhookFailure, ...rest } = state;
    if (!webhook) return rest;
    // The webhook's own failure is among these, so it is tried until it takes a message.
    const due = dueAnnouncements(state.problems, gather, Date.now());
    if (due.length === 0) return state;
    try {
      await postToWebhook(webhook, webhookBody(eventsOf(due, subjects)));
      return { ...rest, problems: afterAnnouncing(state.problems, due) };
    } catch (error) {
      if (messageOf(error) !== webhookFailure) this.parts.log.warn(messageOf(error));
      return { ...rest, webhookFailure: messageOf(error) };
    }
  }
}
