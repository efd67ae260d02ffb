import { noSuchProxy } from '../model/errors';
import { proxyName } from '../model/proxy';
import type { RemovalResult } from '../model/views';
import { accept, asFailure } from './lib/failures';
import { holding } from './lib/lock';
import { clearFrom } from './lib/revisions';
import { Runbook } from './lib/runbook';

/** Takes a proxy away, with its container and cache. It does not wait for an offline node. */
export async function removeProxy(input: unknown): Promise<RemovalResult & { fqdn: string }> {
  const { fqdn } = accept(proxyName, input);
  const run = new Runbook(`Remove ${fqdn}`, { proxy: fqdn });

  const found = await run.onServer("Read the proxy's record", (server) => server.findProxy({ fqdn }));
  if (!found) throw asFailure(noSuchProxy(fqdn));
  const node = found.spec?.node;

  return holding(run, { kind: 'proxy', name: fqdn }, 'evict', async () => {
    await run.onServer('Revoke it and delete its record', (server) => server.deleteProxy({ fqdn }));
    const warnings = node === undefined ? [] : await clearFrom(run, node);
    if (found.spec?.uyuni)
      warnings.push(`Uyuni still lists ${fqdn}. Delete it there once its clients have moved.`);
    return { fqdn, state: 'removed', warnings };
  });
}
