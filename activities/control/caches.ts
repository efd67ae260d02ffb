import { activityInfo, cancellationSignal } from '@temporalio/activity';
import { mapConcurrently } from '../../adapters/store/collection';
import { pollFor } from '../../adapters/system/waiting';
import { Damage, withSkipped, type Skipped } from '../../model/fleet/damage';
import { FILL, type Target, type Targets } from '../../model/proxies/jobs';
import { describeWindows, nextCommonSpan, type Span } from '../../model/values/link-policy';
import type { Fqdn } from '../../model/values/names';
import { limitsOf } from '../../services/fleet/site-limits';
import { chosenProxies } from '../../services/proxies/selection';
import type { Services } from '../../services/services';

/** When and how fast a proxy may fetch. `from` and `until` are absent if its windows never overlap. */
export interface Allowance extends Partial<Span> {
  /** Null lifts the cap that the warming began with. */
  bandwidth?: string | null;
  /** The maintenance window, as text to display. */
  window?: string;
}

export const cacheActivities = ({ fleet, operations }: Services) =>
  ({
    async chooseProxies(
      input: Targets & { operation: string; tokenSecret?: string },
    ): Promise<(Target | Skipped)[]> {
      const { operation, tokenSecret: secret } = input;
      if (secret !== undefined) await fleet.secrets.reveal('tokenSecret', secret);
      const { chosen, damaged } = await chosenProxies(fleet, input);
      const targets = await mapConcurrently(
        chosen,
        async ({ fqdn, current: { spec } }): Promise<Target | Skipped> => {
          try {
            const { bandwidth, windows } = await limitsOf(fleet, spec);
            return {
              fqdn,
              parent: spec.server,
              bandwidth,
              window: describeWindows(windows, Date.now()),
              ticket: secret && fleet.secrets.ticketFor(fqdn, { secret, operation }),
            };
          } catch (error) {
            // Without its node's limits, a fill could take the whole link.
            if (!(error instanceof Damage)) throw error;
            return { warnings: [`${fqdn} is left out. ${error.message}`] };
          }
        },
      );
      return withSkipped(targets, damaged);
    },

    /** An activity, because time zone rules change, and a workflow that used them could replay differently. */
    async findWindow(input: { fqdn?: Fqdn; window?: string; now?: boolean }): Promise<Allowance> {
      const { fqdn, window = '', now } = input;
      // A step that was scheduled before the server's upgrade names the window, and not the proxy.
      if (fqdn === undefined) return { ...nextCommonSpan([window], Date.now()) };

      // Changes of limits are signalled to the workflows that Temporal lists, and it lists a new one a moment late.
      // Wait until the caller is listed before reading the limits, so that it misses no change.
      const caller = activityInfo().workflowExecution?.workflowId;
      await pollFor(
        async () => (await operations.runningFor(fqdn, FILL.type)).find((id) => id === caller),
        250,
        cancellationSignal(),
      );
      const limits = await limitsOf(fleet, (await fleet.requireOnboarded(fqdn)).current.spec);
      const windows = now ? [] : limits.windows;
      return {
        ...nextCommonSpan(windows, Date.now()),
        bandwidth: limits.bandwidth ?? null,
        window: describeWindows(windows, Date.now()),
      };
    },
  }) as const;
