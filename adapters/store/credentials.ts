import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { BeachheadError } from '../../model/errors';
import { sha256 } from '../digest';
import type { MasterKey } from '../sealing';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';

const secretRecord = z.object({ format: z.literal(1), sealed: z.string() });

/** Values that workflows refer to by name, since their inputs are kept in the clear. */
export class Secrets {
  private readonly records: Collection<typeof secretRecord>;

  constructor(
    store: ObjectStore,
    private readonly master: MasterKey,
  ) {
    this.records = new Collection(store, 'secrets', secretRecord);
  }

  set(name: string, value: string): Promise<void> {
    return this.records.put(name, { format: 1, sealed: this.master.sealText(`secrets/${name}`, value) });
  }

  /** `field` is the input field that named it. */
  async reveal(field: string, name: string): Promise<string> {
    const record = await this.records.get(name);
    if (record) return this.master.openText(`secrets/${name}`, record.sealed);
    throw new BeachheadError(
      'InvalidInput',
      `${field}: there is no secret named ${name}. Store it with "beachhead secret set ${name}".`,
    );
  }
}

const tokenRecord = z.object({ format: z.literal(1), name: z.string(), createdAt: z.iso.datetime() });

/** The store keeps only each token's digest. */
export class ApiTokens {
  private readonly records: Collection<typeof tokenRecord>;

  constructor(store: ObjectStore) {
    this.records = new Collection(store, 'api-tokens', tokenRecord);
  }

  async create(name: string): Promise<string> {
    const token = `bht_${randomBytes(32).toString('base64url')}`;
    await this.records.put(sha256(token), { format: 1, name, createdAt: new Date().toISOString() });
    return token;
  }

  async accepts(token: string): Promise<boolean> {
    return (await this.records.get(sha256(token))) !== undefined;
  }
}
