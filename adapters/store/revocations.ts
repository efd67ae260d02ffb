import { z } from 'zod';
import type { Identity } from '../../model/identity';
import { idOf } from '../../model/names';
import { SECOND } from '../../model/quantities';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';

/** With the gateway's one-second sweep of open polls, this keeps revocation within five seconds. */
const FRESH_FOR = 2 * SECOND;

const revocation = z.object({ format: z.literal(1), at: z.iso.datetime(), reason: z.string() });

/** Revoked identities. Each is an object of its own, so revoking takes no lock and one listing reads all. */
export class Revocations {
  private readonly records: Collection<typeof revocation>;
  private known: { at: number; names: Promise<Set<string>> } | undefined;

  constructor(store: ObjectStore) {
    this.records = new Collection(store, 'revocations', revocation);
  }

  async add(identity: Identity, reason: string): Promise<void> {
    await this.records.put(nameOf(identity), { format: 1, at: new Date().toISOString(), reason });
    this.known = undefined;
  }

  async has(identity: Identity): Promise<boolean> {
    return (await this.recent())(identity);
  }

  /** Gives a test, for asking about many at once. */
  async recent(): Promise<(identity: Identity) => boolean> {
    if (!this.known || performance.now() - this.known.at > FRESH_FOR) {
      this.known = { at: performance.now(), names: this.records.names().then((names) => new Set(names)) };
    }
    const names = await this.known.names;
    return (identity) => names.has(nameOf(identity));
  }
}

function nameOf(identity: Identity): string {
  return `${idOf(identity)}/${identity.incarnation}`;
}
