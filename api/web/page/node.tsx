import type { JSX } from 'preact';
import { useContext, useEffect, useState } from 'preact/hooks';
import { formatTime } from '../../../model/values/text';
import type { InvitationView, NodeView } from '../../../model/views';
import { addressOf, call, IsAdmin, useAction, useLive } from './api';
import { Events, Health } from './health';
import { Download, Facts, Field, Form, History, labelsOf, Notes, Problem, Title, typed, When } from './parts';

export function AddNode(): JSX.Element {
  const add = async (form: FormData): Promise<void> => {
    const { name } = await call<InvitationView>('POST', '/nodes', {
      name: typed(form, 'name'),
      ttl: typed(form, 'ttl'),
    });
    location.hash = addressOf('node', name);
  };
  return (
    <div class="narrow">
      <Title>Add node</Title>
      <Form action={useAction()} verb="Get its join command" onSubmit={add}>
        <Field label="Name" name="name" required hint="The host needs Docker and curl." />
        <Field label="The command lasts for" name="ttl" hint="An hour, unless you give a time such as 14d." />
      </Form>
    </div>
  );
}

export function NodePage({ name }: { name: string }): JSX.Element {
  const path = `/nodes/${encodeURIComponent(name)}`;
  const { value: node, error } = useLive<NodeView>(path, 3000);
  const admin = useContext(IsAdmin);
  return (
    <>
      <Title state={node?.health}>{name}</Title>
      <Problem>{error ?? (node?.state === 'failed' ? undefined : node?.failure)}</Problem>
      {node && (
        <>
          <Health of={node} />
          <Facts
            of={{
              State: node.state,
              'Last contact': <When at={node.lastContact} />,
              Address: node.address,
              Joined: node.joinedAt && <When at={node.joinedAt} />,
              Image: node.image ?? node.version,
              Labels: labelsOf(node.labels),
              Bandwidth: node.bandwidth,
              Window: node.window,
            }}
          />
          <Download path={`${path}/support`}>Download a support bundle</Download>
          {admin && <JoinCommand key={node.joinedAt} path={path} wanted={node.state === 'joining'} />}
          <Events name={node.name} />
          <h2>History</h2>
          <History filter={{ node: node.name }} />
        </>
      )}
    </>
  );
}

/** Requesting the command starts a join if none is running, so a node that has joined gets it only on a click. */
function JoinCommand({ path, wanted }: { path: string; wanted: boolean }): JSX.Element {
  const [invitation, setInvitation] = useState<InvitationView>();
  const action = useAction();
  const ask = (): void => {
    action.run(() => call<InvitationView>('POST', `${path}/token`).then(setInvitation));
  };
  useEffect(() => {
    if (wanted) ask();
  }, []);
  return (
    <>
      <h2>Join command</h2>
      <Problem>{action.error}</Problem>
      {invitation ? (
        <>
          <p>Paste this on the host. It works once, until {formatTime(invitation.expiresAt)}.</p>
          <textarea
            readOnly
            rows={6}
            aria-label="Join command"
            value={invitation.joinCommand}
            onFocus={({ currentTarget }) => {
              currentTarget.select();
            }}
          />
          <Notes of={invitation.warnings} />
        </>
      ) : (
        <button onClick={ask}>Get a join command</button>
      )}
    </>
  );
}
