/** Data that a node and the server exchange through the gateway, because it must not appear in a workflow history. */

import { roleConfiguration, type RoleConfiguration } from '../../model/clusters/reports';
import { BeachheadError, messageOf } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import { parseJson } from '../../model/values/parse';
import { unsealWith } from '../pki/sealing';
import { readCapped } from '../system/streams';
import type { GatewayClient } from './client';

const SEAL_OVERHEAD = 1024;

export async function upload(gateway: GatewayClient, slot: string, body: Buffer): Promise<void> {
  const headers = { 'content-type': 'application/octet-stream' };
  await (await gateway.send(`/v1/slots/${slot}`, { method: 'PUT', headers, body })).body.dump();
}

export function download(gateway: GatewayClient, slot: string): Promise<Buffer> {
  return fetchSealed(gateway, `/v1/slots/${slot}`);
}

/** "kit" is the route's name for a node's role configuration. */
export async function fetchRoleConfiguration(gateway: GatewayClient): Promise<RoleConfiguration> {
  return parseJson(
    roleConfiguration,
    String(await fetchSealed(gateway, '/v1/cluster/kit')),
    "the gateway's reply",
  );
}

export async function fetchSealed(
  gateway: GatewayClient,
  path: string,
  signal?: AbortSignal,
): Promise<Buffer> {
  const { key = '' } = gateway.route;
  const { body } = await gateway.send(path, { signal });
  const sealed = await readCapped(body, MAX_BYTES.wholeSlot + SEAL_OVERHEAD, 'The download').catch(
    (error: unknown) => {
      throw error instanceof BeachheadError
        ? error
        : new BeachheadError('Unavailable', `The download was cut: ${messageOf(error)}`);
    },
  );
  return unsealWith(key, sealed);
}
