/** Answers the calls of Uyuni's API, whether they came as XML-RPC or as JSON. */
import { z } from 'zod';
import type { RpcValue } from '../../adapters/formats/xml-rpc';
import { sha256 } from '../../adapters/pki/digest';
import { Sessions } from '../../adapters/store/sessions';
import { BeachheadError, STATUS_OF } from '../../model/errors';
import type { TokenView } from '../../model/fleet/access';
import type { AuditEntry } from '../../model/fleet/audit';
import { readContainerConfig } from '../../model/proxies/container-config';
import { UYUNI_API_VERSION, UYUNI_NAMESPACES, type UyuniCall } from '../../model/proxies/uyuni-methods';
import { parseInput } from '../../model/values/parse';
import { HOUR } from '../../model/values/quantities';
import { VERSION } from '../../model/version';
import type { Services } from '../../services/services';
import type { RecordOutcome } from '../auditing';
import { authorize } from '../authorization';
import { AuthenticationLimiter } from '../gateway/authentication-limiter';
import { containerConfig } from './container-config';

export const SESSION_LIFETIME = HOUR;

/** Where a call came from, for the audit trail. */
export type Origin = Pick<AuditEntry, 'address' | 'request'>;

const credentials = z.object({ password: z.string().trim() });

export class UyuniMethods {
  private readonly sessions: Sessions;
  private readonly limiter = new AuthenticationLimiter();

  constructor(private readonly services: Services) {
    this.sessions = new Sessions(services.fleet.store, 'uyuni/');
  }

  async answer(call: UyuniCall, origin: Origin): Promise<RpcValue> {
    switch (call.method) {
      case 'api.getVersion':
        return UYUNI_API_VERSION;
      case 'api.systemVersion':
        return VERSION;
      case 'auth.login':
        return this.login(call, origin);
      case 'auth.logout':
        await this.sessions.end(call.session);
        return 1;
      case 'user.listAssignableRoles':
        await this.tokenOf(call);
        return [];
      case 'access.listNamespaces':
        await this.tokenOf(call);
        return UYUNI_NAMESPACES;
      case 'proxy.containerConfig':
        return this.configure(call, origin);
    }
  }

  /** The user's name is ignored. The token has a name of its own, which the audit trail records. */
  private async login(call: UyuniCall, origin: Origin): Promise<string> {
    const digest = sha256(parseInput(credentials, call.fields).password);
    const token = await this.limiter.check(origin.address, async () => {
      const found = await this.services.fleet.apiTokens.find(digest);
      if (found) return found;
      throw new BeachheadError(
        'SecretInvalid',
        'The password must be an API token of this Beachhead server. Make one with "beachhead token create NAME".',
      );
    });
    await this.admit(token, call, origin);
    return this.sessions.begin(digest, SESSION_LIFETIME);
  }

  private async configure(call: UyuniCall, origin: Origin): Promise<Buffer> {
    const by = await this.tokenOf(call);
    const recordOutcome = await this.admit(by, call, origin);
    const outcome: Parameters<RecordOutcome>[0] = { status: 200 };
    try {
      const config = readContainerConfig(call.fields);
      outcome.subject = config.proxyName;
      return await containerConfig(this.services, config, { by, onStart: (id) => (outcome.operation = id) });
    } catch (error) {
      // The reply's own status is 200 for a failure too, so the trail gets the one that our API would have given.
      outcome.status = STATUS_OF[error instanceof BeachheadError ? error.code : 'Internal'];
      throw error;
    } finally {
      await recordOutcome(outcome);
    }
  }

  /** Reads the token at each call, so that revoking it ends its sessions. */
  private async tokenOf({ session }: UyuniCall): Promise<TokenView> {
    const digest = await this.sessions.tokenDigestOf(session);
    const token = digest === undefined ? undefined : await this.services.fleet.apiTokens.find(digest);
    if (token) return token;
    throw new BeachheadError(
      'Unauthorized',
      'There is no such session, or it has ended. Log in again, with an API token as the password.',
    );
  }

  private admit(token: TokenView, call: UyuniCall, origin: Origin): Promise<RecordOutcome> {
    return authorize(this.services, token, {
      ...origin,
      route: `Uyuni: ${call.method}`,
      action: `Call Uyuni's ${call.method}`,
    });
  }
}
