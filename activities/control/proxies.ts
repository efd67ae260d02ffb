import { activityInfo } from '@temporalio/activity';
import type { DraftRequest } from '../../model/proxies/drafts';
import type { Fqdn } from '../../model/values/names';
import { shutOutProxy } from '../../services/fleet/shutting-out';
import { proxyDrafts } from '../../services/proxies/drafts';
import { deleteProxy } from '../../services/proxies/removal';
import type { Services } from '../../services/services';

export const proxyActivities = (services: Services) => {
  const { fleet } = services;
  const drafts = proxyDrafts(services);
  const isRetry = (): boolean => activityInfo().attempt > 1;

  return {
    ...drafts,
    openDraft: (input: DraftRequest) => drafts.openDraft(input, isRetry()),
    commitProxy: (input: Parameters<typeof drafts.commitProxy>[0]) => drafts.commitProxy(input, isRetry()),

    /** Needs no lock. */
    async shutOutProxy({ fqdn }: { fqdn: Fqdn }): Promise<void> {
      await fleet.requireOnRecord({ kind: 'proxy', name: fqdn });
      await shutOutProxy(fleet, fqdn, 'removed');
    },

    deleteProxy: ({ fqdn }: { fqdn: Fqdn }) => deleteProxy(services, fqdn),
  } as const;
};
