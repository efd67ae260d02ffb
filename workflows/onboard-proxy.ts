import { proxyRequest } from '../model/proxy';
import type { ProxyResult } from '../model/views';
import { accept } from './lib/failures';
import { holding } from './lib/lock';
import { revise } from './lib/revisions';
import { Runbook } from './lib/runbook';

/** Adds a proxy. With a node it ends once the proxy serves there, and without one when its tarball is ready. */
export async function onboardProxy(input: unknown): Promise<ProxyResult> {
  const request = accept(proxyRequest, input);
  const { fqdn, node } = request;
  const run = new Runbook(`Onboard ${fqdn}`, { proxy: fqdn, node });

  return holding(run, { kind: 'proxy', name: fqdn }, 'wait', async () => {
    const { spec, existing } = await run.onServer('Validate the request', (server) =>
      server.planOnboarding(request),
    );
    return existing ? { ...existing, changed: false, warnings: [] } : revise(run, { fqdn, spec });
  });
}
