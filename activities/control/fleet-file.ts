import { cancellationSignal } from '@temporalio/activity';
import { changeNodeSettings } from '../../adapters/site-limits';
import { pause } from '../../adapters/waiting';
import { invalid } from '../../model/errors';
import type { Change } from '../../model/fleet-file/changes';
import { nodeChange } from '../../model/node';
import type { ControlParts } from './parts';

const BATCH = { changes: 100, bytes: 500_000 };

export const fleetFileActivities = ({ fleet, operations }: ControlParts) =>
  ({
    /** The next changes, all of one stage, and few enough for one history. */
    async readPlan({
      plan,
      from,
    }: {
      plan: string;
      from: number;
    }): Promise<{ total: number; changes: Change[] }> {
      const { changes } = (await fleet.plans.get(plan)) ?? {};
      if (!changes)
        throw invalid(
          `plan: there is none with the id ${plan}. "beachhead apply" makes one, and starts this.`,
        );
      let bytes = 0;
      const next = changes
        .slice(from, from + BATCH.changes)
        .filter(
          (each, index) =>
            each.stage === changes[from]?.stage &&
            ((bytes += JSON.stringify(each).length) < BATCH.bytes || index === 0),
        );
      return { total: changes.length, changes: next };
    },

    dropPlan({ plan }: { plan: string }): Promise<void> {
      return fleet.plans.delete(plan);
    },

    changeNode(order: object): Promise<void> {
      return changeNodeSettings({ fleet, operations }, nodeChange.parse(order));
    },

    /** Ends when an operation does, or else with what it waits for: a site, a pasted line or a lock. */
    async awaitRest({ id }: { id: string }): Promise<string | undefined> {
      const signal = cancellationSignal();
      for (let looks = 1; ; looks++) {
        await pause(Math.min(looks * 150, 2000), signal);
        signal.throwIfAborted();
        if (!(await operations.running(id))) return undefined;
        const waiting = (await operations.stepsOf(id)).find(
          ({ state, note }) => state === 'running' && note?.startsWith('waiting'),
        );
        // Entries of one cluster queue for its lock, which is soon free.
        if (waiting && !waiting.label.includes('holds cluster/'))
          return `${waiting.label}: ${waiting.note ?? ''}`;
      }
    },
  }) as const;
