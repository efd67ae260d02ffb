/** Calls from one server to another's gateway. Only tunnels need them: all else goes through the store. */
import { timingSafeEqual } from 'node:crypto';
import type { Socket } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import type { Dispatcher } from 'undici';
import { sha256 } from '../../adapters/pki/digest';
import type { Fleet } from '../../adapters/store/fleet';
import type { PeerAddress } from '../../adapters/store/server-notes';
import { httpClient } from '../../adapters/system/http-client';
import { dialTunnel } from '../../adapters/system/upgraded-connection';
import { BeachheadError, messageOf } from '../../model/errors';
import { SECOND } from '../../model/values/quantities';

const ANSWER_WITHIN = 5 * SECOND;

export class Peers {
  /** Only a holder of the master key can make it. */
  private readonly authorization: string;

  constructor(private readonly fleet: Fleet) {
    this.authorization = `Bearer ${fleet.master.keyFor('peer-calls').toString('base64url')}`;
  }

  authenticate(authorization = ''): void {
    if (timingSafeEqual(Buffer.from(sha256(authorization)), Buffer.from(sha256(this.authorization)))) return;
    throw new BeachheadError('Unauthorized', 'Only a server of this fleet may make this call.');
  }

  post(peer: PeerAddress, path: string, body: object): Promise<void> {
    return this.call(peer, async (client, origin) => {
      const headers = { authorization: this.authorization, 'content-type': 'application/json' };
      const reply = await client.request({
        origin,
        path,
        method: 'POST',
        headers,
        body: JSON.stringify(body),
      });
      await reply.body.dump();
      if (reply.statusCode !== 200) throw new Error(`it answered ${reply.statusCode}`);
    });
  }

  dial(peer: PeerAddress, path: string): Promise<Socket> {
    const headers = { authorization: this.authorization };
    return this.call(peer, (client, origin) => dialTunnel(client, { origin, path, headers }));
  }

  private async call<Value>(
    { address, name }: PeerAddress,
    use: (client: Dispatcher, origin: string) => Promise<Value>,
  ): Promise<Value> {
    const roots = await this.fleet.authorities.recentRoots();
    const client = httpClient(
      {
        connect: {
          ca: roots
            .filter(({ retiredAt }) => retiredAt === undefined)
            .map((root) => String(root.certificate)),
          // A gateway's certificate has the names that sites dial, and not the server's own address.
          checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
          timeout: ANSWER_WITHIN,
        },
        headersTimeout: ANSWER_WITHIN,
        bodyTimeout: ANSWER_WITHIN,
      },
      undefined,
    );
    try {
      return await use(client, `https://${address}`);
    } catch (error) {
      throw new BeachheadError(
        'Unavailable',
        `A call to the server at ${address} failed (${messageOf(error)}). If that is not its address, set its peerAddress.`,
      );
    } finally {
      await client.destroy();
    }
  }
}
