import { proxyName } from '../model/proxy';
import { accept, timeoutOf } from './lib/failures';
import { proxySteps } from './lib/proxy-steps';
import { IMPATIENT, Runbook } from './lib/runbook';

/** Has a proxy report to the gateway now, and says whether it did. */
export async function inspectProxy(input: unknown): Promise<boolean> {
  const { fqdn } = accept(proxyName, input);
  const run = new Runbook(`Inspect ${fqdn}`, { proxy: fqdn });
  return run.step('Ask for a report', async () => {
    try {
      await proxySteps(fqdn, 'Report', IMPATIENT).checkIn();
      return true;
    } catch (error) {
      if (timeoutOf(error) === undefined) throw error;
      return false;
    }
  });
}
