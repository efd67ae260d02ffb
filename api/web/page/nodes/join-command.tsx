import type { JSX } from 'preact';
import { formatTime } from '../../../../model/values/text';
import type { JoinLineView, OperationDetail } from '../../../../model/views';
import { addressOfOperation, pathOf } from '../data/addresses';
import { useLive } from '../data/live';
import { Card } from '../kit/layout';
import { Loaded, Notice, Warnings } from '../kit/notices';
import { Copyable } from '../kit/taking';
import { Steps } from '../operations/steps';

/** The join itself says whether it still waits with this command, so the browser's clock does not matter. */
function stateOf(
  { expiresAt }: JoinLineView,
  { state, steps }: OperationDetail,
): 'open' | 'closed' | 'joined' {
  if (state !== 'running') return state === 'done' ? 'joined' : 'closed';
  const waits = steps.some(({ waitingOn }) => waitingOn?.kind === 'join' && waitingOn.since < expiresAt);
  // There are no steps if the join did not answer in time.
  return waits || steps.length === 0 ? 'open' : 'closed';
}

/** Shows the command for as long as it would work, and how the join goes. */
export function JoinCommand({ of: invitation }: { of: JoinLineView }): JSX.Element {
  const { operation, joinCommand, expiresAt, warnings, name } = invitation;
  const join = useLive<OperationDetail>(pathOf`/operations/${operation.id}`, {
    every: 2000,
    isFinal: ({ state }) => state !== 'running',
  });
  return (
    <Card title="Join" aside={<a href={addressOfOperation(join.value ?? operation)}>Open the operation</a>}>
      <Loaded from={join}>
        {(detail) =>
          ({
            open: (
              <>
                <Warnings of={warnings} />
                <p>
                  Paste this on the host, which needs Docker or Podman, and curl. It works once, until{' '}
                  {formatTime(expiresAt)}.
                </p>
                <Copyable label="Join command" text={joinCommand} />
              </>
            ),
            closed: (
              <>
                <p>That command works no more: it was used, it expired, or its join was cancelled.</p>
                <Steps of={detail.steps} />
              </>
            ),
            joined: <Notice tone="good">{`${name} has joined.`}</Notice>,
          })[stateOf(invitation, detail)]
        }
      </Loaded>
    </Card>
  );
}
