/** A node's end of one tunnel. */
import { Semaphore } from 'async-mutex';
import { once } from 'node:events';
import { connect, type NetConnectOpts, type Socket } from 'node:net';
import { finished } from 'node:stream/promises';
import { agentFor } from '../../adapters/gateway/client';
import { carry } from '../../adapters/system/tunnel-frames';
import { dialTunnel } from '../../adapters/system/upgraded-connection';
import { BeachheadError, hasCode, messageOf } from '../../model/errors';
import { ENGINE_TARGET, type TunnelFailure } from '../../model/nodes/tunnels';
import { ENGINE_SOCKET } from '../../model/sites/engine';
import { SECOND } from '../../model/values/quantities';
import { accessOfHost } from './refusal';
import type { TunnelPlan } from './tunnel-process';

const CONNECT_WITHIN = 5 * SECOND;

/** Until the gateway has accepted a tunnel, its connection counts against the node's limit. */
const dialling = new Semaphore(8);

export async function serveTunnel(plan: TunnelPlan): Promise<void> {
  const refuse = async (failure: TunnelFailure): Promise<void> => {
    (await dial(plan, `?failure=${failure}`)).destroy();
  };
  if ((await accessOfHost(plan.directory)) === 'refuses') return refuse('host-refuses');

  let local: Socket;
  try {
    local = await connectTo(plan.target);
  } catch (error) {
    if (hasCode(error, 'ECONNREFUSED')) return refuse('nothing-listens');
    await refuse('cannot-connect');
    throw error;
  }
  try {
    const wire = await dial(plan, '');
    await carry(wire, local, local).then(
      // This process is ended once it has no tunnel, so the last bytes must have left by then.
      () => finished(wire).catch(() => undefined),
      () => {
        // A plain close would tell the service that it has had all of the client's data.
        if (plan.target !== ENGINE_TARGET && !local.destroyed && !local.writableEnded)
          local.resetAndDestroy();
      },
    );
  } finally {
    local.destroy();
  }
}

/** A service may listen on only one of the two loopback addresses. */
async function connectTo(target: string): Promise<Socket> {
  if (target === ENGINE_TARGET) return connected({ path: ENGINE_SOCKET });
  const port = Number(target);
  return connected({ host: '127.0.0.1', port }).catch((error: unknown) =>
    connected({ host: '::1', port }).catch(() => {
      throw error;
    }),
  );
}

async function connected(address: NetConnectOpts): Promise<Socket> {
  const socket = connect({ ...address, allowHalfOpen: true, noDelay: true }).on('error', () => undefined);
  await once(socket, 'connect', { signal: AbortSignal.timeout(CONNECT_WITHIN) }).catch((error: unknown) => {
    socket.destroy();
    throw error;
  });
  return socket;
}

function dial({ id, addresses, route }: TunnelPlan, query: string): Promise<Socket> {
  return dialling.runExclusive(async () => {
    const client = agentFor(route);
    const failures: string[] = [];
    try {
      for (const address of addresses) {
        try {
          return await dialTunnel(client, {
            origin: `https://${address}`,
            path: `/v1/tunnels/${id}${query}`,
          });
        } catch (error) {
          failures.push(`${address} (${messageOf(error)})`);
        }
      }
    } finally {
      await client.destroy();
    }
    throw new BeachheadError('Unavailable', `It was not taken by the gateway at ${failures.join(' or ')}.`);
  });
}
