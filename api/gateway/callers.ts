import { LRUCache } from 'lru-cache';
import { X509Certificate } from 'node:crypto';
import { finished, type Writable } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import { keyOf } from '../../adapters/pki/certificates';
import { rootThatSigned, type Root } from '../../adapters/pki/trust';
import type { Fleet } from '../../adapters/store/fleet';
import { pollFor } from '../../adapters/system/waiting';
import { identityUri, readIdentity, shutOut, type Identity } from '../../model/certificates/identity';
import { lapsed, usableUntil } from '../../model/certificates/renewal-policy';
import { statusOfKey, type Key, type KeyStatus } from '../../model/certificates/site-keys';
import { BeachheadError, hasCode } from '../../model/errors';
import { Damage } from '../../model/fleet/damage';
import { revisionsOf } from '../../model/proxies/record';
import { MINUTE, SECOND } from '../../model/values/quantities';
import type { KnownSites } from '../../services/sites/known-sites';
import { RevocationWatcher } from './revocation-watcher';
import type { GatewayRequest } from './routes';

export interface Caller extends Identity, Key {
  uri: string;
  /** As PEM. A parsed one would stay in memory for as long as the connection. */
  certificate: string;
  notAfter: number;
  /** The fingerprint of the root that signed it. */
  root: string;
}

type Kind = Identity['kind'] | 'site';

/** Authenticates the gateway's callers. Only the certificate counts: names in a request are never trusted. */
export class Callers {
  /**
   * Caches which keys of each identity are on record, to save a store read for every poll. Revocations are checked
   * separately, so this cache does not delay them.
   */
  private readonly onRecord = new LRUCache<string, Map<string, Promise<boolean>>>({
    max: 50_000,
    ttl: MINUTE,
  });
  /** Caches the verified caller of each connection, until the roots change. */
  private readonly holders = new WeakMap<object, { roots: readonly Root[]; caller: Caller | undefined }>();
  private readonly revocationWatcher = new RevocationWatcher(() => this.revalidationTest());

  constructor(
    private readonly fleet: Fleet,
    private readonly knownSites: KnownSites,
  ) {}

  /** A node and a proxy may have one name, so a route must say which it is for. */
  async identify(request: GatewayRequest, kind: Kind): Promise<Caller> {
    const caller = await this.holderOf(request, kind);
    // Check revocation before expiry, so that a revoked site is told so, and does not try to renew.
    if (await this.fleet.revocations.has(caller)) throw shutOut(caller);
    if (await this.isOutOfDate(caller))
      throw new BeachheadError(
        'Unauthorized',
        `The certificate of ${caller.name} has expired, or its CA is retired.`,
      );
    await this.recheck(caller);
    return caller;
  }

  /** Like `identify`, but also accepts a node that this fleet certified, has not revoked, and has no record of. */
  async identifyNodeOrUnknown(request: GatewayRequest): Promise<{ caller: Caller; known: boolean }> {
    try {
      return { caller: await this.identify(request, 'node'), known: true };
    } catch (error) {
      if (!hasCode(error, 'Revoked')) throw error;
      const caller = await this.holderOf(request, 'node');
      if ((await this.fleet.revocations.has(caller)) || (await this.hasRecord(caller))) throw error;
      return { caller, known: false };
    }
  }

  /** Gives the caller only if it is a node that was revoked. */
  async revokedNode(request: GatewayRequest): Promise<Caller | undefined> {
    const caller = await this.holderOf(request, 'node');
    return (await this.fleet.revocations.has(caller)) ? caller : undefined;
  }

  /**
   * The identity in the caller's certificate, if this fleet issued it. It may be revoked or expired, so this authorises
   * nothing.
   */
  async siteOf(request: GatewayRequest): Promise<string | undefined> {
    try {
      return (await this.holderOf(request, 'site')).uri;
    } catch (error) {
      if (hasCode(error, 'Unauthorized')) return undefined;
      throw error;
    }
  }

  /** For renewal only: accepts a node's latest key even if its certificate has expired, within the grace period. */
  async identifyRenewing(request: GatewayRequest): Promise<Caller> {
    const caller = await this.holderOf(request, 'node');
    const status = await this.statusOf(caller);
    const until = endOfUse(caller, await this.fleet.authorities.recentRoots());
    const entitled = status === 'last' || (status === 'newer' && Date.now() <= until);
    if (!entitled || (await this.fleet.revocations.has(caller))) throw shutOut(caller);
    const { grace } = this.fleet.policy;
    if (Date.now() > until + grace) throw new BeachheadError('Revoked', lapsed(caller.name, until, grace));
    return caller;
  }

  /**
   * Throws if the caller was revoked or replaced after it was identified. A connection can last for days after its
   * handshake, and a poll for a minute.
   */
  async recheck(caller: Caller): Promise<void> {
    if ((await this.fleet.revocations.has(caller)) || !(await this.isOnRecord(caller))) throw shutOut(caller);
  }

  async isOutOfDate(caller: Caller): Promise<boolean> {
    return Date.now() > endOfUse(caller, await this.fleet.authorities.recentRoots());
  }

  /** Resolves within a second of when `recheck` or `isOutOfDate` may give a new result, or when the signal fires. */
  untilRevalidationDue(caller: Caller, signal: AbortSignal): Promise<void> {
    return this.revocationWatcher.untilRevalidationDue(caller, signal);
  }

