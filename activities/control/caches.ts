import { activityInfo, cancellationSignal } from '@temporalio/activity';
import { mapConcurrently } from '../../adapters/store/collection';
import { pollFor } from '../../adapters/system/waiting';
import { FILL, type Target, type Targets } from '../../model/proxies/jobs';
import { describeWindows, nextCommonSpan, type Span } from '../../model/values/link-policy';
import type { Fqdn } from '../../model/values/names';
import { limitsOf } from '../../services/fleet/site-limits';
import { chosenProxies } from '../../services/proxies/selection';
import type { Services } from '../../services/services';

/** It has no times if the windows never overlap. */
export interface Allowance extends Partial<Span> {
  /** Null lifts the cap that the warming began with. */
  bandwidth?: string | null;
  /** As it is shown. */
  window?: string;
}

export const cacheActivities = ({ fleet, operations }: Services) =>
  ({
    async chooseProxies(order: Targets & { operation: string; tokenSecret?: string }): Promise<Target[]> {
      const { operation, tokenSecret: secret } = order;
      if (secret !== undefined) await fleet.secrets.reveal('tokenSecret', secret);
      return mapConcurrently(await chosenProxies(fleet, order), async ({ fqdn, current: { spec } }) => {
        const { bandwidth, windows } = await limitsOf(fleet, spec);
        return {
          fqdn,
          parent: spec.server,
          bandwidth,
          window: describeWindows(windows, Date.now()),
          ticket: secret && fleet.secrets.ticketFor(fqdn, { secret, operation }),
        };
      });
    },

    /** Not for a workflow to work out: time zone rules change, and a replay must not. */
    async findWindow(order: { fqdn?: Fqdn; window?: string; now?: boolean }): Promise<Allowance> {
      const { fqdn, window = '', now } = order;
      // A step that was scheduled before the server's upgrade names the window, and not the proxy.
      if (fqdn === undefined) return { ...nextCommonSpan([window], Date.now()) };

      // Temporal lists a new workflow a moment late, and a change of limits in that moment would not be announced to it.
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
