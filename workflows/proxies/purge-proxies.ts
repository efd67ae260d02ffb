import { workflowInfo } from '@temporalio/workflow';
import { splitSkipped } from '../../model/fleet/damage';
import { pathOnProxy, purged } from '../../model/proxies/jobs';
import { PROXY_OPERATIONS } from '../../model/proxies/operations';
import { HOUR } from '../../model/values/quantities';
import { operation } from '../lib/operation';
import { asProxy, checked } from '../lib/site-calls';
import { orFailureOf } from './steps/each-proxy';

/** Drops all or a part of some caches. An offline proxy is skipped, so that it is not purged unexpectedly later. */
export const purgeProxies = operation(PROXY_OPERATIONS.purgeProxies, async (request, run) => {
  const { targets, warnings } = splitSkipped(
    await run.onServer('Choose the proxies', (server) =>
      server.chooseProxies({ ...request, operation: workflowInfo().workflowId }),
    ),
  );
  const purges = targets.map(({ fqdn, parent }) =>
    orFailureOf(
      fqdn,
      run.onSite(asProxy(fqdn), `Purge ${fqdn}`, { within: HOUR }, async (proxy) => {
        const path = pathOnProxy(request.path ?? '/', parent);
        return { fqdn, state: 'purged' as const, ...(await checked(purged, proxy.purgeCache({ path }))) };
      }),
    ),
  );
  return { proxies: await Promise.all(purges), warnings };
});
