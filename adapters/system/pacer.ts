import { SECOND } from '../../model/values/quantities';
import { pause } from './waiting';

/**
 * A bandwidth limiter. Jobs share one instance, so that together they keep to the site's cap. Rates are in bytes a
 * second.
 */
export class Pacer {
  private freeAt = 0;

  async pace(bytes: number, rate: number, signal: AbortSignal): Promise<void> {
    this.freeAt = Math.max(this.freeAt, performance.now()) + (bytes / rate) * SECOND;
    await pause(this.freeAt - performance.now(), signal);
  }
}
