import { parseInput } from '../model/parse';
import { proxyName } from '../model/proxy';
import type { RemovalResult } from '../model/views';
import { holding } from './lib/lock';
import { clearFrom } from './lib/revisions';
import { Runbook } from './lib/runbook';

/** Takes a proxy away, with its container and cache. It does not wait for an offline node. */
export async function removeProxy(input: unknown): Promise<RemovalResult & { fqdn: string }> {
  const { fqdn } = parseInput(proxyName, input);
  const run = new Runbook(`Remove ${fqdn}`, { proxy: fqdn });

  await run.onServer('Revoke it', (server) => server.shutOutProxy({ fqdn }));

  return holding(run, { kind: 'proxy', name: fqdn }, 'evict', async () => {
    // Read under the lock, since the operation that held it may have moved the proxy.
    const found = await run.onServer("Read the proxy's record", (server) => server.findProxy({ fqdn }));
    const node = found?.spec?.node;
    await run.onServer('Delete its record', (server) => server.deleteProxy({ fqdn }));
    const warnings = node === undefined ? [] : await clearFrom(run, node);
    if (found?.spec?.uyuni)
      warnings.push(`Uyuni still lists ${fqdn}. Delete it there once its clients have moved.`);
    return { fqdn, state: 'removed', warnings };
  });
}
