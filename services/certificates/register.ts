import { X509Certificate } from 'node:crypto';
import type { Authority } from '../../adapters/pki/authority';
import { factsOf } from '../../adapters/pki/certificates';
import { rootThatSigned, type Trust } from '../../adapters/pki/trust';
import { READS_AT_ONCE } from '../../adapters/store/collection';
import type { Fleet } from '../../adapters/store/fleet';
import { InterimCertificates } from '../../adapters/store/interim-certificates';
import type { Identity } from '../../model/certificates/identity';
import type { Policy } from '../../model/certificates/lifetimes';
import { statusOf, type Entry, type Facts } from '../../model/certificates/renewal-policy';
import {
  nothingToRevoke,
  pathOf,
  type CaName,
  type CertificateRef,
  type CertificateStatus,
  type RevocationRequest,
  type Role,
  type ServerRole,
} from '../../model/certificates/requests';
import { soonestCertificate } from '../../model/clusters/maintenance';
import { managersOf } from '../../model/clusters/record';
import { hasCode, invalid, messageOf } from '../../model/errors';
import { isTarballCurrent, withFormerNames } from '../../model/fleet/addresses';
import { incarnationsOf } from '../fleet/shutting-out';
import type { ServerNames } from './listeners';
import { refusalOfStored } from './serving';
import { stampsOfSites } from './site-stamps';

/** A kind of holder, a slash and a name. Entries are read in the order of their keys. */
type Key = string;

const HOLDER_OF: Record<Role, string> = {
  ca: 'fleet',
  gateway: 'fleet',
  api: 'fleet',
  cluster: 'cluster',
  node: 'node',
  proxy: 'proxy',
  'proxy-identity': 'proxy',
};

export interface Page {
  entries: Entry[];
  /** The last key of this page. Pass it to `pages` to continue. */
  last: Key;
}

/** Every certificate of the fleet, gathered from the records that hold them. */
export class CertificateRegister {
  private readonly known = new Map<Key, { stamp: string; trust: Trust; entries: Entry[] }>();

  constructor(
    private readonly fleet: Fleet,
    private readonly serverNames: ServerNames,
    private readonly gateways?: string[],
  ) {}

  /** Reads a few sites at a time, and only those that have changed since the last call. */
  async *pages(after: Key = ''): AsyncGenerator<Page> {
    const { fleet } = this;
    const [trust, clusters, stamps, failed] = await Promise.all([
      fleet.authorities.read(),
      fleet.clusters.records.names(),
      stampsOfSites(fleet),
      fleet.renewalFailures.names().then((names) => new Set(names)),
    ]);
    for (const key of this.known.keys()) if (!stamps.has(key)) this.known.delete(key);
    const entriesAt = async (key: Key): Promise<Entry[]> => {
      const stamp = stamps.get(key);
      const known = this.known.get(key);
      if (known?.trust === trust && known.stamp === stamp) return known.entries;
      const entries = await this.entriesAt(key, trust);
      if (stamp !== undefined) this.known.set(key, { stamp, trust, entries });
      return entries;
    };
    const keys = ['fleet/', ...clusters.map((name) => `cluster/${name}`), ...stamps.keys()]
      .filter((key) => key > after)
      .sort();
    for (let start = 0; start < keys.length; start += READS_AT_ONCE) {
      const batch = keys.slice(start, start + READS_AT_ONCE);
      const entries = (await Promise.all(batch.map(entriesAt))).flat();
      const explained = entries.map(async (entry) =>
        failed.has(pathOf(entry)) ? this.withFailure(entry) : entry,
      );
      yield { entries: await Promise.all(explained), last: batch.at(-1) ?? '' };
    }
  }

  async statuses(): Promise<CertificateStatus[]> {
    const statuses: CertificateStatus[] = [];
    for await (const { entries } of this.pages())
      statuses.push(
        ...entries
          .filter(({ withoutTls }) => !withoutTls)
          .map((entry) => statusOf(entry, this.fleet.policy, Date.now())),
      );
    return statuses;
  }

