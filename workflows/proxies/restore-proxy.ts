import { PROXY_OPERATIONS } from '../../model/proxies/operations';
import { holding } from '../lib/lock';
import { operation } from '../lib/operation';
import { refresh, stage, start } from './steps/deployment';
import { commit } from './steps/revisions';

/** Makes a node that has just joined run one of its proxies. A container that already does so is left alone. */
export const restoreProxy = operation(PROXY_OPERATIONS.restoreProxy, async ({ fqdn }, run) => {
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
});
