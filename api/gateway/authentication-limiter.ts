import { RateLimiterMemory } from 'rate-limiter-flexible';
import { BeachheadError } from '../../model/errors';
import { WRONG_SECRETS_PER_MINUTE } from '../../model/limits';
import { networkOf } from '../../model/values/addresses';

/**
 * Limits wrong secrets by address. Each try is counted before it is checked, so that parallel guesses cannot exceed the
 * limit, and is refunded if the secret was right.
 */
export class AuthenticationLimiter {
  private readonly limiter = new RateLimiterMemory({ points: WRONG_SECRETS_PER_MINUTE, duration: 60 });

  /** `recognise` throws if the secret is wrong. */
  async check<Value>(address: string, recognise: () => Promise<Value>): Promise<Value> {
    await this.limiter.consume(networkOf(address)).catch(() => {
      throw new BeachheadError(
        'RateLimited',
        'Too many wrong secrets have come from this address. Wait a minute.',
      );
    });
    const value = await recognise();
    await this.limiter.reward(networkOf(address));
    return value;
  }
}
