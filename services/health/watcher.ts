import type { Fleet } from '../../adapters/store/fleet';
import type { Log } from '../../adapters/system/log';
import { postToWebhook } from '../../adapters/system/webhook';
import { messageOf } from '../../model/errors';
import { webhookBody } from '../../model/health/message';
import { STUCK_AFTER, stuckAmong, type RunningOperation } from '../../model/health/stuck';
import { afterAnnouncing, dueAnnouncements, eventsOf, track, type Judged } from '../../model/health/tracking';
import { SERVER } from '../../model/health/verdict';
import { idOf } from '../../model/values/names';
import { MINUTE, SECOND } from '../../model/values/quantities';
import type { DamageFinder } from '../fleet/damage';
import type { Overview } from '../fleet/overview';
import { EventLog } from './event-log';
import { STATE_NAME, watcherStates, type WatcherState } from './state';

const LOOK_EVERY = 10 * SECOND;
const LOOKS_PER_SEARCH = 6;
const MAX_DAMAGE_KEPT = 1000;

const EMPTY: WatcherState = { format: 1, problems: [], stuck: [], damaged: [] };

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
  private readonly interval;
  private searchedAt = -Infinity;

  constructor(
    private readonly parts: { fleet: Fleet; overview: Overview; damage: DamageFinder; log: Log },
    private readonly longRunning: (startedBefore: number) => Promise<RunningOperation[]>,
    private readonly alerting: Alerting,
  ) {
    this.events = new EventLog(parts.fleet.store);
    this.interval = Math.min(LOOK_EVERY, alerting.gather);
    this.states = watcherStates(parts.fleet.store);
  }

  /** The time until the next look. A slow store must not put it off for long, whatever `wanted` is. */
  intervalAfter(wanted: number): number {
    return Math.round(Math.max(this.interval, Math.min(wanted, MINUTE)));
  }

  /** If its state is damaged, it begins anew, and announces every open problem once more. */
  async look(): Promise<void> {
    const [before, { subjects }] = await Promise.all([
      this.states.get(STATE_NAME),
      this.parts.overview.survey(),
    ]);
    const { tracked, events } = track(before?.problems ?? [], subjects, Date.now());
    await this.events.add(events);
    const state = { ...EMPTY, ...before, ...(await this.searchIfDue(subjects)), problems: tracked };
    const after = await this.announce(state, subjects);
    if (JSON.stringify(after) !== JSON.stringify(before)) await this.states.put(STATE_NAME, after);
  }

  /** These findings cost too much for every list to make. They reach the verdicts through the saved state. */
  private async searchIfDue(subjects: Judged[]): Promise<Partial<WatcherState>> {
    if (performance.now() - this.searchedAt < this.interval * LOOKS_PER_SEARCH) return {};
    this.searchedAt = performance.now();
    try {
      const [running, damage] = await Promise.all([
        this.longRunning(Date.now() - STUCK_AFTER),
        this.parts.damage.find('recent', ({ disposable }) => !disposable),
      ]);
      const known = new Set(subjects.map(idOf));
      return {
        stuck: stuckAmong(running, subjects, Date.now()),
        damaged: damage
          .filter(({ harmless }) => harmless === undefined)
          .slice(0, MAX_DAMAGE_KEPT)
          .map(({ subject, message }) => ({
            ...(subject && known.has(idOf(subject)) ? subject : SERVER),
            message,
          })),
      };
    } catch (error) {
      this.parts.log.warn(`Could not look for stuck operations and damaged records: ${messageOf(error)}`);
      return {};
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
