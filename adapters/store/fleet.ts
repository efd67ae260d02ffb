import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { BeachheadError, invalid, noSuchNode, noSuchProxy } from '../../model/errors';
import { enrolment, randomId } from '../../model/identity';
import { selects } from '../../model/labels';
import { MAX_TARGETS } from '../../model/limits';
import type { Fqdn } from '../../model/names';
import { issuedCertificate, nodeContact, nodeRecord, type NodeRecord } from '../../model/node';
import { proxyRecord, revisionsOn, type ProxyRecord, type Revision } from '../../model/proxy';
import type { Targets } from '../../model/proxy-jobs';
import { statusRecord } from '../../model/proxy-status';
import type { Settings } from '../../model/settings';
import { uyuniRecord, type UyuniServer } from '../../model/uyuni';
import { Authority } from '../pki/authority';
import type { MasterKey } from '../sealing';
import { BootTrees } from './boot-trees';
import { Collection } from './collection';
import { ApiTokens, Secrets } from './credentials';
import { Images } from './images';
import type { ObjectStore } from './object-store';
import { Revocations } from './revocations';
import { Slots } from './slots';
import { Tarballs } from './tarballs';

const storedAuthority = z.object({ certificate: z.string(), sealedKey: z.string() });

const fleetRecord = z.object({
  format: z.literal(1),
  id: randomId,
  authorities: z.object({ fleet: storedAuthority, serving: storedAuthority }),
});

const importedAuthority = storedAuthority.extend({ format: z.literal(1) });

type Onboarded = ProxyRecord & { current: Revision };

type FleetRecord = z.output<typeof fleetRecord>;
type AuthorityRole = keyof FleetRecord['authorities'];

/** Everything that the store holds about one fleet. docs/storage.md has the layout. */
export class Fleet {
  readonly id: string;
  readonly fleetCa: Authority;
  /** The serving CA until another is imported, and still for proxies that ask for it. */
  readonly ourServingCa: Authority;
  readonly nodes: Collection<typeof nodeRecord>;
  readonly nodeCertificates: Collection<typeof issuedCertificate>;
  readonly contacts: Collection<typeof nodeContact>;
  readonly proxies: Collection<typeof proxyRecord>;
  readonly enrolments: Collection<typeof enrolment>;
  readonly statuses: Collection<typeof statusRecord>;
  readonly revocations: Revocations;
  readonly tarballs: Tarballs;
  readonly images: Images;
  readonly bootTrees: BootTrees;
  readonly secrets: Secrets;
  readonly apiTokens: ApiTokens;
  readonly slots: Slots;
  private readonly importedCa: Collection<typeof importedAuthority>;
  private readonly parents: Collection<typeof uyuniRecord>;

  private constructor(
    readonly store: ObjectStore,
    readonly master: MasterKey,
    record: FleetRecord,
    registryImages: Settings['images'],
  ) {
    const authority = (role: AuthorityRole): Authority => {
      const { certificate, sealedKey } = record.authorities[role];
      return new Authority(certificate, master.openText(`authorities/${role}`, sealedKey));
    };
    this.id = record.id;
    this.fleetCa = authority('fleet');
    this.ourServingCa = authority('serving');
    this.nodes = new Collection(store, 'nodes', nodeRecord);
    this.nodeCertificates = new Collection(store, 'certificates/node', issuedCertificate);
    this.contacts = new Collection(store, 'contacts/node', nodeContact);
    this.proxies = new Collection(store, 'proxies', proxyRecord);
    this.enrolments = new Collection(store, 'enrolments/proxy', enrolment);
    this.statuses = new Collection(store, 'contacts/proxy', statusRecord);
    this.importedCa = new Collection(store, 'authorities', importedAuthority);
    this.parents = new Collection(store, 'parents', uyuniRecord);
    this.revocations = new Revocations(store);
    this.tarballs = new Tarballs(store, master);
    this.images = new Images(store, registryImages);
    this.bootTrees = new BootTrees(store);
    this.secrets = new Secrets(store, master);
    this.apiTokens = new ApiTokens(store);
    this.slots = new Slots(store, master);
  }

  static async existsIn(store: ObjectStore): Promise<boolean> {
    return (await roots(store).get('root')) !== undefined;
  }

  /** Opens the store's fleet, first founding one if the store is empty. */
  static async open(
    store: ObjectStore,
    master: MasterKey,
    registryImages: Settings['images'],
  ): Promise<Fleet> {
    return new Fleet(
      store,
      master,
      (await roots(store).get('root')) ?? (await found(store, master)),
      registryImages,
    );
  }

