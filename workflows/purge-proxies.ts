import { workflowInfo } from '@temporalio/workflow';
import { parseInput } from '../model/parse';
import { describeTargets, pathOnProxy, purged, purgeRequest, type PurgeResult } from '../model/proxy-jobs';
import { HOUR } from '../model/quantities';
import { orFailureOf } from './lib/each-proxy';
import { Runbook } from './lib/runbook';
import { asProxy, checked } from './lib/site-calls';

/** Drops all or a part of some caches. An offline proxy is not purged later, when nobody expects it. */
export async function purgeProxies(input: unknown): Promise<PurgeResult> {
  const request = parseInput(purgeRequest, input);
  const run = new Runbook(`Purge ${describeTargets(request)}`, { proxy: request.fqdns?.[0] });

  const targets = await run.onServer('Choose the proxies', (server) =>
    server.chooseProxies({ ...request, operation: workflowInfo().workflowId }),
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
  return { proxies: await Promise.all(purges), warnings: [] };
}
