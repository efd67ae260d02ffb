import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { BeachheadError } from '../../model/errors';
import { tokenView, type TokenView } from '../../model/fleet/access';
import { ON_HOLD } from '../../model/fleet/restore';
import { sha256 } from '../pki/digest';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';
import type { RestoreHold } from './restore-hold';
import type { Revocations } from './revocations';

const tokenRecord = tokenView.extend({ format: z.literal(1) });

/** The store keeps only each token's digest. It is read at every request, so a revocation holds at once. */
export class ApiTokens {
  private readonly records: Collection<typeof tokenRecord>;

  constructor(
    store: ObjectStore,
    private readonly revocations: Revocations,
    private readonly hold: RestoreHold,
  ) {
    this.records = new Collection(store, 'api-tokens', tokenRecord);
  }

  async create(name: string, role: TokenView['role']): Promise<string> {
    const token = `bht_${randomBytes(32).toString('base64url')}`;
    await this.records.put(sha256(token), { format: 1, name, role, createdAt: new Date().toISOString() });
    return token;
  }

  /** During a restore hold only a server's own token works, since any other may have been revoked after the backup. */
  async find(digest: string): Promise<TokenView | undefined> {
    // Read the hold before the token. A node's revocation list can both delete this token and end the hold, so in the
    // other order a revoked token could be accepted.
    const held = await this.hold.current();
    const token = tokenView.optional().parse(await this.records.get(digest));
    if (held && token && token.name !== 'local') throw new BeachheadError('Unavailable', ON_HOLD);
    return token;
  }

  async list(): Promise<TokenView[]> {
    return (await this.records.all())
      .map((each) => tokenView.parse(each))
      .sort((a, b) => a.name.localeCompare(b.name));
  }

  async revoke(name: string): Promise<void> {
    if ((await this.revokeAll(name)) === 0)
      throw new BeachheadError('NotFound', `There is no token named ${name}. See "beachhead token list".`);
  }

  /** Each server's own token is named "local", so a name may have several. Returns how many it had. */
  async revokeAll(name: string): Promise<number> {
    let count = 0;
    for (const digest of await this.records.names()) {
      if ((await this.records.get(digest))?.name !== name) continue;
      // Record a revocation too, or restoring a backup would bring the token back.
      await this.revocations.addToken(digest, `the token ${name} was revoked`);
      await this.records.delete(digest);
      count++;
    }
    return count;
  }

  async delete(digests: string[]): Promise<void> {
    const present = new Set(await this.records.names());
    for (const digest of digests) if (present.has(digest)) await this.records.delete(digest);
  }
}
