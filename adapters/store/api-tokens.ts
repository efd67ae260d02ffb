import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { tokenView, type TokenView } from '../../model/access';
import { BeachheadError } from '../../model/errors';
import { sha256 } from '../digest';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';

const tokenRecord = tokenView.extend({ format: z.literal(1) });

/** The store keeps only each token's digest. It is read at every request, so a revocation holds at once. */
export class ApiTokens {
  private readonly records: Collection<typeof tokenRecord>;

  constructor(store: ObjectStore) {
    this.records = new Collection(store, 'api-tokens', tokenRecord);
  }

  async create(name: string, role: TokenView['role']): Promise<string> {
    const token = `bht_${randomBytes(32).toString('base64url')}`;
    await this.records.put(sha256(token), { format: 1, name, role, createdAt: new Date().toISOString() });
    return token;
  }

  async find(digest: string): Promise<TokenView | undefined> {
    return tokenView.optional().parse(await this.records.get(digest));
  }

  async list(): Promise<TokenView[]> {
    return (await this.records.all())
      .map((each) => tokenView.parse(each))
      .sort((a, b) => a.name.localeCompare(b.name));
  }

  /** Each server's own token is named "local", so a name may have several. */
  async revoke(name: string): Promise<void> {
    let found = false;
    for (const digest of await this.records.names()) {
      if ((await this.find(digest))?.name !== name) continue;
      await this.records.delete(digest);
      found = true;
    }
    if (!found)
      throw new BeachheadError('NotFound', `There is no token named ${name}. See "beachhead token list".`);
  }
}
