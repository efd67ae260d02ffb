/**
 * A tunnel is two upgraded HTTP connections that a server joins: one from the operator to the API, and one that the
 * node dials to the gateway when its standby connection tells it to.
 */
import { z } from 'zod';
import { BeachheadError } from '../errors';
import { Broken, typedText } from '../values/parse';
import { SECOND } from '../values/quantities';
import { refusedByHost } from './access';

/** The value of the Upgrade header. docs/reference/api.md has the format of the bytes that follow. */
export const TUNNEL_PROTOCOL = 'beachhead-tunnel';

/** Time for a node to connect again and for a handshake on a slow link. */
export const TUNNEL_OPENS_WITHIN = 20 * SECOND;

export const ENGINE_TARGET = 'docker';

export const tunnelTarget = typedText((text): string | Broken => {
  if (text === ENGINE_TARGET) return text;
  const port = /^\d+$/.test(text) ? Number(text) : 0;
  return port >= 1 && port <= 65535 ? String(port) : new Broken('must be a port from 1 to 65535, or docker');
});

/** It starts with the id of the server that has the operator's connection, since the node may dial another. */
export const tunnelId = z.string().regex(/^[\da-f]{16}-[\da-f]{32}$/, 'must be the id of a tunnel');

export function serverOfTunnel(id: string): string {
  return id.slice(0, id.indexOf('-'));
}

/** A node that cannot open a tunnel dials all the same, and gives one of these as the query's `failure`. */
export const tunnelFailure = z.enum(['host-refuses', 'nothing-listens', 'cannot-connect']);
export type TunnelFailure = z.output<typeof tunnelFailure>;

export function errorOfFailure(failure: TunnelFailure, node: string, target: string): BeachheadError {
  if (failure === 'host-refuses') return refusedByHost(node);
  const place =
    target === ENGINE_TARGET
      ? `the engine's socket on ${node}`
      : `port ${target} of ${node}'s loopback address`;
  return new BeachheadError(
    'NotServing',
    failure === 'nothing-listens'
      ? `Nothing listens on ${place}. Start the service there, or name another port.`
      : `The node cannot connect to ${place}. See "beachhead node logs ${node}".`,
  );
}
