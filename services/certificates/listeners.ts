import { Mutex } from 'async-mutex';
import { X509Certificate } from 'node:crypto';
import type { AddressInfo } from 'node:net';
import type { Server } from 'node:tls';
import type { KeyAndCertificate } from '../../adapters/pki/authority';
import { factsOf, fingerprintOf } from '../../adapters/pki/certificates';
import { shakeHands, type Expectation } from '../../adapters/pki/handshake';
import type { Fleet } from '../../adapters/store/fleet';
import { FRESH_FOR } from '../../adapters/store/recent';
import type { Log } from '../../adapters/system/log';
import { pollFor } from '../../adapters/system/waiting';
import { reasonToRenew } from '../../model/certificates/renewal-policy';
import type { ServerRole } from '../../model/certificates/requests';
import { BeachheadError, messageOf } from '../../model/errors';
import { isWildcard } from '../../model/values/addresses';
import { serverEntry } from './register';

type Port = Pick<Server, 'setSecureContext' | 'address'>;

interface Listener {
  server: Port;
  pair: KeyAndCertificate;
}

/** The names that each of a server's certificates must have. An API on loopback has none. */
export type ServerNames = Partial<Record<ServerRole, string[]>>;

/** Replaces the certificates of this server's ports while they listen. Open connections keep their old certificate. */
export class Listeners {
  private readonly listening = new Map<ServerRole, Listener>();
  private readonly changing = new Mutex();

  constructor(
    private readonly fleet: Fleet,
    readonly names: ServerNames,
    private readonly log: Log,
  ) {}

  /**
   * The certificate to start with. It is renewed here if it is due, because the server may have been off past its
   * expiry, and cannot wait for a sweep.
   */
  async first(role: ServerRole): Promise<KeyAndCertificate> {
    const stored = await this.fleet.serverCertificates.get(role);
    const entry = serverEntry(
      role,
      stored?.certificate,
      this.names,
      await this.fleet.authorities.read(),
      this.fleet.policy,
    );
    if (stored && !reasonToRenew(entry, Date.now())) return stored;
    const { pair } = await this.issue(role, stored);
    await this.fleet.serverCertificates.put(role, pair);
    return pair;
  }

  add(role: ServerRole, server: Port, pair: KeyAndCertificate): void {
    this.listening.set(role, { server, pair });
  }

  /** Renews a certificate. It is stored, for the other servers to use, only after a handshake has succeeded here. */
  renew(role: ServerRole, replaces: string | undefined): Promise<void> {
    return this.changing.runExclusive(async () => {
      const listener = this.listening.get(role);
      if (!listener) throw new BeachheadError('Unavailable', `This server's ${role} does not listen yet.`);
      const stored = await this.fleet.serverCertificates.get(role);
      if (stored && fingerprintOf(stored.certificate) !== replaces) return;

      const before = listener.pair;
      const { pair, root } = await this.issue(role, stored);
      try {
        present(listener, pair);
        await prove(listener, {
          name: this.names[role]?.[0] ?? '',
          root,
          fingerprint: fingerprintOf(pair.certificate),
        });
        await this.fleet.serverCertificates.put(role, pair);
      } catch (error) {
        present(listener, before);
        throw error;
      }
    });
  }

  /** Polls the store for certificates that other servers have renewed. Returns a function that stops the polling. */
  follow(hasPeers: () => boolean): () => Promise<unknown> {
    const stop = new AbortController();
    const look = async (): Promise<undefined> => {
      if (!hasPeers()) return;
      await this.changing
        .runExclusive(() => this.catchUp())
        .catch((error: unknown) => {
          this.log.debug(`Cannot look for new certificates: ${messageOf(error)}`);
        });
    };
    pollFor(look, FRESH_FOR, stop.signal).catch(() => undefined);
    return () => {
      stop.abort();
      return Promise.resolve();
    };
  }

  private async catchUp(): Promise<void> {
    for (const [role, listener] of this.listening) {
      const stored = await this.fleet.serverCertificates.get(role);
      if (!stored || stored.certificate === listener.pair.certificate) continue;
      // During a rolling restart with new names, ignore a stored certificate that does not cover this server's names.
      const { names } = factsOf(new X509Certificate(stored.certificate));
      if (this.names[role]?.every((name) => names.includes(name))) present(listener, stored);
    }
  }

  private async issue(
    role: ServerRole,
    stored: KeyAndCertificate | undefined,
  ): Promise<{ pair: KeyAndCertificate; root: string }> {
    const trust = await this.fleet.authorities.read();
    const { fleet: ca, bridges } = trust;
    const { wanted } = serverEntry(role, stored?.certificate, this.names, trust, this.fleet.policy);
    const { key, certificate } = await ca.issueServer(
      wanted?.names ?? [],
      {},
      this.fleet.policy.lifetimes[role],
    );
    return { pair: { key, certificate: certificate + bridges }, root: ca.certificate };
  }
}

function present(listener: Listener, pair: KeyAndCertificate): void {
  listener.server.setSecureContext({ key: pair.key, cert: pair.certificate });
  listener.pair = pair;
}

async function prove({ server }: Listener, expected: Expectation): Promise<void> {
  const { address, port } = server.address() as AddressInfo;
  const host = !isWildcard(address) ? address : address === '::' ? '::1' : '127.0.0.1';
  await shakeHands({ host, port }, expected).catch((error: unknown) => {
    throw new BeachheadError(
      'NotServing',
      `The new certificate failed its handshake (${messageOf(error)}). The old one stays.`,
    );
  });
}
