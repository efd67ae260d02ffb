import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { noSuchNode } from '../../model/errors';
import { randomId } from '../../model/identity';
import { issuedCertificate, nodeContact, nodeRecord, type NodeRecord } from '../../model/node';
import { proxyRecord, revisionsOn, type ProxyRecord } from '../../model/proxy';
import type { Settings } from '../../model/settings';
import { Authority } from '../pki/authority';
import type { MasterKey } from '../sealing';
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

type FleetRecord = z.output<typeof fleetRecord>;
type AuthorityRole = keyof FleetRecord['authorities'];

/** Everything that the store holds about one fleet. docs/storage.md has the layout. */
export class Fleet {
  readonly id: string;
  readonly fleetCa: Authority;
  readonly servingCa: Authority;
  readonly nodes: Collection<typeof nodeRecord>;
  readonly nodeCertificates: Collection<typeof issuedCertificate>;
  readonly contacts: Collection<typeof nodeContact>;
  readonly proxies: Collection<typeof proxyRecord>;
  readonly revocations: Revocations;
  readonly tarballs: Tarballs;
  readonly images: Images;
  readonly secrets: Secrets;
  readonly apiTokens: ApiTokens;
  readonly slots: Slots;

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
    this.servingCa = authority('serving');
    this.nodes = new Collection(store, 'nodes', nodeRecord);
    this.nodeCertificates = new Collection(store, 'certificates/node', issuedCertificate);
    this.contacts = new Collection(store, 'contacts/node', nodeContact);
    this.proxies = new Collection(store, 'proxies', proxyRecord);
    this.revocations = new Revocations(store);
    this.tarballs = new Tarballs(store, master);
    this.images = new Images(store, registryImages);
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
