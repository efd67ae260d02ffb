import { nextSpan, type Span } from '../../model/link-policy';
import type { Target, Targets } from '../../model/proxy-jobs';
import type { ControlParts } from './parts';

export const cacheActivities = ({ fleet }: ControlParts) =>
  ({
    async chooseProxies(order: Targets & { operation: string; tokenSecret?: string }): Promise<Target[]> {
      const { operation, tokenSecret: secret } = order;
      if (secret !== undefined) await fleet.secrets.reveal('tokenSecret', secret);
      return (await fleet.chosenProxies(order)).map(({ fqdn, current: { spec } }) => ({
        fqdn,
        parent: spec.server,
        bandwidth: spec.bandwidth,
        window: spec.window,
        ticket: secret && fleet.secrets.ticketFor(fqdn, { secret, operation }),
      }));
    },

    /** Not for a workflow to work out: time zone rules change, and a replay must not. */
    findWindow({ window }: { window: string }): Promise<Span> {
      return Promise.resolve(nextSpan(window, Date.now()));
    },
  }) as const;
