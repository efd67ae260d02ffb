import { parseInput } from '../model/parse';
import { proxyRequest } from '../model/proxy';
import type { ProxyResult } from '../model/views';
import { onboard } from './lib/revisions';
import { Runbook } from './lib/runbook';

/** Adds a proxy. With a node it ends once the proxy serves there, and without one when its tarball is ready. */
export async function onboardProxy(input: unknown): Promise<ProxyResult> {
  const request = parseInput(proxyRequest, input);
  const { fqdn, node } = request;
  return onboard(new Runbook(`Onboard ${fqdn}`, { proxy: fqdn, node: node ?? undefined }), request);
}
