import { parseInput } from '../model/parse';
import { proxyRequest } from '../model/proxy';
import { asksForUpgrade, changedFields } from '../model/proxy-plan';
import type { ProxyResult } from '../model/views';
import { holding } from './lib/lock';
import { clearFrom, revise } from './lib/revisions';
import { Runbook } from './lib/runbook';

/** Changes a proxy in place. With no setting named, it moves the proxy to the server's image, and has its node run that. */
export async function updateProxy(input: unknown): Promise<ProxyResult> {
  const request = parseInput(proxyRequest, input);
  const { fqdn } = request;
  const run = new Runbook(`Change ${fqdn}`, { proxy: fqdn });

  return holding(run, { kind: 'proxy', name: fqdn }, 'wait', async () => {
    const {
      before,
      after,
      image,
      reissue = false,
    } = await run.onServer('Validate the request', (server) => server.planUpdate(request));
    run.concerns({ node: after.node });
    const result = await revise(run, { fqdn, spec: after, upgrade: asksForUpgrade(request) });
    if (before.node !== undefined && before.node !== after.node)
      result.warnings.push(...(await clearFrom(run, before.node)));
    const previousImage = result.image === undefined || result.image === image ? undefined : image;
    if (previousImage !== undefined)
      run.say(`Moved from the image ${previousImage} to ${result.image ?? ''}`);
    return {
      ...result,
      previousImage,
      changed: reissue || previousImage !== undefined || changedFields(before, after).length > 0,
    };
  });
}
