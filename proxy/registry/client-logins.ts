/**
 * Clients' own logins. Docker and Podman send a login only if /v2/ asks for one, and Docker cannot pull at all if asked
 * for a password that it lacks. So the proxy asks for a token, and gives one to anybody, with any login sealed in it.
 */
import { randomBytes } from 'node:crypto';
import { seal, unseal } from '../../adapters/pki/sealing';
import { attempt } from '../../model/errors';
import { HOUR, SECOND } from '../../model/values/quantities';
import type { Pull } from './access';
import { Denied } from './refusals';
import type { Source } from './source';

const TOKEN_LIFETIME = HOUR;

/** The same for every client with no login, so that they share nginx's cached authorisations. */
const ANONYMOUS = 'anonymous';

export class ClientLogins {
  private readonly key = randomBytes(32);

  constructor(private readonly sources: Source[]) {}

  tokenFor(login: string | undefined): { token: string; expires_in: number } {
    const sealed = (text: string): string =>
      seal(this.key, Buffer.from(JSON.stringify([Date.now() + TOKEN_LIFETIME, text]))).toString('base64url');
    return { token: login === undefined ? ANONYMOUS : sealed(login), expires_in: TOKEN_LIFETIME / SECOND };
  }

  /** A token that has expired, or is from before a restart, holds no login. */
  loginIn(authorization = ''): string | undefined {
    const [, scheme = '', value = ''] = /^(basic|bearer) +(\S+)$/i.exec(authorization) ?? [];
    const bytes = Buffer.from(value, 'base64');
    if (scheme.toLowerCase() === 'basic') return /^[^:]+:./s.exec(bytes.toString())?.input;
    if (value === '' || value === ANONYMOUS) return undefined;
    const opened = attempt(
      () => JSON.parse(unseal(this.key, bytes, 'a token').toString()) as [number, string],
    );
    return opened && opened[0] > Date.now() ? opened[1] : undefined;
  }

  /** Whether the client holds a token that it should replace. */
  isOutdated(authorization = ''): boolean {
    return (
      /^bearer /i.test(authorization) &&
      !authorization.endsWith(` ${ANONYMOUS}`) &&
      !this.loginIn(authorization)
    );
  }

  /**
   * An engine keeps one login for the proxy's host, and sends it with every pull of PROXY/NAME/…. It must not reach a
   * registry for which it was not meant. An engine that uses the proxy as a mirror has `chosen` the login by the registry.
   */
  forPull(source: Source, given: string | undefined, chosen: boolean): Pick<Pull, 'login' | 'checkLogin'> {
    if (given === undefined) return {};
    const { named, login } = this.split(given);
    if (named) return named.origin === source.origin ? { login } : {};
    const checkLogin = async (): Promise<void> => {
      const others = (await this.takingLogins()).filter(({ origin }) => origin !== source.origin);
      if (others.length > 0) throw ambiguous([source, ...others]);
    };
    return chosen ? { login } : { login, checkLogin };
  }

  /** For `docker login`. Throws if the registry that the login is for refuses it. */
  async check(given: string): Promise<void> {
    const { named, login } = this.split(given);
    const candidates = named ? [named] : await this.takingLogins();
    if (new Set(candidates.map(({ origin }) => origin)).size > 1) throw ambiguous(candidates);
    if (candidates[0]?.storedLogin === undefined) await candidates[0]?.upstream.ping(login);
  }

  /** The user name NAME/USER says which registry a login is for. */
  private split(given: string): { named: Source | undefined; login: string } {
    const named = this.sources.find(({ name }) => given.startsWith(`${name}/`));
    return { named, login: named ? given.slice(named.name.length + 1) : given };
  }

  private async takingLogins(): Promise<Source[]> {
    const open = this.sources.filter(({ storedLogin }) => storedLogin === undefined);
    const asking = await Promise.all(open.map((source) => source.asksForLogins()));
    return open.filter((_, index) => asking[index]);
  }
}

function ambiguous(sources: Source[]): Denied {
  const forms = sources.map(({ name }) => `${name}/USER`).join(' or ');
  return new Denied(
    `The proxy cannot tell which registry this login is for. Log in to the proxy as ${forms}.`,
  );
}
