import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { enrolment, randomId, type Identity } from '../../model/certificates/identity';
import { policyOf, type Policy } from '../../model/certificates/lifetimes';
import { BeachheadError, noSuchNode, noSuchProxy } from '../../model/errors';
import { nodeHttpProxy, uplinkRecord } from '../../model/fleet/addresses';
import { change } from '../../model/fleet/file/changes';
import { retentionOf, type Retention } from '../../model/fleet/retention';
import { accessRecord } from '../../model/nodes/access';
import { nodeContact } from '../../model/nodes/contact';
import { nodeRecord, nodeSettings, type NodeRecord } from '../../model/nodes/record';
import { proxyRecord, revisionsOf, type ProxyRecord, type Revision } from '../../model/proxies/record';
import { statusRecord } from '../../model/proxies/status';
import { uyuniRecord, type UyuniServer } from '../../model/proxies/uyuni';
import type { Settings } from '../../model/settings';
import type { Fqdn } from '../../model/values/names';
import type { MasterKey } from '../pki/sealing';
import { ApiTokens } from './api-tokens';
import { AuditTrail } from './audit-trail';
import { Authorities, newAuthority, storedAuthority } from './authorities';
import { BootTrees } from './boot-trees';
import { Clusters } from './clusters';
import { Collection } from './collection';
import { Secrets } from './credentials';
import { Images } from './images';
import { InvitationStore } from './invitations';
import { sourceOf, type Freshness, type Listing } from './listing';
import { Listings } from './listings';
import type { ObjectStore } from './object-store';
import { checkName, checkPem, checkProxy } from './record-checks';
import { RestoreHold } from './restore-hold';
import { RevocationLists } from './revocation-lists';
import { Revocations } from './revocations';
import { ServerCertificates } from './server-certificates';
import { SiteCertificates } from './site-certificates';
import { Slots } from './slots';
import { Tarballs } from './tarballs';
import { UnknownSites } from './unknown-sites';
import { WatchedStore } from './watched-store';

const fleetRecord = z.object({
  format: z.literal(1),
  id: randomId,
  authorities: z.object({ fleet: storedAuthority, serving: storedAuthority }),
});

const presentedCertificate = z.object({ format: z.literal(1), pem: z.string() });

const renewalFailure = z.object({
  format: z.literal(1),
  /** The fingerprint of the certificate that was to be replaced. */
  fingerprint: z.string().optional(),
  reason: z.string(),
});

const storedPlan = z.object({ format: z.literal(1), changes: z.array(change) });

/** Records the node on which an upgrade failed, so that sites which were offline do not apply that upgrade later. */
const halt = z.object({ format: z.literal(1), node: z.string() });

export type Onboarded = ProxyRecord & { current: Revision };

interface Placement {
  fqdn: Fqdn;
  nodes: (string | undefined)[];
  /** The node that runs the proxy. Absent while a change is in progress, or if the proxy is not deployed. */
  deployedOn?: string;
}

type FleetRecord = z.output<typeof fleetRecord>;

/** Everything that the store holds about one fleet. docs/reference/storage.md has the layout. */
export class Fleet {
  readonly id: string;
  readonly authorities: Authorities;
  readonly nodes: Collection<typeof nodeRecord>;
  readonly nodeSettings: Collection<typeof nodeSettings>;
  readonly nodeAccess: Collection<typeof accessRecord>;
  readonly invitations: InvitationStore;
  readonly identities: Record<Identity['kind'], SiteCertificates>;
  /** The TLS certificate that each proxy last reported presenting to its clients. */
  readonly presented: Collection<typeof presentedCertificate>;
  readonly serverCertificates: ServerCertificates;
  readonly renewalFailures: Collection<typeof renewalFailure>;
  readonly contacts: Collection<typeof nodeContact>;
  readonly proxies: Collection<typeof proxyRecord>;
  readonly enrolments: Collection<typeof enrolment>;
  readonly statuses: Collection<typeof statusRecord>;
  readonly uplinkReports: Record<Identity['kind'], Collection<typeof uplinkRecord>>;
  readonly nodeHttpProxies: Collection<typeof nodeHttpProxy>;
  readonly revocations: Revocations;
  readonly revocationLists: RevocationLists;
  readonly hold: RestoreHold;
  readonly unknown: UnknownSites;
  readonly tarballs: Tarballs;
  readonly images: Images;
  readonly bootTrees: BootTrees;
  readonly secrets: Secrets;
  readonly apiTokens: ApiTokens;
  readonly audit: AuditTrail;
  readonly plans: Collection<typeof storedPlan>;
  readonly halts: Collection<typeof halt>;
  readonly slots: Slots;
  readonly clusters: Clusters;
  readonly parents: Collection<typeof uyuniRecord>;

  private readonly placements: Listing<Placement>;

