import type { TLSSocket } from 'node:tls';
import { LRUCache } from 'lru-cache';
import { sha256 } from '../../adapters/digest';
import type { Fleet } from '../../adapters/store/fleet';
import { BeachheadError } from '../../model/errors';
import { identityUri, readIdentity, shutOut, type Identity } from '../../model/identity';
import { revisionsOf } from '../../model/proxy';
import { MINUTE } from '../../model/quantities';
import type { GatewayRequest } from './routes';

export interface Caller extends Identity {
  uri: string;
  keyDigest: string;
  expiresAt: number;
}

/** Says who is calling. Only the certificate counts; names in a request are the caller's own claims. */
export class Callers {
  /** Each identity's key. It spares the store a read for every poll. Revocation does not depend on it. */
  private readonly onRecord = new LRUCache<string, string>({ max: 50_000, ttl: MINUTE });

  constructor(private readonly fleet: Fleet) {}

  /** A node and a proxy may have one name, so a route must say which it is for. */
  async identify({ raw }: GatewayRequest, kind: Identity['kind'] | 'site'): Promise<Caller> {
    const socket = raw.socket as TLSSocket;
    const certificate = socket.authorized ? socket.getPeerCertificate() : undefined;
    const identity = readIdentity(certificate?.subjectaltname ?? '');
    if (!certificate || identity?.fleet !== this.fleet.id || (kind !== 'site' && identity.kind !== kind))
      throw new BeachheadError(
        'Unauthorized',
        `This call needs the valid certificate of a ${kind} of this fleet.`,
      );
    const caller = {
      ...identity,
      uri: identityUri(identity.fleet, identity),
      keyDigest: sha256(certificate.pubkey ?? ''),
      expiresAt: Date.parse(certificate.valid_to),
    };
    await this.recheck(caller);
    return caller;
  }

  /** A connection outlives its handshake by days, and a poll its request by a minute. */
  async recheck(caller: Caller): Promise<void> {
    if (Date.now() > caller.expiresAt)
      throw new BeachheadError('Unauthorized', `The certificate of ${caller.name} has expired.`);
    if ((await this.fleet.revocations.has(caller)) || !(await this.isOnRecord(caller))) throw shutOut(caller);
  }

  /** The identity has another key now. */
  forget(uri: string): void {
    this.onRecord.delete(uri);
  }

  private async isOnRecord(caller: Caller): Promise<boolean> {
    const { kind, uri, name, incarnation, keyDigest } = caller;
    if (this.onRecord.get(uri) === keyDigest) return true;
    const { nodes, proxies, enrolments } = this.fleet;
    const known =
      kind === 'node'
        ? (await nodes.get(name))?.identity?.incarnation === incarnation
        : revisionsOf(await proxies.get(name)).some((each) => each.incarnation === incarnation) &&
          (await enrolments.get(name))?.keyDigest === keyDigest;
    if (known) this.onRecord.set(uri, keyDigest);
    return known;
  }
}
