import type { JoinToken } from '../model/join-token';
import type { NodeRecord } from '../model/node';
import type { NodeName } from '../model/names';
import type { Fleet } from './store/fleet';

/** Turns the workflow's numbered attempts into tokens, and secrets back into attempts. */
export class Invitations {
  constructor(
    private readonly fleet: Fleet,
    private readonly gateways: string[],
  ) {}

  token(node: NodeName, invitation: string, attempt: number): JoinToken {
    const secret = this.fleet.master.joinSecret(node, invitation, attempt);
    return { node, gateways: this.gateways, pin: this.fleet.fleetCa.fingerprint, secret };
  }

  /** Which attempt of the node's newest join has a secret that `matches`, be it open or not. */
  attemptOf({ name, join }: NodeRecord, matches: (secret: string) => boolean): number | undefined {
    const attempts = Array.from({ length: join.request.attempts }, (_, index) => index + 1);
    return attempts.find((attempt) => matches(this.token(name, join.invitation, attempt).secret));
  }
}
