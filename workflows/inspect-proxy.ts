import { parseInput } from '../model/parse';
import { proxyName } from '../model/proxy';
import { Runbook } from './lib/runbook';
import { asProxy } from './lib/site-calls';

/** Has a proxy report to the gateway now, and says whether it did. */
export async function inspectProxy(input: unknown): Promise<boolean> {
  const { fqdn } = parseInput(proxyName, input);
  const run = new Runbook(`Inspect ${fqdn}`, { proxy: fqdn });
  const reported = await run.ifOnline(asProxy(fqdn), 'Ask for a report', (proxy) =>
    proxy.checkIn().then(() => true),
  );
  return reported ?? false;
}