  async requireNode(name: string): Promise<NodeRecord> {
    const record = await this.nodes.get(name);
    if (!record) throw noSuchNode(name);
    return record;
  }

  /** It is read each time, since any of several servers may have imported one. */
  async servingCa(): Promise<Authority> {
    const record = await this.importedCa.get('serving');
    if (!record) return this.ourServingCa;
    return new Authority(record.certificate, this.master.openText('authorities/imported', record.sealedKey));
  }

  async importServingCa(chain: string, key: string): Promise<Authority> {
    const sealedKey = this.master.sealText('authorities/imported', key);
    await this.importedCa.put('serving', { format: 1, certificate: chain, sealedKey });
    return new Authority(chain, key);
  }

  /** Whether a CA has been imported and, if a bundle is given, is one of those in it. */
  async signsAs(bundle: string | undefined): Promise<boolean> {
    const serving = await this.servingCa();
    return serving !== this.ourServingCa && bundle?.includes(serving.certificate) !== false;
  }

  /** The CA that a revision's clients must trust. */
  rootOf({ certificate }: Pick<Revision, 'certificate'>): string {
    return certificate?.root ?? this.ourServingCa.certificate;
  }

  enrolmentKeyOf(fqdn: string, { enrolmentKey }: Pick<Revision, 'enrolmentKey'>): string {
    return this.master.openText(`enrolment-key/${fqdn}`, enrolmentKey);
  }

  uyuni(): Promise<UyuniServer | undefined> {
    return this.parents.get('uyuni');
  }

  connectUyuni(server: UyuniServer): Promise<void> {
    return this.parents.put('uyuni', { format: 1, ...server });
  }

  async requireProxy(fqdn: string): Promise<ProxyRecord> {
    const record = await this.proxies.get(fqdn);
    if (!record) throw noSuchProxy(fqdn);
    return record;
  }

  async requireOnboarded(fqdn: string): Promise<Onboarded> {
    const { current, ...record } = await this.requireProxy(fqdn);
    if (current) return { ...record, current };
    const advice = `Wait for ${record.draft?.operation ?? 'that'}, or cancel it.`;
    throw new BeachheadError('Conflict', `${fqdn} is still being onboarded. ${advice}`);
  }

  async chosenProxies({ fqdns, selector }: Targets): Promise<Onboarded[]> {
    if (fqdns) return Promise.all([...new Set(fqdns)].map((fqdn) => this.requireOnboarded(fqdn)));
    const chosen = (await this.proxies.all()).filter(
      (record): record is Onboarded =>
        record.current !== undefined &&
        (selector === undefined || selects(selector, record.current.spec.labels)),
    );
    if (chosen.length > MAX_TARGETS)
      throw invalid(
        `selector: ${chosen.length} proxies are more than the limit of ${MAX_TARGETS}; choose fewer`,
      );
    if (chosen.length > 0) return chosen;
    throw new BeachheadError(
      'NotFound',
      `No proxy ${selector ? `has ${selector}` : 'is onboarded'}. See "beachhead proxy list".`,
    );
  }

  /** Those that are named, which must all serve TFTP, or else all that do. */
  async tftpProxies(fqdns: Fqdn[] | undefined): Promise<Fqdn[]> {
    const records = fqdns ? await this.chosenProxies({ fqdns }) : await this.proxies.all();
    const [without] = fqdns ? records.filter(({ current }) => !current?.spec.tftp) : [];
    if (without)
      throw invalid(
        `proxy: ${without.fqdn} does not serve TFTP. Turn it on with "beachhead proxy set ${without.fqdn} --tftp".`,
      );
    return records.filter(({ current }) => current?.spec.tftp).map(({ fqdn }) => fqdn);
  }

  async proxiesOn(node: string): Promise<ProxyRecord[]> {
    return (await this.proxies.all()).filter((record) => revisionsOn(node, record).length > 0);
  }
}

function roots(store: ObjectStore): Collection<typeof fleetRecord> {
  return new Collection(store, 'fleet', fleetRecord);
}

async function found(store: ObjectStore, master: MasterKey): Promise<FleetRecord> {
  const id = randomBytes(8).toString('hex');
  const create = async (role: AuthorityRole): Promise<z.output<typeof storedAuthority>> => {
    const { certificate, key } = await Authority.create(`Beachhead ${role} CA ${id}`);
    return { certificate, sealedKey: master.sealText(`authorities/${role}`, key) };
  };
  const [fleet, serving] = await Promise.all([create('fleet'), create('serving')]);
  const record: FleetRecord = { format: 1, id, authorities: { fleet, serving } };
  await roots(store).put('root', record);
  return record;
}
