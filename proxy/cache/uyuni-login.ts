import { decodeResponse, encodeCall } from '../../adapters/formats/xml-rpc';
import type { Log } from '../../adapters/system/log';
import { messageOf } from '../../model/errors';
import { single, type Headers } from '../../model/proxies/cache/requests';
import { HOUR, SECOND } from '../../model/values/quantities';
import type { Parent } from './parent';

/** Uyuni's token lasts six hours. */
const LOG_IN_EVERY = 5 * HOUR;
const RETRY_AFTER = 10 * SECOND;

/** The proxy's own session with Uyuni. Channel downloads do not need it, so a failure here stops none. */
export class UyuniLogin {
  problem: string | undefined;
  private session: { token: Promise<string | undefined>; until: number } | undefined;

  constructor(
    private readonly parent: Parent,
    private readonly fqdn: string,
    private readonly systemId: string,
    private readonly log: Log,
  ) {}

  token(): Promise<string | undefined> {
    if (this.session && performance.now() < this.session.until) return this.session.token;
    const token = this.logIn().catch((error: unknown) => {
      const problem = `Cannot log in to Uyuni, which autoinstallation needs: ${messageOf(error).slice(0, 500)}`;
      if (problem !== this.problem) this.log.warn(problem);
      this.problem = problem;
      session.until = performance.now() + RETRY_AFTER;
      return undefined;
    });
    const session = { token, until: performance.now() + LOG_IN_EVERY };
    this.session = session;
    return token;
  }

  /** Without this, a failure would count against the proxy's health until the next autoinstallation. */
  async retryIfFailed(): Promise<void> {
    if (this.problem !== undefined) await this.token();
  }

  /**
   * Drops the session if a reply says that our token is invalid or expired. In a chain of proxies, the error may be
   * about another proxy's token, and is then ignored.
   */
  wasRefusedIn(headers: Headers): boolean {
    const origin = single(headers['x-rhn-proxy-auth-origin'])?.toLowerCase() ?? this.fqdn;
    const refused = /^100[34]/.test(single(headers['x-rhn-proxy-auth-error']) ?? '') && origin === this.fqdn;
    if (refused) this.session = undefined;
    return refused;
  }

  private async logIn(): Promise<string> {
    const reply = await this.parent.send('/XMLRPC', {
      method: 'POST',
      headers: { 'content-type': 'text/xml' },
      body: encodeCall('proxy.login', [this.systemId]),
    });
    const token = await decodeResponse(reply.body);
    if (typeof token !== 'string' || !/^[\x21-\x7e]+$/.test(token))
      throw new Error('The reply holds no token.');
    this.problem = undefined;
    return `${token}:${this.fqdn}`;
  }
}
