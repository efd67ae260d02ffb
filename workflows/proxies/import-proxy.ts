import { PROXY_OPERATIONS } from '../../model/proxies/operations';
import { NOT_CARRIED } from '../../model/proxies/uyuni';
import { operation } from '../lib/operation';
import { onboard } from './steps/revisions';

/** Takes over from a stock proxy, which goes on serving until all that is slow has been done. */
export const importProxy = operation(PROXY_OPERATIONS.importProxy, async (request, run) => {
  // Said first, while the stock proxy still runs and the import can be cancelled at no cost.
  for (const warning of NOT_CARRIED) run.say(`Note: ${warning}`);
  const result = await onboard(run, request, 'take over');
  return { ...result, warnings: [...result.warnings, ...NOT_CARRIED] };
});