  /**
   * A download may take hours. This cuts it off if the caller is revoked, but not if the caller renews its certificate.
   */
  cutOnRevocation(caller: Caller, download: Writable): void {
    const ended = new AbortController();
    // Unlike "close", `finished` also fires for a stream that has ended already.
    finished(download, () => {
      ended.abort();
    });
    const revoked = async (): Promise<true | undefined> =>
      (await this.fleet.revocations.has(caller).catch(() => false)) || undefined;
    pollFor(revoked, SECOND, ended.signal).then(
      () => download.destroy(),
      () => undefined,
    );
  }

  /** Drops the cached keys of an identity, after its keys have changed. */
  forget(uri: string): void {
    this.onRecord.delete(uri);
  }

  private async holderOf({ raw }: GatewayRequest, kind: Kind): Promise<Caller> {
    const roots = await this.fleet.authorities.recentRoots();
    const connection = raw.httpVersionMajor === 2 ? raw.stream.session : raw.socket;
    if (!connection || raw.socket.destroyed)
      throw new BeachheadError('Unavailable', 'The connection has ended.');
    let known = this.holders.get(connection);
    if (known?.roots !== roots)
      this.holders.set(connection, (known = { roots, caller: this.verify(raw.socket as TLSSocket, roots) }));
    if (known.caller && (kind === 'site' || known.caller.kind === kind)) return known.caller;
    throw new BeachheadError(
      'Unauthorized',
      `This call needs the valid certificate of a ${kind} of this fleet.`,
    );
  }

  /**
   * The handshake has proved that the peer holds the certificate's key. Its signature is checked here and not by TLS,
   * because roots change while connections stay open, and because an expired certificate still says whose it is.
   */
  private verify(socket: TLSSocket, roots: readonly Root[]): Caller | undefined {
    const certificate = socket.getPeerX509Certificate();
    const identity = readIdentity(certificate?.subjectAltName ?? '');
    const root = certificate && rootThatSigned(roots, certificate);
    if (!certificate || !root || identity?.fleet !== this.fleet.id) return undefined;
    return {
      ...identity,
      ...keyOf(certificate),
      certificate: String(certificate),
      root: root.fingerprint,
      uri: identityUri(identity.fleet, identity),
      notAfter: Date.parse(certificate.validTo),
    };
  }

  private async revalidationTest(): Promise<(caller: Caller) => boolean> {
    const [isRevoked, roots] = await Promise.all([
      this.fleet.revocations.recent(),
      this.fleet.authorities.recentRoots(),
    ]);
    return (caller) =>
      isRevoked(caller) ||
      !this.onRecord.get(caller.uri)?.has(caller.keyDigest) ||
      Date.now() > endOfUse(caller, roots);
  }

  /** Whether the caller's key is on record. A site's simultaneous polls share one lookup, and only a yes is cached. */
  private isOnRecord(caller: Caller): Promise<boolean> {
    const { kind, uri, keyDigest } = caller;
    let keys = this.onRecord.get(uri);
    if (!keys) this.onRecord.set(uri, (keys = new Map<string, Promise<boolean>>()));
    const known = keys.get(keyDigest);
    if (known) return known;

    // Refuse a proxy's `newer` key, which may belong to a superseded container. The current one just enrols again.
    const answer = this.knownSites.recognises(caller)
      ? Promise.resolve(true)
      : this.statusOf(caller).then(
          (status) => status !== 'superseded' && !(status === 'newer' && kind === 'proxy'),
        );
    keys.set(keyDigest, answer);
    void answer.catch(() => false).then((yes) => yes || keys.delete(keyDigest));
    return answer;
  }

  private async statusOf(caller: Caller): Promise<KeyStatus> {
    const { kind, name, keyDigest } = caller;
    const { enrolments, identities, revocations, unknown } = this.fleet;
    if (!(await this.hasRecord(caller))) {
      if (!(await revocations.has(caller))) await unknown.noteCaller(caller, caller.certificate);
      return 'superseded';
    }

    const issued = await identities[kind].of(caller);
    // The usual case, which needs no certificate parsed.
    if (issued?.pem === caller.certificate) return 'last';
    if (issued) return statusOfKey(caller, keyOf(new X509Certificate(issued.pem)), issued, Date.now());
    if (kind === 'node') return 'newer';
    return (await enrolments.get(name))?.keyDigest === keyDigest ? 'last' : 'superseded';
  }

  private async hasRecord({ kind, name, incarnation }: Identity): Promise<boolean> {
    const { nodes, proxies } = this.fleet;
    const record = await (kind === 'node' ? nodes : proxies).read(name);
    // Not "Corrupt", which a worker takes for damage to its own identity: it would back off for a quarter of an hour.
    if (record instanceof Damage)
      throw new BeachheadError(
        'Unavailable',
        `The server's record of ${name} is damaged. See "beachhead doctor".`,
      );
    const lives = record && 'join' in record ? [record.identity] : revisionsOf(record);
    return lives.some((each) => each?.incarnation === incarnation);
  }
}

function endOfUse(caller: Caller, roots: readonly Root[]): number {
  const root = roots.find(({ fingerprint }) => fingerprint === caller.root);
  return usableUntil({ facts: caller, retiredAt: root ? root.retiredAt : 0 });
}
