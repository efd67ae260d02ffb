import { parseInput } from '../model/parse';
import { importRequest } from '../model/proxy';
import { NOT_CARRIED } from '../model/uyuni';
import type { ProxyResult } from '../model/views';
import { onboard } from './lib/revisions';
import { Runbook } from './lib/runbook';

/** Takes over from a stock proxy, which goes on serving until all that is slow has been done. */
export async function importProxy(input: unknown): Promise<ProxyResult> {
  const request = parseInput(importRequest, input);
  const { fqdn, node } = request;
  const run = new Runbook(`Import ${fqdn}`, { proxy: fqdn, node: node ?? undefined });

  // Said first, while the stock proxy still runs and the import can be cancelled at no cost.
  for (const warning of NOT_CARRIED) await run.step(`Note: ${warning}`, () => Promise.resolve());
  const result = await onboard(run, request, 'take over');
  return { ...result, warnings: [...result.warnings, ...NOT_CARRIED] };
}
