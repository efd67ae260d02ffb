import { PROXY_OPERATIONS } from '../../model/proxies/operations';
import { operation } from '../lib/operation';
import { asProxy } from '../lib/site-calls';

/** Has a proxy report to the gateway now, and says whether it did. */
export const inspectProxy = operation(PROXY_OPERATIONS.inspectProxy, async ({ fqdn }, run) => {
  const reported = await run.ifOnline(asProxy(fqdn), 'Ask for a report', (proxy) =>
    proxy.checkIn().then(() => true),
  );
  return reported ?? false;
});
