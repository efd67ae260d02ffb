import { isDeepStrictEqual } from 'node:util';
import { gunzipSync, gzipSync } from 'node:zlib';
import { z } from 'zod';
import { attempt, invalid } from '../../model/errors';
import type { ListVersion, RevocationList } from '../../model/nodes/check-in';
import { sha256 } from '../pki/digest';
import { seal, unseal, type MasterKey } from '../pki/sealing';
import type { ApiTokens } from './api-tokens';
import { Collection } from './collection';
import type { InvitationStore } from './invitations';
import type { ObjectStore } from './object-store';
import { idsAmong, type Revocations } from './revocations';

/** `at` is when that version last became the current one. A version that a node has uploaded has none. */
const mark = z.object({ format: z.literal(1), at: z.number().optional() });

/**
 * The fleet's revocations as nodes keep them, so that a restored server can get back those that its backup lacks.
 * A list is only ever merged into the store, so an old one takes nothing away.
 */
export class RevocationLists {
  /** A marker for each version of the list whose entries are all in the store. */
  readonly marks: Collection<typeof mark>;
  private readonly key: Buffer;
  private newest: { names: ReadonlySet<string>; list: RevocationList } | undefined;

  constructor(
    store: ObjectStore,
    master: MasterKey,
    private readonly revocations: Revocations,
    private readonly credentials: { tokens: ApiTokens; invitations: InvitationStore },
  ) {
    this.marks = new Collection(store, 'revocation-lists', mark, { disposable: true });
    this.key = master.keyFor('revocation-list');
  }

  async current(): Promise<RevocationList> {
    const names = await this.revocations.names();
    if (this.newest && isDeepStrictEqual(this.newest.names, names)) {
      // While the cache gives this same Set, the next comparisons take no time.
      this.newest.names = names;
      return this.newest.list;
    }
    const sorted = [...names].sort();
    const version = versionOf(sorted);
    await this.marks.put(markOf(version), { format: 1, at: Date.now() });
    const list = { version, sealed: seal(this.key, gzipSync(JSON.stringify(sorted))).toString('base64') };
    this.newest = { names, list };
    return list;
  }

  /** Whether the store has every entry of that version. */
  async includes(version: ListVersion): Promise<boolean> {
    if (markOf(version) === markOf((await this.current()).version)) return true;
    return (await this.marks.get(markOf(version))) !== undefined;
  }

  /** Whether a node should replace its list. Expired entries are deleted, so a newer list need not be longer. */
  async supersedes(held: ListVersion): Promise<boolean> {
    const { version } = await this.current();
    if (markOf(version) === markOf(held)) return false;
    if (version.number > held.number) return true;
    const [ours, theirs] = await Promise.all([version, held].map((each) => this.marks.get(markOf(each))));
    return (ours?.at ?? 0) > (theirs?.at ?? 0);
  }

  /** Returns the entries that were new. */
  async merge(sealed: string): Promise<string[]> {
    const packed = attempt(() => unseal(this.key, Buffer.from(sealed, 'base64'), 'the list'));
    if (!packed) throw invalid("sealed: is damaged, or is another fleet's list");
    const names = z.array(z.string()).parse(JSON.parse(String(gunzipSync(packed))));
    const added = await this.revocations.recover(names);
    const { tokens, invitations } = this.credentials;
    await tokens.delete(idsAmong(names, 'token'));
    const present = new Set(await invitations.records.names());
    for (const id of idsAmong(names, 'invitation')) if (present.has(id)) await invitations.delete({ id });
    // The mark is last, so that a merge which was cut short is asked for again.
    await this.marks.put(markOf(versionOf(names)), { format: 1 });
    return added;
  }
}

function versionOf(sorted: string[]): ListVersion {
  return { number: sorted.length, digest: sha256(JSON.stringify(sorted)).slice(0, 16) };
}

function markOf({ number, digest }: ListVersion): string {
  return `${number}-${digest}`;
}
