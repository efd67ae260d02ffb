import { createHmac } from 'node:crypto';
import {
  hostRecord,
  invitationRecord,
  type HostRecord,
  type InvitationRecord,
} from '../../model/nodes/invitations';
import { sameSecret } from '../pki/digest';
import type { MasterKey } from '../pki/sealing';
import { Collection, mapConcurrently } from './collection';
import { sourceOf, type Freshness, type Listing } from './listing';
import type { Listings } from './listings';
import type { ObjectStore } from './object-store';

const ID_LENGTH = 16;
const SECRET_LENGTH = 43;

type HostKey = Pick<HostRecord, 'invitation' | 'keyDigest'>;

/** Invitations by id, and a record for each key that has used one. */
export class InvitationStore {
  readonly records: Collection<typeof invitationRecord>;
  readonly hosts: Collection<typeof hostRecord>;
  private readonly listing: Listing<HostRecord>;
  private readonly key: Buffer;

  constructor(
    private readonly store: ObjectStore,
    listings: Listings,
    master: MasterKey,
  ) {
    this.records = new Collection(store, 'invitations', invitationRecord, { disposable: true });
    this.hosts = new Collection(store, 'join-requests', hostRecord, { disposable: true });
    this.listing = listings.of(
      'hosts',
      sourceOf(this.hosts, (record) => record),
    );
    this.key = master.keyFor('invitations');
  }

  /** It has the form of a node's own secret, so that workers of every release take it. */
  secretOf(id: string): string {
    return (id + createHmac('sha256', this.key).update(id).digest('base64url')).slice(0, SECRET_LENGTH);
  }

  /** The invitation that a secret was made for, if any. It reads nothing, so wrong guesses cost the store nothing. */
  idIn(secret: string): string | undefined {
    const id = secret.slice(0, ID_LENGTH);
    return sameSecret(this.secretOf(id), secret) ? id : undefined;
  }

  async usesOf(id: string): Promise<number> {
    return (await this.keysOfHosts(id)).length;
  }

  host(key: HostKey): Promise<HostRecord | undefined> {
    return this.hosts.get(nameOf(key));
  }

  putHost(record: HostRecord): Promise<void> {
    return this.hosts.put(nameOf(record), record);
  }

  async allHosts(freshness: Freshness): Promise<HostRecord[]> {
    return [...(await this.listing.read(freshness)).values()].filter((each) => each !== undefined);
  }

  /** The invitation goes first, since that is what shuts its hosts out. */
  async delete({ id }: Pick<InvitationRecord, 'id'>): Promise<void> {
    await this.records.delete(id);
    await mapConcurrently(await this.keysOfHosts(id), (key) => this.store.delete(key));
  }

  private keysOfHosts(id: string): Promise<string[]> {
    return this.store.list(this.hosts.keyOf(`${id}/`));
  }
}

function nameOf({ invitation, keyDigest }: HostKey): string {
  return `${invitation}/${keyDigest}`;
}
