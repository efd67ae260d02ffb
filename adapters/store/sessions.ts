import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import { sha256Hex } from '../../model/certificates/identity';
import { sha256 } from '../pki/digest';
import { Collection, mapConcurrently } from './collection';
import type { ObjectStore } from './object-store';

const sessionRecord = z.object({ format: z.literal(1), tokenDigest: sha256Hex });

const SECRET = /^\d{1,15}\.[\w-]{43}$/;

/**
 * Sign-ins to the web page or to Uyuni's API, and the codes of `beachhead login`.
 * They are in the store so that a sign-in or sign-out applies on every
 * server. A record is named by its expiry and the digest of its secret, so a listing alone shows which have expired.
 */
export class Sessions {
  readonly records: Collection<typeof sessionRecord>;

  /** `scope` is part of the digest, so the secret of one scope's session opens nothing in another. */
  constructor(
    store: ObjectStore,
    private readonly scope: '' | 'uyuni/' | `cli/${string}/` = '',
  ) {
    this.records = new Collection(store, 'sessions', sessionRecord, { disposable: true });
  }

  /** Returns the secret for the cookie. */
  async begin(tokenDigest: string, lifetime: number): Promise<string> {
    await mapConcurrently((await this.records.names()).filter(hasExpired), (name) =>
      this.records.delete(name),
    );
    const secret = `${Date.now() + lifetime}.${randomBytes(32).toString('base64url')}`;
    await this.records.put(this.nameOf(secret), { format: 1, tokenDigest });
    return secret;
  }

  /** The digest of the token that signed in, while the session lasts. */
  async tokenDigestOf(secret: string): Promise<string | undefined> {
    if (!SECRET.test(secret) || hasExpired(secret)) return undefined;
    return (await this.records.get(this.nameOf(secret)))?.tokenDigest;
  }

  async end(secret: string): Promise<void> {
    if (SECRET.test(secret)) await this.records.delete(this.nameOf(secret));
  }

  private nameOf(secret: string): string {
    return `${expiryOf(secret)}-${sha256(this.scope + secret)}`;
  }
}

function expiryOf(secretOrName: string): number {
  return Number.parseInt(secretOrName, 10);
}

function hasExpired(secretOrName: string): boolean {
  return expiryOf(secretOrName) <= Date.now();
}
