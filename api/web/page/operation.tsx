import type { JSX } from 'preact';
import { useContext } from 'preact/hooks';
import { awaitsApproval } from '../../../model/operations/waits';
import type { OperationDetail } from '../../../model/views';
import { addressOf, call, IsAdmin, useAction, useLive } from './api';
import { Facts, Notes, Problem, Title, When } from './parts';
import { TarballLink } from './proxy';

interface Result {
  fqdn?: string;
  state?: string;
  nextSteps?: string[];
  warnings?: string[];
}

export function OperationPage({ name: id }: { name: string }): JSX.Element {
  const path = `/operations/${encodeURIComponent(id)}`;
  const { value: operation, error } = useLive<OperationDetail>(path, 700, ({ state }) => state !== 'running');
  const action = useAction();
  const admin = useContext(IsAdmin);
  const { fqdn, state, nextSteps, warnings } = (operation?.result ?? {}) as Result;
  const button = (verb: string, style = ''): JSX.Element => (
    <button
      class={style}
      onClick={() => {
        action.run(() => call('POST', `${path}/${verb.toLowerCase()}`));
      }}
    >
      {verb}
    </button>
  );

  return (
    <>
      <Title state={operation?.state}>{operation?.summary ?? id}</Title>
      <Problem>{error}</Problem>
      {operation && (
        <>
          <Facts
            of={{
              Id: id,
              Started: <When at={operation.startedAt} />,
              Ended: operation.endedAt && <When at={operation.endedAt} />,
            }}
          />
          <ol class="steps" aria-label="Steps" aria-live="polite">
            {operation.steps.map((step, index) => (
              <li key={index} class={step.state}>
                <span class="unseen">{step.state}: </span>
                {step.label}
                {step.note && <small>{step.note}</small>}
              </li>
            ))}
          </ol>
          <Problem>{action.error ?? operation.error?.message}</Problem>
          <Notes
            of={[
              ...(operation.shortfall && !operation.error ? [operation.shortfall] : []),
              ...(warnings ?? []),
              ...(nextSteps ?? []),
            ]}
          />
          <div class="bar">
            {admin && awaitsApproval(operation.steps) && button('Approve', 'primary')}
            {admin && operation.state === 'running' && button('Cancel')}
            {fqdn !== undefined && state !== 'removed' && (
              <>
                <a class="button primary" href={addressOf('proxy', fqdn)}>
                  Go to the proxy
                </a>
                <TarballLink fqdn={fqdn} />
              </>
            )}
            {operation.temporalUrl && (
              <a href={operation.temporalUrl} target="_blank" rel="noreferrer">
                Open the run in the Temporal UI
              </a>
            )}
          </div>
        </>
      )}
    </>
  );
}
