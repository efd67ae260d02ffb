import type { JSX } from 'preact';
import type { ListedInvitation, WaitingHost } from '../../../../model/nodes/invitations';
import { useLive } from '../data/live';
import { may } from '../data/session';
import { Actions } from '../forms/actions';
import { Card, Heading } from '../kit/layout';
import { Labels, State, When } from '../kit/marks';
import { Loaded } from '../kit/notices';
import { SelectionBar, selectionOf } from '../kit/selection';
import { Pages, ROWS, Table, useOffset } from '../kit/table';
import { approve, INVITE, reject, revoke, showLine } from './invitation-actions';

const keyOf = ({ name, key }: WaitingHost): string => `${name}/${key}`;
const selection = selectionOf(keyOf, ({ name }) => name);

export function InvitationsPage(): JSX.Element {
  const hosts = useLive<WaitingHost[]>('/join-requests', { every: 5000 });
  const invitations = useLive<ListedInvitation[]>('/invitations');
  const selected = selection.use();
  const offset = useOffset();
  return (
    <>
      <Heading
        title="Invitations"
        about="One command for many hosts. A host that runs it gets nothing until it is approved."
      >
        <Actions of={[INVITE]} primary={INVITE.id} />
      </Heading>
      <SelectionBar of={selection}>
        <Actions
          of={[approve(selected, 'selected'), reject(selected, 'selected')]}
          onDone={selection.clear}
        />
      </SelectionBar>
      <Card title="Hosts that wait for approval">
        <Loaded from={hosts}>
          {(all) => (
            <>
              <Table
                rows={all.slice(offset, offset + ROWS)}
                keyOf={keyOf}
                empty="None waits."
                selection={may('DELETE /join-requests/:name') ? selection : undefined}
                columns={{
                  Name: ({ name, key }) => (
                    <>
                      {name}
                      <small>Key {key}</small>
                    </>
                  ),
                  From: ({ address, interfaces }) => (
                    <>
                      {address}
                      {interfaces.map((each) => (
                        <small key={each.mac}>
                          Says it is {each.address}, {each.mac}
                        </small>
                      ))}
                    </>
                  ),
                  Invitation: ({ invitation }) => invitation,
                  Asked: ({ askedAt }) => <When at={askedAt} />,
                  Actions: (host) => (
                    <Actions of={[approve([host], keyOf(host)), reject([host], keyOf(host))]} inRow />
                  ),
                }}
              />
              <Pages total={all.length} />
            </>
          )}
        </Loaded>
      </Card>
      <Card title="Invitations">
        <Loaded from={invitations}>
          {(rows) => (
            <Table
              rows={rows}
              keyOf={({ name }) => name}
              empty="There are none."
              columns={{
                Name: ({ name }) => name,
                State: ({ state }) => <State of={state} tone={state === 'open' ? 'info' : undefined} />,
                Used: ({ used, uses }) => `${used} of ${uses}`,
                Labels: ({ labels }) => <Labels of={labels} />,
                Expires: ({ expiresAt }) => <When at={expiresAt} />,
                Actions: (each) => (
                  <Actions of={[each.state === 'open' && showLine(each), revoke(each)]} inRow />
                ),
              }}
            />
          )}
        </Loaded>
      </Card>
    </>
  );
}
