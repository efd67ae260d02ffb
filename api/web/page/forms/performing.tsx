/** Sends an action's requests, and follows up on the answers. */
import pMap from 'p-map';
import type { ComponentChildren, JSX } from 'preact';
import { messageOf } from '../../../../model/errors';
import { callOf } from '../../../../model/operations/routes';
import type { OperationLink } from '../../../../model/views';
import { addressOfOperation } from '../data/addresses';
import { exchange } from '../data/api';
import { refresh } from '../data/live';
import { goTo } from '../data/navigation';
import { State } from '../kit/marks';
import { announce, Warnings } from '../kit/notices';
import { Prose } from '../kit/prose';
import { Table } from '../kit/table';
import type { Action, Request } from './action';
import { noteSent, type Sent } from './drafts';

interface Answered {
  answer: { warnings?: string[] };
  /** The one that it started. */
  operation?: OperationLink;
}

type Outcome = Partial<Answered> & { subject?: string; error?: unknown };

async function send({ route, input }: Request, form: Record<string, unknown>): Promise<Answered> {
  const { method, path, body } = callOf(route, { ...input, ...form });
  const { status, value } = await exchange<Answered['answer'] & { operation?: OperationLink }>(method, path, {
    body,
  });
  return { answer: value, operation: status === 202 ? value.operation : undefined };
}

/** Returns what there is to show. It throws only if nothing was done, so that the form can be sent again. */
export async function perform(
  action: Action,
  body: Record<string, unknown>,
  form: Sent,
): Promise<ComponentChildren> {
  await action.check?.(body);
  const outcomes = await pMap(
    action.requests,
    async (request): Promise<Outcome> => ({
      subject: request.subject,
      ...(await send(request, body).catch((error: unknown) => ({ error }))),
    }),
    { concurrency: 4 },
  );
  const [{ answer, operation, error } = {}] = outcomes;
  if (outcomes.every((each) => each.answer === undefined)) throw error;
  refresh();
  if (outcomes.length > 1) return <Outcomes of={outcomes} />;
  if (action.show) return action.show(answer);
  if (action.after) action.after(answer);
  else if (operation) {
    if (form.fields.length > 0) noteSent(operation.id, form);
    goTo(addressOfOperation(operation));
  } else if (answer?.warnings?.length) return <Warnings of={answer.warnings} />;
  else announce(action.done ?? 'Done.');
  return undefined;
}

function Outcomes({ of }: { of: Outcome[] }): JSX.Element {
  return (
    <Table
      rows={of.toSorted((a, b) => Number('error' in b) - Number('error' in a))}
      empty=""
      columns={{
        Name: ({ subject, answer, error }) => (
          <>
            {subject}
            {!answer && (
              <small>
                <Prose of={messageOf(error)} />
              </small>
            )}
          </>
        ),
        Outcome: ({ answer, operation }) =>
          operation ? (
            <a href={addressOfOperation(operation)}>Started</a>
          ) : (
            <State of={answer ? 'done' : 'failed'} />
          ),
      }}
    />
  );
}
