import { invalid } from '../../model/errors';
import type { Change } from '../../model/fleet/file/changes';
import { nodeChange } from '../../model/nodes/record';
import { changeNodeSettings } from '../../services/fleet/site-limits';
import type { Services } from '../../services/services';

const BATCH = { changes: 100, bytes: 500_000 };

export const fleetFileActivities = ({ fleet, operations }: Services) =>
  ({
    /** The plan's next batch of changes: all from one stage, and few enough to keep the history small. */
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

    changeNode(input: object): Promise<void> {
      return changeNodeSettings({ fleet, operations }, nodeChange.parse(input));
    },
  }) as const;
