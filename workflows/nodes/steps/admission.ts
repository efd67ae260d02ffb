import { condition, defineUpdate, setHandler, uuid4 } from '@temporalio/workflow';
import { refusalOf, type Claim, type Offer } from '../../../model/nodes/join';
import { MESSAGES } from '../../../model/operations/steps';
import { asFailure } from '../../lib/failures';

/**
 * Handles the updates that the gateway and the API send to a join. Every server sends claims to this one workflow, so
 * exactly one key wins.
 */
export class Admission {
  /** Every secret of this join is derived from it. */
  readonly invitation = uuid4();
  offer: Offer | undefined;
  winner: Claim | undefined;
  /** The winner's incarnation, set once the node's record has it. */
  incarnation: string | undefined;
  /** How many requests are waiting for a join command. While there are any, the join skips its back-off. */
  waitingRequests = 0;

  constructor(node: string) {
    setHandler(
      defineUpdate<string | undefined, [Claim]>(MESSAGES.claim),
      async (claim) => {
        this.winner = claim;
        await condition(() => this.incarnation !== undefined);
        return this.incarnation;
      },
      {
        // A claim that the validator refuses leaves nothing in the history.
        validator: (claim: Claim) => {
          const refusal = refusalOf(claim, { node, offer: this.offer, winner: this.winner }, Date.now());
          if (refusal) throw asFailure(refusal);
        },
        unfinishedPolicy: 'ABANDON',
      },
    );

    setHandler(
      defineUpdate<Offer | undefined>(MESSAGES.offer),
      async () => {
        this.waitingRequests += 1;
        await condition(() => this.offer !== undefined || this.winner !== undefined);
        this.waitingRequests -= 1;
        return this.winner ? undefined : this.offer;
      },
      { unfinishedPolicy: 'ABANDON' },
    );
  }
}
