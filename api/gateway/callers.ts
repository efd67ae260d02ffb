import type { TLSSocket } from 'node:tls';
import { LRUCache } from 'lru-cache';
import type { Fleet } from '../../adapters/store/fleet';
import { BeachheadError } from '../../model/errors';
import { identityUri, readIdentity, type Identity } from '../../model/identity';
import { MINUTE } from '../../model/quantities';
import type { GatewayRequest } from './routes';

export interface Caller extends Identity {
  uri: string;
  expiresAt: number;
}

/** Says who is calling. Only the certificate counts; names in a request are the caller's own claims. */
export class Callers {
  /** Spares the store a read for every poll. Revocation does not depend on it. */
  private readonly onRecord = new LRUCache<string, true>({ max: 50_000, ttl: MINUTE });

  constructor(private readonly fleet: Fleet) {}

  async identify({ raw }: GatewayRequest): Promise<Caller> {
    const socket = raw.socket as TLSSocket;
    const certificate = socket.authorized ? socket.getPeerCertificate() : undefined;
    const identity = readIdentity(certificate?.subjectaltname ?? '');
    if (!certificate || identity?.fleet !== this.fleet.id || identity.kind !== 'node') {
      throw new BeachheadError(
        'Unauthorized',
        'This call needs the valid certificate of a node of this fleet.',
      );
    }
    const caller = {
      ...identity,
      uri: identityUri(identity.fleet, identity),
      expiresAt: Date.parse(certificate.valid_to),
    };
    await this.recheck(caller);
    return caller;
  }

  /** A connection outlives its handshake by days, and a poll its request by a minute. */
  async recheck(caller: Caller): Promise<void> {
    if (Date.now() > caller.expiresAt)
      throw new BeachheadError('Unauthorized', `The certificate of ${caller.name} has expired.`);
    if ((await this.fleet.revocations.has(caller)) || !(await this.isOnRecord(caller))) {
      throw new BeachheadError(
        'Revoked',
        `This host is no longer ${caller.name}: the node was removed or replaced.`,
      );
    }
  }

  private async isOnRecord({ uri, name, incarnation }: Caller): Promise<boolean> {
    if (this.onRecord.has(uri)) return true;
    if ((await this.fleet.nodes.get(name))?.identity?.incarnation !== incarnation) return false;
    this.onRecord.set(uri, true);
    return true;
  }
}
