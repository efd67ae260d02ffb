import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { BeachheadError } from '../../model/errors';
import { hasExpired, tokenView, type Caller, type TokenView } from '../../model/fleet/access';
import { Damage, TOKEN_PREFIX_LENGTH } from '../../model/fleet/damage';
import { ON_HOLD } from '../../model/fleet/restore';
import { countOf } from '../../model/values/text';
import { sha256 } from '../pki/digest';
import { Collection, mapConcurrently } from './collection';
import type { ObjectStore } from './object-store';
import type { RestoreHold } from './restore-hold';
import type { Revocations } from './revocations';

/** Format 2 has a selector or an expiry. An earlier release refuses it, where it would otherwise ignore those limits. */
const tokenRecord = tokenView.extend({ format: z.literal([1, 2]) });

/** The store keeps only each token's digest. It is read at every request, so a revocation holds at once. */
export class ApiTokens {
  readonly records: Collection<typeof tokenRecord>;

  constructor(
    store: ObjectStore,
    private readonly revocations: Revocations,
    private readonly hold: RestoreHold,
  ) {
    this.records = new Collection(store, 'api-tokens', tokenRecord);
  }

  async create(holder: Caller): Promise<string> {
    const token = `bht_${randomBytes(32).toString('base64url')}`;
    const format = (holder.selector ?? holder.expiresAt) === undefined ? 1 : 2;
    await this.records.put(sha256(token), { format, ...holder, createdAt: new Date().toISOString() });
    return token;
  }

  /** During a restore hold only a server's own token works, since any other may have been revoked after the backup. */
  async find(digest: string): Promise<TokenView | undefined> {
    // Read the hold before the token. A node's revocation list can both delete this token and end the hold, so in the
    // other order a revoked token could be accepted.
    const held = await this.hold.current();
    const token = tokenView.optional().parse(await this.records.get(digest));
    if (held && token && token.name !== 'local') throw new BeachheadError('Unavailable', ON_HOLD);
    return token && !hasExpired(token, Date.now()) ? token : undefined;
  }

  /** Without those whose records are damaged, which do not work. */
  async list(): Promise<TokenView[]> {
    return (await this.records.survey()).records
      .map((each) => tokenView.parse(each))
      .filter((each) => !each.sso || !hasExpired(each, Date.now()))
      .sort((a, b) => a.name.localeCompare(b.name));
  }

  /** A token whose record is damaged can be named by the start of its digest. */
  async revoke(name: string): Promise<void> {
    const { named, damaged } = await this.revokeAll(name);
    if (named > 0 || damaged.some((digest) => digest.slice(0, TOKEN_PREFIX_LENGTH) === name)) return;
    const others =
      damaged.length > 0
        ? ` It may have been among ${countOf(damaged.length, 'damaged token')}, now revoked.`
        : '';
    throw new BeachheadError(
      'NotFound',
      `There is no token named ${name}. See "beachhead token list".${others}`,
    );
  }

  /**
   * Each server's own token is named "local", so a name may have several. Any damaged record may be one of them, and
   * could be restored later, so those are revoked too.
   */
  async revokeAll(name: string): Promise<{ named: number; damaged: string[] }> {
    const revoked = { named: 0, damaged: new Array<string>() };
    for (const digest of await this.records.names()) {
      const found = await this.records.read(digest);
      if (found instanceof Damage) revoked.damaged.push(digest);
      else if (found?.name === name) revoked.named++;
      else continue;
      await this.revokeDigest(digest, `the token ${name} was revoked`);
    }
    return revoked;
  }

  async revokeDigest(digest: string, reason: string): Promise<void> {
    await this.revocations.addCredential('token', digest, reason);
    await this.records.delete(digest);
  }

  /** Each single sign-on makes a token, so these would pile up. */
  async deleteSignIns(which: 'expired' | 'all'): Promise<void> {
    await mapConcurrently(await this.records.names(), async (digest) => {
      const token = await this.records.getIfSound(digest);
      if (token?.sso && (which === 'all' || hasExpired(token, Date.now()))) await this.records.delete(digest);
    });
  }

  async delete(digests: string[]): Promise<void> {
    const present = new Set(await this.records.names());
    for (const digest of digests) if (present.has(digest)) await this.records.delete(digest);
  }
}
