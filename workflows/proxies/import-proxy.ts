import { PROXY_OPERATIONS } from '../../model/proxies/operations';
import { NOT_CARRIED } from '../../model/proxies/uyuni';
import { operation } from '../lib/operation';
import { onboard } from './steps/revisions';

/** Takes over from a stock Uyuni proxy, which keeps serving until the tarball and the image are in place. */
export const importProxy = operation(PROXY_OPERATIONS.importProxy, async (request, run) => {
  // Warn first, while the stock proxy still runs and the import can be cancelled at no cost.
  for (const warning of NOT_CARRIED) run.say(`Note: ${warning}`);
  const result = await onboard(run, request, 'take over');
  return { ...result, warnings: [...result.warnings, ...NOT_CARRIED] };
});
