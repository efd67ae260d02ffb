import { randomBytes, X509Certificate } from 'node:crypto';
import { z } from 'zod';
import type { CaName } from '../../model/certificates/requests';
import { attempt } from '../../model/errors';
import { Damage } from '../../model/fleet/damage';
import type { Revision } from '../../model/proxies/record';
import { Authority } from '../pki/authority';
import { fingerprintOf } from '../pki/certificates';
import type { MasterKey } from '../pki/sealing';
import { Trust, type Root, type ServingCas } from '../pki/trust';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';
import { Recent } from './recent';
import { checkPem } from './record-checks';

/** Each former root adds a certificate to the gateway's chain, and some clients follow no more than six. */
const MAX_FORMER_ROOTS = 5;

export const storedAuthority = z.object({ certificate: z.string(), sealedKey: z.string() });
type Stored = z.output<typeof storedAuthority>;

const importedAuthority = storedAuthority.extend({ format: z.literal(1) });

const formerRoot = z.object({
  certificate: z.string(),
  /** The next root, cross-signed by this one. */
  bridge: z.string(),
  retiredAt: z.number().optional(),
});

/** A CA's rotation state. Before the first rotation there is no such record, and the fleet's original CA is used. */
const lineage = z.object({
  format: z.literal(1),
  current: storedAuthority,
  /** Trusted already, and not signing yet. */
  next: storedAuthority.optional(),
  /** The newest first. Their keys are not kept. */
  former: z.array(formerRoot),
});

type Lineage = z.output<typeof lineage>;

export async function newAuthority(master: MasterKey, ca: CaName, label: string): Promise<Stored> {
  const { certificate, key } = await Authority.create(`Beachhead ${ca} CA ${label}`);
  return { certificate, sealedKey: master.sealText(`authorities/${ca}`, key) };
}

/** The CAs in the store. Each stage of a rotation is a single write, and is safe to repeat. */
export class Authorities {
  readonly lineages: Collection<typeof lineage>;
  readonly imports: Collection<typeof importedAuthority>;
  private readonly known = new Recent(async () => {
    const fleet = await this.lineageOf('fleet');
    const trust = this.parsed?.fleet === JSON.stringify(fleet) ? this.parsed.trust : await this.read();
    return { fleet, trust };
  });
  private parsed: { fleet: string; serving: string; trust: Trust } | undefined;

  constructor(
    store: ObjectStore,
    private readonly master: MasterKey,
    private readonly first: Record<CaName, Stored>,
  ) {
    this.lineages = new Collection(store, 'rotations', lineage, {
      check: ({ current, next, former }, ca) => {
        for (const each of [current, next ?? []].flat()) checkAuthority(master, ca, each);
        for (const { certificate, bridge } of former) {
          checkPem('former.certificate', certificate);
          checkPem('former.bridge', bridge);
        }
      },
    });
    this.imports = new Collection(store, 'authorities', importedAuthority, {
      check: (stored) => {
        checkAuthority(master, 'imported', stored);
      },
    });
    // Decrypt a key now, so that a wrong master key is reported before any error that follows from it.
    if (!attempt(() => this.open('fleet', first.fleet)))
      throw new Damage(
        'fleet/root',
        'Cannot decrypt authorities/fleet: it is damaged, or sealed under another master key. Check master.key first.',
      );
  }

  /** Reads the CAs afresh. Use it before signing, since another server may have just changed a CA. */
  read(): Promise<Trust> {
    return this.trustWith(this.lineageOf('fleet'));
  }

  /** Reads only the serving CAs afresh. The fleet CA may be as it was a moment ago, so never sign with it. */
  readServing(): Promise<Trust> {
    return this.trustWith(this.known.get().then(({ fleet }) => fleet));
  }

  /** The fleet CA's roots, cached for a moment. It gives the same array until they change. */
  async recentRoots(): Promise<readonly Root[]> {
    return (await this.known.get()).trust.roots.fleet;
  }

  /** The CA that a revision's clients must trust. */
  rootOf({ certificate }: Pick<Revision, 'certificate'>): string {
    return certificate?.root ?? this.first.serving.certificate;
  }

  async importServing(chain: string, key: string): Promise<Authority> {
    const sealedKey = this.master.sealText('authorities/imported', key);
    await this.imports.put('serving', { format: 1, certificate: chain, sealedKey });
    return new Authority(chain, key);
  }