  async named({ name, role }: { name: string; role?: Role }): Promise<Entry[]> {
    const trust = await this.fleet.authorities.read();
    const holders = role ? [HOLDER_OF[role]] : [...new Set(Object.values(HOLDER_OF))];
    const all = await Promise.all(holders.map((holder) => this.entriesAt(`${holder}/${name}`, trust)));
    const entries = all.flat().filter((entry) => entry.name === name && (role ?? entry.role) === entry.role);
    return Promise.all(entries.map((entry) => this.withFailure(entry)));
  }

  async revocable({ name, role }: RevocationRequest): Promise<Pick<Identity, 'kind' | 'name'>> {
    const has = async (kind: Identity['kind']): Promise<boolean> =>
      (role ?? kind) === kind && (await incarnationsOf(this.fleet, { kind, name })).length > 0;
    const [node, proxy] = await Promise.all([has('node'), has('proxy')]);
    if (node && proxy) throw invalid(`role: is required, since a node and a proxy are both named ${name}`);
    if (!node && !proxy) throw nothingToRevoke(name);
    return { kind: node ? 'node' : 'proxy', name };
  }

  /** With no reason, forgets an earlier failure. */
  async noteFailure(ref: CertificateRef, reason: string | undefined): Promise<void> {
    const [entry] = reason === undefined ? [] : await this.named(ref);
    if (!entry || reason === undefined) return this.fleet.renewalFailures.delete(pathOf(ref));
    return this.fleet.renewalFailures.put(pathOf(ref), {
      format: 1,
      fingerprint: entry.facts?.fingerprint,
      reason,
    });
  }

  private async withFailure(entry: Entry): Promise<Entry> {
    const failure = await this.fleet.renewalFailures.get(pathOf(entry));
    return failure?.fingerprint === entry.facts?.fingerprint ? { ...entry, failure: failure?.reason } : entry;
  }

  private entriesAt(key: Key, trust: Trust): Promise<Entry[]> {
    const [kind, name = ''] = key.split('/');
    if (kind === 'fleet') return this.ofFleet(trust);
    const reading =
      kind === 'cluster'
        ? this.ofCluster(name)
        : kind === 'node'
          ? this.ofNode(name, trust)
          : this.ofProxy(name, trust);
    // One damaged record must not keep the rest of the fleet from being renewed.
    return reading.catch((error: unknown) => {
      if (!hasCode(error, 'Corrupt')) throw error;
      return [{ role: kind as Role, name, unreadable: messageOf(error) }];
    });
  }

  private async ofFleet(trust: Trust): Promise<Entry[]> {
    const entries = [caEntry('fleet', trust.fleet)];
    try {
      entries.push(caEntry('serving', trust.ours));
      if (trust.imported) entries.push(caEntry('imported', trust.imported));
    } catch (error) {
      if (!hasCode(error, 'Corrupt')) throw error;
      entries.push({ role: 'ca', name: 'serving', unreadable: messageOf(error) });
    }
    for (const role of ['gateway', 'api'] as const) {
      if (!this.serverNames[role]) continue;
      const stored = await this.fleet.serverCertificates.get(role);
      entries.push(serverEntry(role, stored?.certificate, this.serverNames, trust, this.fleet.policy));
    }
    return entries;
  }

  /**
   * Uses the managers' last reports, however old, so that a silent manager's expiring certificate still gets a warning.
   */
  private async ofCluster(name: string): Promise<Entry[]> {
    const { records, reports } = this.fleet.clusters;
    const record = await records.get(name);
    const managers =
      record?.driver === 'kubeadm' ? managersOf(record).filter(({ state }) => state !== 'stale') : [];
    const last = await Promise.all(managers.map((each) => reports.get(each.name)));
    const facts = soonestCertificate(last.flatMap((each) => each?.report ?? []));
    return facts ? [{ role: 'cluster', name, facts, wanted: { lifetime: Infinity } }] : [];
  }

