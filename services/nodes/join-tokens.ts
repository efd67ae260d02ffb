import type { SecretSource } from '../../adapters/store/credentials';
import type { Fleet } from '../../adapters/store/fleet';
import { OWN_HOST_NAME, type InvitationRecord } from '../../model/nodes/invitations';
import type { JoinToken, TokenInLine } from '../../model/nodes/join-token';
import type { NodeRecord } from '../../model/nodes/record';
import { checkHttpProxyLogin } from '../../model/values/addresses';
import { httpProxySetFor } from '../fleet/uplinks';

/** Turns the workflow's numbered attempts into tokens, and secrets back into attempts. */
export class JoinTokens {
  constructor(
    private readonly fleet: Fleet,
    private readonly gateways: string[],
  ) {}

  async token({ name, join }: NodeRecord, invitation: string, attempt: number): Promise<JoinToken> {
    const { master, authorities, secrets } = this.fleet;
    const setSince = await httpProxySetFor(this.fleet, name);
    return {
      node: name,
      gateways: this.gateways,
      pin: (await authorities.read()).fleet.fingerprint,
      secret: master.joinSecret(name, invitation, attempt),
      httpProxy: setSince === undefined ? await secrets.httpProxyOf(join.request) : (setSince ?? undefined),
    };
  }

  async tokenForMany(invitation: InvitationRecord): Promise<TokenInLine> {
    return {
      node: OWN_HOST_NAME,
      gateways: this.gateways,
      pin: (await this.fleet.authorities.read()).fleet.fingerprint,
      secret: this.fleet.invitations.secretOf(invitation.id),
      httpProxy: await this.fleet.secrets.httpProxyOf(invitation),
    };
  }

  /** Finds the attempt of the node's newest join whose secret `matches`, whether or not that attempt is still open. */
  attemptOf({ name, join }: NodeRecord, matches: (secret: string) => boolean): number | undefined {
    const attempts = Array.from({ length: join.request.attempts }, (_, index) => index + 1);
    return attempts.find((attempt) => matches(this.fleet.master.joinSecret(name, join.invitation, attempt)));
  }
}

/** Checks that the named secrets exist, so that a missing one fails the request and not the join hours later. */
export async function checkSecretsOf(
  request: { httpProxy?: string; httpProxySecret?: string; engineSecret?: string },
  secrets: SecretSource,
): Promise<void> {
  checkHttpProxyLogin(request);
  for (const field of ['engineSecret', 'httpProxySecret'] as const)
    if (request[field] !== undefined) await secrets.reveal(field, request[field]);
}