  private constructor(
    readonly store: WatchedStore,
    readonly listings: Listings,
    readonly master: MasterKey,
    record: FleetRecord,
    registryImages: Settings['images'],
    readonly policy: Policy,
    readonly retention: Retention,
  ) {
    this.id = record.id;
    this.authorities = new Authorities(store, master, record.authorities);
    this.nodes = new Collection(store, 'nodes', nodeRecord, { check: checkName });
    this.nodeSettings = new Collection(store, 'node-settings', nodeSettings);
    this.nodeAccess = new Collection(store, 'node-access', accessRecord);
    this.invitations = new InvitationStore(store, listings, master);
    this.identities = {
      node: new SiteCertificates(store, 'node'),
      proxy: new SiteCertificates(store, 'proxy'),
    };
    this.presented = new Collection(store, 'certificates/presented', presentedCertificate, {
      disposable: true,
      check: ({ pem }) => {
        checkPem('pem', pem);
      },
    });
    this.serverCertificates = new ServerCertificates(store, master);
    this.renewalFailures = new Collection(store, 'renewal-failures', renewalFailure, { disposable: true });
    this.contacts = new Collection(store, 'contacts/node', nodeContact, { disposable: true });
    this.proxies = new Collection(store, 'proxies', proxyRecord, { check: checkProxy });
    this.placements = listings.of(
      'placements',
      sourceOf(this.proxies, (record) => ({
        fqdn: record.fqdn,
        nodes: revisionsOf(record).map(({ spec }) => spec.node),
        deployedOn: record.draft || record.undeployed ? undefined : record.current?.spec.node,
      })),
    );
    this.enrolments = new Collection(store, 'enrolments/proxy', enrolment, { disposable: true });
    this.statuses = new Collection(store, 'contacts/proxy', statusRecord, { disposable: true });
    this.uplinkReports = {
      node: new Collection(store, 'contacts/node-uplink', uplinkRecord, { disposable: true }),
      proxy: new Collection(store, 'contacts/proxy-uplink', uplinkRecord, { disposable: true }),
    };
    this.nodeHttpProxies = new Collection(store, 'node-http-proxies', nodeHttpProxy);
    this.parents = new Collection(store, 'parents', uyuniRecord);
    this.revocations = new Revocations(store);
    this.tarballs = new Tarballs(store, master);
    this.images = new Images(store, registryImages);
    this.bootTrees = new BootTrees(store);
    this.secrets = new Secrets(store, master);
    // When a hold ends, drop the cached revocations: another server may have recovered some that are not in the cache.
    this.hold = new RestoreHold(store, () => {
      this.revocations.refresh();
    });
    this.apiTokens = new ApiTokens(store, this.revocations, this.hold);
    this.revocationLists = new RevocationLists(store, master, this.revocations, {
      tokens: this.apiTokens,
      invitations: this.invitations,
    });
    this.unknown = new UnknownSites(store);
    this.audit = new AuditTrail(store);
    this.plans = new Collection(store, 'plans', storedPlan);
    this.halts = new Collection(store, 'halts', halt);
    this.slots = new Slots(store, master);
    this.clusters = new Clusters(store, master);
  }

  static async existsIn(store: ObjectStore): Promise<boolean> {
    return rootsIn(store).has('root');
  }

  /**
   * Opens the store's fleet, creating one if the store has none. `root` stands in for the store's own, as in a restore.
   * `summaries` is a directory for the listings.
   */
  static async open(
    store: ObjectStore,
    master: MasterKey,
    { images, certificates, retention }: Pick<Settings, 'images' | 'certificates' | 'retention'>,
    { root, summaries }: { root?: FleetRecord; summaries?: string } = {},
  ): Promise<Fleet> {
    const record = root ?? (await rootsIn(store).get('root')) ?? (await createFleet(store, master));
    const policy = policyOf(certificates);
    const watched = new WatchedStore(store);
    const listings = new Listings(watched, summaries);
    return new Fleet(watched, listings, master, record, images, policy, retentionOf(retention, policy));
  }

  async requireNode(name: string): Promise<NodeRecord> {
    const record = await this.nodes.get(name);
    if (!record) throw noSuchNode(name);
    return record;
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

  /** For a removal or a revocation, which must work on a damaged record too. */
  async requireOnRecord({ kind, name }: Pick<Identity, 'kind' | 'name'>): Promise<void> {
    if (await (kind === 'node' ? this.nodes : this.proxies).has(name)) return;
    throw kind === 'node' ? noSuchNode(name) : noSuchProxy(name);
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

  /** Called at every join, so it uses the cached listing and does not read every record. */
  proxiesOn(node: string): Promise<Fqdn[]> {
    return this.proxiesWhere('exact', ({ nodes }) => nodes.includes(node));
  }

  proxiesDeployedOn(node: string): Promise<Fqdn[]> {
    return this.proxiesWhere('recent', ({ deployedOn }) => deployedOn === node);
  }

  private async proxiesWhere(freshness: Freshness, test: (placement: Placement) => boolean): Promise<Fqdn[]> {
    return [...(await this.placements.read(freshness)).values()].flatMap((each) =>
      each && test(each) ? [each.fqdn] : [],
    );
  }
}

export function rootsIn(store: ObjectStore): Collection<typeof fleetRecord> {
  return new Collection(store, 'fleet', fleetRecord, {
    check: ({ authorities }) => {
      for (const [ca, { certificate }] of Object.entries(authorities))
        checkPem(`authorities.${ca}`, certificate);
    },
  });
}

async function createFleet(store: ObjectStore, master: MasterKey): Promise<FleetRecord> {
  const id = randomBytes(8).toString('hex');
  const [fleet, serving] = await Promise.all([
    newAuthority(master, 'fleet', id),
    newAuthority(master, 'serving', id),
  ]);
  const record: FleetRecord = { format: 1, id, authorities: { fleet, serving } };
  await rootsIn(store).put('root', record);
  return record;
}