  private async ofNode(name: string, trust: Trust): Promise<Entry[]> {
    const incarnation = (await this.fleet.nodes.get(name))?.identity?.incarnation;
    return incarnation === undefined
      ? []
      : [await this.ofIdentity({ kind: 'node', name, incarnation }, trust)];
  }

  private async ofProxy(name: string, trust: Trust): Promise<Entry[]> {
    const interim = new InterimCertificates(this.fleet.store);
    const current = await interim.currentOf(await this.fleet.proxies.get(name));
    if (!current) return [];
    const [identity, seen] = await Promise.all([
      this.ofIdentity({ kind: 'proxy', name, incarnation: current.incarnation }, trust),
      this.fleet.presented.get(name),
    ]);
    const { spec, certificate } = current;
    const inspect = (pem: string): Facts => inspected(pem, trust, 'serving', trust.issuerFor(spec)).facts;
    const recorded = certificate && inspect(certificate.pem);
    // An intermediate may be issued again with the same key, and its former certificate then runs out.
    if (recorded) recorded.rightIssuer &&= certificate.pem.endsWith(trust.issuerFor(spec).intermediates);
    const same = seen && certificate?.pem.startsWith(seen.pem);
    const presented = seen && !same && spec.tls !== 'none' ? inspect(seen.pem) : undefined;
    const serving: Entry = {
      role: 'proxy',
      name,
      revoked: identity.revoked,
      staleRoots: !isTarballCurrent(current, trust.digest, this.gateways ?? current.gateways ?? []),
      // If the record has no certificate, the one that the proxy presents was placed on its host by hand.
      ...(recorded ? { facts: recorded, presented } : { facts: presented }),
      wanted:
        spec.tls === 'generated'
          ? { lifetime: this.fleet.policy.lifetimes.proxy, names: [name, ...spec.cnames] }
          : undefined,
      withoutTls: spec.tls === 'none',
      refused: await refusalOfStored(this.fleet, name, current),
    };
    // A proxy that has never run has no identity certificate to renew.
    return identity.facts ? [serving, identity] : [serving];
  }

  private async ofIdentity(identity: Identity, trust: Trust): Promise<Entry> {
    const { fleet } = this;
    const role = identity.kind === 'node' ? 'node' : 'proxy-identity';
    const issued = await fleet.identities[identity.kind].of(identity);
    return {
      role,
      name: identity.name,
      wanted: { lifetime: fleet.policy.lifetimes[role] },
      ...(issued && inspected(issued.pem, trust, 'fleet', trust.fleet)),
      revoked: await fleet.revocations.has(identity),
    };
  }
}

function caEntry(name: string, { signer, fingerprint }: Authority): Entry {
  return {
    role: 'ca',
    name,
    facts: { ...factsOf(new X509Certificate(signer)), root: fingerprint, rightIssuer: true },
  };
}

export function serverEntry(
  role: ServerRole,
  pem: string | undefined,
  names: ServerNames,
  trust: Trust,
  policy: Policy,
): Entry {
  const facts = pem === undefined ? undefined : inspected(pem, trust, 'fleet', trust.fleet).facts;
  const wanted = role === 'gateway' ? withFormerNames(names.gateway ?? [], facts?.names ?? []) : names[role];
  return { role, name: role, facts, wanted: { lifetime: policy.lifetimes[role], names: wanted } };
}

function inspected(
  pem: string,
  trust: Trust,
  ca: CaName,
  issuer: Authority,
): { facts: Facts; retiredAt?: number } {
  const certificate = new X509Certificate(pem);
  const rightIssuer = issuer.signed(certificate);
  const other = rightIssuer ? undefined : rootThatSigned(trust.roots[ca], certificate);
  const root = rightIssuer ? issuer.fingerprint : other?.fingerprint;
  return { facts: { ...factsOf(certificate), root, rightIssuer }, retiredAt: other?.retiredAt };
}
