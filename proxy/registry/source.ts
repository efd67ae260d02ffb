import type { Log } from '../../adapters/system/log';
import { messageOf } from '../../model/errors';
import type { Registry } from '../../model/proxies/registry/settings';
import type { ParentState } from '../../model/proxies/status';
import { HOUR, MINUTE, SECOND } from '../../model/values/quantities';
import { unlessSlow } from '../cache/cache';
import { Unreachable, type Parent } from '../cache/parent';
import type { RegistrySettings } from '../configuration';
import { Denied, RegistryError } from './refusals';
import { Upstream } from './upstream';

/** After a failure, the layers of the same pull do not each wait for the registry again. */
const SKIP_FOR = 30 * SECOND;

const PROBE_AFTER = {
  outage: MINUTE,
  /** A registry may lock an account that is tried often. */ refusal: HOUR,
};

/** A mirrored registry, and what was last seen of it. */
export class Source implements Registry {
  readonly name: string;
  readonly origin: string;
  readonly host: string;
  readonly path: string;
  /** USER:PASSWORD, with which the proxy pulls for every client. */
  readonly storedLogin: string | undefined;
  readonly upstream: Upstream;
  private outage: { message: string; at: number } | undefined;
  private loginRefused = false;
  private challenges: boolean | undefined;
  private probeAt = 0;

  constructor(
    settings: RegistrySettings,
    link: Parent,
    private readonly log: Log,
  ) {
    ({ name: this.name, origin: this.origin, host: this.host, path: this.path } = settings);
    this.storedLogin = settings.login;
    this.upstream = new Upstream(settings, link);
  }

  get problem(): string | undefined {
    return this.outage?.message ?? (this.loginRefused ? this.refusedLogin : undefined);
  }

  get hasJustFailed(): boolean {
    return this.outage !== undefined && performance.now() - this.outage.at < SKIP_FOR;
  }

  /** Notes what a question to the registry shows of it. */
  async observed<Found>(asking: Promise<Found>): Promise<Found> {
    try {
      const found = await asking;
      this.note(undefined);
      return found;
    } catch (error) {
      if (error instanceof Unreachable) this.note(error.message);
      else if (error instanceof RegistryError) this.note(undefined);
      // Only a probe can tell a refused login from a repository that does not exist.
      if (error instanceof Denied && this.storedLogin !== undefined && !this.loginRefused) this.probeAt = 0;
      throw error;
    }
  }

  /** For a question whose answer the cache could do without. */
  async unlessSlow<Found>(asking: Promise<Found>, onLate: (found: Found) => void): Promise<Found> {
    const { url } = this.upstream;
    const state: ParentState = {
      reachable: this.outage === undefined,
      problem: this.outage?.message ?? `The registry ${url.host} does not answer.`,
    };
    return unlessSlow({ url, state }, asking, onLate).catch((error: unknown) => {
      if (error instanceof Unreachable) this.note(error.message);
      throw error;
    });
  }

  /** A registry that cannot be asked counts as one that does. */
  async asksForLogins(): Promise<boolean> {
    this.challenges ??= await this.observed(this.upstream.ping()).catch(() => undefined);
    return this.challenges ?? true;
  }

  /** Asks at the start, so that a wrong URL or login shows before the first pull, and again while there is a problem. */
  async probeIfDue(): Promise<void> {
    if (performance.now() < this.probeAt) return;
    this.probeAt = Infinity;
    try {
      await this.upstream.ping(this.storedLogin);
      this.loginRefused = false;
      this.note(undefined);
    } catch (error) {
      this.note(error instanceof Denied ? undefined : messageOf(error));
      if (!(error instanceof Denied)) return;
      this.loginRefused = true;
      this.log.warn(this.refusedLogin);
      this.probeAt = performance.now() + PROBE_AFTER.refusal;
    }
  }

  private get refusedLogin(): string {
    return (
      `The registry ${this.upstream.url.host} refuses the stored login for ${this.name}. ` +
      'Store the right one with "beachhead secret set", and give --registry-secret again.'
    );
  }

  private note(message: string | undefined): void {
    if (message !== this.outage?.message)
      this.log[message === undefined ? 'info' : 'warn'](
        message ?? `The registry ${this.name} answers again.`,
      );
    this.outage = message === undefined ? undefined : { message, at: performance.now() };
    if (this.outage) this.probeAt = Math.min(this.probeAt, this.outage.at + PROBE_AFTER.outage);
  }
}
