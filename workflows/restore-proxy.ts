import { parseInput } from '../model/parse';
import { proxyName } from '../model/proxy';
import { holding } from './lib/lock';
import { commit, refresh, stage, start } from './lib/revisions';
import { Runbook } from './lib/runbook';

/** Makes a node that has just joined run one of its proxies. A container that already does so is left alone. */
export async function restoreProxy(input: unknown): Promise<void> {
  const { fqdn } = parseInput(proxyName, input);
  const run = new Runbook(`Restore ${fqdn}`, { proxy: fqdn });

  await holding(run, { kind: 'proxy', name: fqdn }, 'wait', async () => {
    const deployment = (await run.onServer("Read the proxy's record", (server) => server.findProxy({ fqdn })))
      ?.deployment;
    if (!deployment) return;
    run.concerns({ node: deployment.node });
    let deployed = false;
    try {
      await stage(run, deployment);
      await start(run, await refresh(run, deployment));
      deployed = true;
    } finally {
      await commit(run, fqdn, deployed);
    }
  });
}