  /** Makes a new root, unless a rotation was left unfinished. Says whether the new root signs yet. */
  async announce(ca: CaName): Promise<{ fingerprint: string; signing: boolean }> {
    const before = await this.lineageOf(ca);
    if (before.former.some(({ retiredAt }) => retiredAt === undefined))
      return { fingerprint: fingerprintOf(before.current.certificate), signing: true };
    const next = before.next ?? (await newAuthority(this.master, ca, randomBytes(8).toString('hex')));
    await this.write(ca, { ...before, next });
    return { fingerprint: fingerprintOf(next.certificate), signing: false };
  }

  async withdraw(ca: CaName): Promise<void> {
    await this.write(ca, { ...(await this.lineageOf(ca)), next: undefined });
  }

  async promote(ca: CaName): Promise<void> {
    const { current, next, former } = await this.lineageOf(ca);
    if (!next) return;
    const old = {
      certificate: current.certificate,
      bridge: this.open(ca, current).crossSign(next.certificate),
    };
    await this.write(ca, { format: 1, current: next, former: [old, ...former].slice(0, MAX_FORMER_ROOTS) });
  }

  async retire(ca: CaName): Promise<void> {
    const before = await this.lineageOf(ca);
    await this.write(ca, {
      ...before,
      former: before.former.map((each) => ({ retiredAt: Date.now(), ...each })),
    });
  }

  private async trustWith(ofFleet: Promise<Lineage>): Promise<Trust> {
    const [fleet, serving, imported] = await Promise.all([
      ofFleet,
      this.lineages.read('serving'),
      this.imports.read('serving'),
    ]);
    // Parsing their certificates costs more than reading them, and they seldom change.
    const records = { fleet: JSON.stringify(fleet), serving: JSON.stringify([serving, imported]) };
    if (this.parsed?.fleet === records.fleet && this.parsed.serving === records.serving)
      return this.parsed.trust;
    const trust = new Trust(
      { authority: this.open('fleet', fleet.current), roots: rootsIn(fleet) },
      this.openServing(serving ?? this.firstLineage('serving'), imported),
      fleet.former.map(({ bridge }) => bridge).join(''),
    );
    this.parsed = { ...records, trust };
    return trust;
  }

  private async lineageOf(ca: CaName): Promise<Lineage> {
    return (await this.lineages.get(ca)) ?? this.firstLineage(ca);
  }

  private firstLineage(ca: CaName): Lineage {
    return { format: 1, current: this.first[ca], former: [] };
  }

  private openServing(ours: Lineage | Damage, imported: Stored | Damage | undefined): ServingCas | Damage {
    if (ours instanceof Damage) return ours;
    if (imported instanceof Damage) return imported;
    // A rotated CA's key has been checked with its record, so only the first can fail here.
    const authority = attempt(() => this.open('serving', ours.current));
    if (!authority) return new Damage('fleet/root', "Cannot decrypt the serving CA's key in fleet/root.");
    return { authority, roots: rootsIn(ours), imported: imported && this.open('imported', imported) };
  }

  private async write(ca: CaName, changed: Lineage): Promise<void> {
    await this.lineages.put(ca, changed);
    this.known.refresh();
  }

  private open(purpose: CaName | 'imported', { certificate, sealedKey }: Stored): Authority {
    return new Authority(certificate, this.master.openText(`authorities/${purpose}`, sealedKey));
  }
}

export function checkAuthority(master: MasterKey, purpose: string, { certificate, sealedKey }: Stored): void {
  checkPem('certificate', certificate);
  master.openText(`authorities/${purpose}`, sealedKey);
}

function rootsIn({ current, next, former }: Lineage): Root[] {
  const root = (pem: string, status: Root['status'], retiredAt?: number): Root => ({
    certificate: new X509Certificate(pem),
    fingerprint: fingerprintOf(pem),
    status,
    retiredAt,
  });
  return [
    root(current.certificate, 'current'),
    ...(next ? [root(next.certificate, 'next')] : []),
    ...former.map(({ certificate, retiredAt }) =>
      root(certificate, retiredAt === undefined ? 'previous' : 'retired', retiredAt),
    ),
  ];
}
