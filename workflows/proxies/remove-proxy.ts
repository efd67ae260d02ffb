import { PROXY_OPERATIONS } from '../../model/proxies/operations';
import { hasFailureCode } from '../lib/failures';
import { holding } from '../lib/lock';
import { operation } from '../lib/operation';
import { clearFrom } from './steps/revisions';

/** Takes a proxy away, with its container and cache. It does not wait for an offline node. */
export const removeProxy = operation(PROXY_OPERATIONS.removeProxy, async ({ fqdn }, run) => {
  await run.onServer('Revoke it', (server) => server.shutOutProxy({ fqdn }));

  return holding(run, { kind: 'proxy', name: fqdn }, 'evict', async () => {
    // Read under the lock, since the operation that held it may have moved the proxy.
    const found = await run.onServer("Read the proxy's record", (server) =>
      server.findProxy({ fqdn }).catch((error: unknown) => {
        if (!hasFailureCode(error, 'Corrupt')) throw error;
        return { spec: undefined, damaged: true };
      }),
    );
    const node = found?.spec?.node;
    await run.onServer('Delete its record', (server) => server.deleteProxy({ fqdn }));
    const warnings = node === undefined ? [] : await clearFrom(run, node);
    if (found && 'damaged' in found)
      warnings.push(`Its record was damaged. If a node has ${fqdn}, it removes it at its next check-in.`);
    if (found?.spec?.uyuni)
      warnings.push(`Uyuni still lists ${fqdn}. Delete it there once its clients have moved.`);
    return { fqdn, state: 'removed', warnings };
  });
});
