import type { JSX } from 'preact';
import { useEffect } from 'preact/hooks';
import { maySteer } from '../../../../model/operations/confinement';
import { awaitsApproval } from '../../../../model/operations/waits';
import { formatDuration } from '../../../../model/values/quantities';
import type { OperationDetail } from '../../../../model/views';
import { addressOf, addressOfOperation, pathOf, withQuery } from '../data/addresses';
import { useLive } from '../data/live';
import { changeQuery, place } from '../data/navigation';
import { may, session } from '../data/session';
import type { Action } from '../forms/action';
import { Actions } from '../forms/actions';
import { formThatStarted, restoreDraft } from '../forms/drafts';
import { inWordsOf } from '../forms/faults';
import { Card, Facts, Heading } from '../kit/layout';
import { SystemLink, When } from '../kit/marks';
import { Loaded, Notice, Warnings } from '../kit/notices';
import { SETTING_FIELDS } from '../proxies/settings-form';
import { Plan, Result } from './results';
import { Steps, Waves } from './steps';

const ANSWERS = {
  approve: {
    label: 'Approve',
    about: 'It then goes ahead as its plan says. What the plan says is lost cannot be brought back.',
  },
  cancel: { label: 'Cancel the operation', about: 'It stops, and undoes what it can of its work.' },
};

function answer(verb: keyof typeof ANSWERS, { id, summary = id }: OperationDetail): Action {
  return {
    ...ANSWERS[verb],
    id: verb,
    title: `${verb === 'approve' ? 'Approve' : 'Cancel'} “${summary}”`,
    destroys: true,
    requests: [{ route: `POST /operations/:id/${verb}`, input: { id }, words: ['operation', verb, id] }],
    after: () => undefined,
  };
}

export function OperationPage({ name: id }: { name: string }): JSX.Element {
  const { run } = place.use().query;
  const live = useLive<OperationDetail>(withQuery(pathOf`/operations/${id}`, { run }), {
    every: 1000,
    isFinal: ({ state }) => state !== 'running',
  });
  const { value: operation } = live;
  const { caller } = session.use();
  const form = formThatStarted(id);
  useEffect(() => {
    if (!operation || operation.state === 'running') return;
    // From here on the address names this run, so that a reload or a shared link never shows a later one.
    if (run === undefined) changeQuery({ run: operation.run });
    if (form && operation.state !== 'done') restoreDraft(form, operation.error);
  }, [operation]);

  return (
    <>
      <Heading
        title={operation?.summary ?? id}
        state={operation?.state}
        under={['Operations', addressOf('operations')]}
      >
        {operation?.state === 'running' && caller && maySteer(caller, operation) && (
          <Actions
            of={[
              awaitsApproval(operation.steps) && answer('approve', operation),
              answer('cancel', operation),
            ]}
          />
        )}
        {form && (operation?.state === 'failed' || operation?.state === 'cancelled') && (
          <a class="button primary" href={form.address}>
            Back to the form
          </a>
        )}
        {operation?.proxy && operation.state === 'done' && operation.type !== 'removeProxy' && (
          <a class="button primary" href={addressOf('proxy', operation.proxy)}>
            Go to the proxy
          </a>
        )}
      </Heading>
      <Loaded from={live}>{(shown) => <Details of={shown} />}</Loaded>
    </>
  );
}

function Details({ of: operation }: { of: OperationDetail }): JSX.Element {
  const { id, type, error, shortfall, startedAt, endedAt, partOf } = operation;
  const fields = formThatStarted(id)?.fields ?? (operation.proxy ? SETTING_FIELDS : []);
  const steps = operation.steps.map((step) => ({ ...step, note: step.note && inWordsOf(fields, step.note) }));
  const plan = type === 'forceRecovery' ? steps.filter(({ state }) => state === 'info') : [];
  const subjects = (['cluster', 'node', 'proxy'] as const).flatMap((kind) =>
    operation[kind] ? { kind, name: operation[kind] } : [],
  );
  return (
    <>
      {error ? (
        <Notice tone="bad">{inWordsOf(fields, error.message)}</Notice>
      ) : (
        <Warnings of={shortfall ? [shortfall] : []} />
      )}
      {plan.length > 0 && <Plan lines={plan.map(({ label }) => label)} />}
      <Result type={type} of={operation.result} />
      <div class="columns wide-first">
        <div class="stack" aria-live="polite">
          {type === 'upgradeFleet' && steps.length > 0 ? (
            <Waves of={steps} />
          ) : (
            <Card title="Steps">
              {steps.length > 0 ? (
                <Steps of={steps.filter((step) => !plan.includes(step))} />
              ) : (
                <p class="empty">It has told of none.</p>
              )}
            </Card>
          )}
        </div>
        <Card title="Details">
          <Facts
            of={{
              Concerns:
                subjects.length > 0 &&
                subjects.map((subject) => (
                  <div key={subject.kind}>
                    <SystemLink {...subject} />
                  </div>
                )),
              'Started by': operation.startedBy,
              'Part of': partOf && <a href={addressOfOperation({ id: partOf })}>{partOf}</a>,
              Started: <When at={startedAt} />,
              Took: endedAt && formatDuration(Date.parse(endedAt) - Date.parse(startedAt)),
              Id: id,
            }}
          />
          {operation.temporalUrl && may('Temporal: read') && (
            <a href={operation.temporalUrl} target="_blank" rel="noreferrer">
              Open the run in the Temporal UI
            </a>
          )}
        </Card>
      </div>
    </>
  );
}
