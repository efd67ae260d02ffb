import { proxyRequest } from '../model/proxy';
import type { ProxyResult } from '../model/views';
import { accept } from './lib/failures';
import { onboard } from './lib/revisions';
import { Runbook } from './lib/runbook';

/** Adds a proxy. With a node it ends once the proxy serves there, and without one when its tarball is ready. */
export async function onboardProxy(input: unknown): Promise<ProxyResult> {
  const request = accept(proxyRequest, input);
  const { fqdn, node } = request;
  return onboard(new Runbook(`Onboard ${fqdn}`, { proxy: fqdn, node: node ?? undefined }), request);
}
