import type { JSX } from 'preact';
import { useContext } from 'preact/hooks';
import type { ClusterStatus } from '../../../model/clusters/views';
import type { Verdict } from '../../../model/health/verdict';
import { countOf } from '../../../model/values/text';
import type { Accepted, OperationView } from '../../../model/views';
import { addressOf, call, IsAdmin, useAction, useLive } from './api';
import { Events, Health } from './health';
import { Facts, Field, Form, Link, Notes, Problem, State, Table, Title, When } from './parts';

export function ClusterPage({ name }: { name: string }): JSX.Element {
  const { value: cluster, error } = useLive<ClusterStatus & Verdict>(
    `/clusters/${encodeURIComponent(name)}`,
    20_000,
  );
  const running = useLive<OperationView[]>('/operations?state=running&limit=1000', 5000).value;
  const recovery = running?.find(
    ({ type, summary }) => type === 'forceRecovery' && summary === `Recover ${name}`,
  );
  const admin = useContext(IsAdmin);
  return (
    <>
      <Title state={cluster?.health}>{name}</Title>
      <Problem>{error}</Problem>
      {recovery && (
        <p class="note">
          <a href={addressOf('operation', recovery.id)}>A recovery has been started. See its plan.</a>
        </p>
      )}
      {!cluster && !error && <p class="quiet">Asking its nodes…</p>}
      {cluster && (
        <>
          <Health of={cluster} />
          <Facts
            of={{
              Quorum: cluster.quorum
                ? `Yes; it can lose ${countOf(cluster.spareManagers, 'more manager')}`
                : 'No',
              State: cluster.state.replace('-', ' '),
              Leader: cluster.leader,
              Driver: cluster.driver,
              Generation: cluster.generation,
              'Last backup': <When at={cluster.lastBackup} />,
            }}
          />
          <Notes
            of={cluster.warnings.filter(
              (each) => !cluster.problems.some(({ reason }) => reason.includes(each)),
            )}
          />
          <Table
            head={['Node', 'Role', 'State', 'Worker', 'Address']}
            empty="No node has joined it."
            rows={cluster.members.map((each) => [
              each.name,
              <>
                <Link kind="node" name={each.name} />
                {each.reason && <small class="attention">{each.reason}</small>}
              </>,
              each.role,
              <State of={each.state} />,
              each.online ? 'answers' : 'no answer',
              each.address,
            ])}
          />
          {admin && !recovery && ['no-quorum', 'recovering'].includes(cluster.state) && (
            <Recovery cluster={cluster} />
          )}
          <Events name={cluster.name} />
        </>
      )}
    </>
  );
}

function Recovery({ cluster: { name, members } }: { cluster: ClusterStatus }): JSX.Element {
  const plan = async (form: FormData): Promise<void> => {
    const { operation } = await call<Accepted>('POST', `/clusters/${name}/recovery`, {
      lost: [...form.keys()],
    });
    location.hash = addressOf('operation', operation.id);
  };
  return (
    <div class="narrow">
      <h2>Recovery</h2>
      <p>
        If the managers can be brought back, do that, and lose nothing. If not, say which are lost. Nothing
        changes until you have approved the plan.
      </p>
      <Form action={useAction()} verb="Plan a recovery" onSubmit={plan}>
        {members
          .filter(({ role, online }) => role === 'manager' && !online)
          .map((each) => (
            <Field key={each.name} label={`${each.name} is lost`} name={each.name} type="checkbox" required />
          ))}
      </Form>
    </div>
  );
}
