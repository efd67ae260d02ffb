import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { sha256 } from '../../adapters/pki/digest';
import { AUTHORISATION_LIFETIME } from '../../model/proxies/cache/freshness';
import { expiryOf, type Wanted } from '../../model/proxies/cache/requests';

export const savedAuthorisations = z.array(z.tuple([z.string(), z.number()]));

type Claim = Pick<Wanted, 'path' | 'channel' | 'credential'>;

/**
 * When the parent last accepted each credential. For Uyuni, an acceptance covers a whole channel. For other servers it
 * covers only the file that was asked for, since we cannot know how they divide access to their content.
 */
export class Authorisations {
  private readonly acceptedAt = new LRUCache<string, number>({ max: 50_000 });

  constructor(saved: z.output<typeof savedAuthorisations>) {
    for (const [key, time] of saved) this.acceptedAt.set(key, time);
  }

  accept(claim: Claim): void {
    this.acceptedAt.set(keyOf(claim), Date.now());
  }

  refuse(claim: Claim): void {
    this.acceptedAt.delete(keyOf(claim));
  }

  /** For how many more milliseconds the cached authorisation is valid, if one lasts `lifetime`. */
  timeLeft(claim: Claim, lifetime = AUTHORISATION_LIFETIME): number {
    const acceptedAt = this.acceptedAt.get(keyOf(claim));
    if (acceptedAt === undefined || acceptedAt > Date.now()) return 0;
    return Math.max(0, Math.min(acceptedAt + lifetime, expiryOf(claim.credential)) - Date.now());
  }

  /** The keys are digests, so no token is written to the cache volume. */
  toJSON(): z.output<typeof savedAuthorisations> {
    return [...this.acceptedAt.rentries()] as [string, number][];
  }
}

function keyOf({ path, channel, credential }: Claim): string {
  return sha256(JSON.stringify([channel ?? path, credential]));
}
