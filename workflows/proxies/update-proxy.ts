import { PROXY_OPERATIONS } from '../../model/proxies/operations';
import { asksForUpgrade, changedFields } from '../../model/proxies/plan';
import { holding } from '../lib/lock';
import { operation } from '../lib/operation';
import { clearFrom, revise } from './steps/revisions';

/** Changes a proxy in place. With no setting named, it moves the proxy to the server's image, and has its node run that. */
export const updateProxy = operation(PROXY_OPERATIONS.updateProxy, async (request, run) => {
  const { fqdn } = request;

  return holding(run, { kind: 'proxy', name: fqdn }, 'wait', async () => {
    const {
      before,
      after,
      image,
      tarball,
      warnings = [],
    } = await run.onServer('Validate the request', (server) => server.planUpdate(request));
    run.concerns({ node: after.node });
    for (const warning of warnings) run.say(`Note: ${warning}`);
    const result = await revise(run, { fqdn, spec: after, upgrade: asksForUpgrade(request) });
    if (before.node !== undefined && before.node !== after.node)
      result.warnings.push(...(await clearFrom(run, before.node)));
    const previousImage = result.image === undefined || result.image === image ? undefined : image;
    if (previousImage !== undefined)
      run.say(`Moved from the image ${previousImage} to ${result.image ?? ''}`);
    const changed =
      changedFields(before, after).length > 0 ||
      previousImage !== undefined ||
      result.tarballDigest !== tarball ||
      (result.container ?? 'kept') !== 'kept';
    return { ...result, previousImage, changed, warnings: [...warnings, ...result.warnings] };
  });
});
