/** Who may read which repository, as its registry has said. */
import type { Wanted } from '../../model/proxies/cache/requests';
import type { Authorisations } from '../cache/authorisations';
import { Unreachable } from '../cache/parent';
import type { Background } from '../cache/transfer';
import { Denied, RegistryError } from './refusals';
import type { Source } from './source';

/** One client's pull from one repository. */
export interface Pull {
  source: Source;
  repository: string;
  /** The client's own USER:PASSWORD. It is not used where the proxy has a stored one. */
  login?: string;
  /** Throws if the client's login may be meant for another registry. */
  checkLogin?: () => Promise<void>;
  background?: Background;
}

/** The registry's 200 held something else, as that of a sign-in page does. To a client's login, that is a no. */
export class NotTheContent extends Unreachable {
  constructor({ source, repository }: Pull) {
    super(
      502,
      `In place of a part of ${repository}, the registry ${source.upstream.url.host} sends something else.`,
    );
  }
}

export class Access {
  constructor(
    private readonly authorisations: Authorisations,
    /** For how long a login stays accepted while the registry is unreachable. */
    readonly offline: number,
  ) {}

  /** For how many more milliseconds the client may read the repository without the registry being asked. */
  timeLeft(pull: Pull): number {
    return Math.max(...loginsOf(pull).map((login) => this.authorisations.timeLeft(claimOf(pull, login))));
  }

  /** What needs no login of the client's is served for as long as it is cached, as packages are. */
  allowsInOutage(pull: Pull): boolean {
    return loginsOf(pull).some((login) =>
      this.wasAccepted(pull, login, isClients(pull, login) ? this.offline : Infinity),
    );
  }

  /** Call it only once the registry has shown the content. A 200 alone is no proof. */
  accept(pull: Pull, login: string | undefined): void {
    this.authorisations.accept(claimOf(pull, login));
  }

  /**
   * Asks without the client's login first, unless that is known to be needed. The proxy so learns which repositories
   * are public, and can serve those to any client in an outage.
   */
  async ask<Found>(pull: Pull, question: (login: string | undefined) => Promise<Found>): Promise<Found> {
    const logins = loginsOf(pull);
    if (pull.login !== undefined && this.wasAccepted(pull, pull.login, this.offline)) logins.reverse();
    let refusal: unknown;
    for (const login of logins) {
      if (isClients(pull, login) && !this.wasAccepted(pull, login, this.offline))
        await pull.checkLogin?.().catch((error: unknown) => {
          throw refusal instanceof Denied ? error : refusal;
        });
      try {
        return await pull.source.observed(question(login));
      } catch (error) {
        if (error instanceof Denied || (error instanceof NotTheContent && isClients(pull, login)))
          this.authorisations.refuse(claimOf(pull, login));
        if (!(error instanceof RegistryError)) throw error;
        // A 404 may be how the registry refuses, so the next login is tried after that too.
        if (refusal === undefined || isClients(pull, login)) refusal = error;
      }
    }
    throw refusal;
  }

  private wasAccepted(pull: Pull, login: string | undefined, lifetime: number): boolean {
    return this.authorisations.timeLeft(claimOf(pull, login), lifetime) > 0;
  }
}

function loginsOf({ source, login }: Pull): (string | undefined)[] {
  if (source.storedLogin !== undefined) return [source.storedLogin];
  return login === undefined ? [undefined] : [undefined, login];
}

function isClients({ source }: Pull, login: string | undefined): boolean {
  return login !== undefined && source.storedLogin === undefined;
}

/** An acceptance covers a whole repository, as it does a channel. */
function claimOf(
  { source, repository }: Pull,
  login: string | undefined,
): Pick<Wanted, 'path' | 'channel' | 'credential'> {
  // What a stored login has opened must not count for another name, or for the same name with a narrower path.
  const storedFor = source.storedLogin && `${source.name}/${source.path}`;
  return { path: '', channel: `${source.upstream.key}/${repository}`, credential: { login, storedFor } };
}
