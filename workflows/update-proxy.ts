import { proxyRequest } from '../model/proxy';
import { changedFields } from '../model/proxy-plan';
import type { ProxyResult } from '../model/views';
import { accept } from './lib/failures';
import { holding } from './lib/lock';
import { clearFrom, revise } from './lib/revisions';
import { Runbook } from './lib/runbook';

/** Changes a proxy in place. With nothing to change, it still makes the node run what the record says. */
export async function updateProxy(input: unknown): Promise<ProxyResult> {
  const request = accept(proxyRequest, input);
  const { fqdn } = request;
  const run = new Runbook(`Change ${fqdn}`, { proxy: fqdn });

  return holding(run, { kind: 'proxy', name: fqdn }, 'wait', async () => {
    const {
      before,
      after,
      reissue = false,
    } = await run.onServer('Validate the request', (server) => server.planUpdate(request));
    run.concerns({ node: after.node });
    const result = await revise(run, { fqdn, spec: after });
    if (before.node !== undefined && before.node !== after.node)
      result.warnings.push(...(await clearFrom(run, before.node)));
    return { ...result, changed: reissue || changedFields(before, after).length > 0 };
  });
}
