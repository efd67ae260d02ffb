/** What an operation that has ended gives as its result. */
import type { ComponentChildren, JSX } from 'preact';
import { REASONS, titleOf, type CertificateRef } from '../../../../model/certificates/requests';
import { describePlan } from '../../../../model/clusters/recovery';
import type { OperationType, ResultOf } from '../../../../model/operations/table';
import { formatBytes } from '../../../../model/values/text';
import { addressOfOperation } from '../data/addresses';
import { Card, Facts } from '../kit/layout';
import { State, SystemLink } from '../kit/marks';
import { Notice, Warnings } from '../kit/notices';
import { Prose } from '../kit/prose';
import { Pages, ROWS, Table, useOffset } from '../kit/table';
import { capitalised, counted, formatCount, spaced } from '../kit/words';
import { SetUp } from '../proxies/set-up';

interface Target {
  state: string;
  reason?: string;
  operation?: string;
}

interface TargetsProps<Row> {
  rows: Row[];
  nameOf: (row: Row) => ComponentChildren;
  more?: Record<string, (row: Row) => ComponentChildren>;
  summary?: string;
  empty?: string;
}

/** Those with a reason, which is why they fell short, come first. */
function Targets<Row extends Target>({
  rows,
  nameOf,
  more,
  summary,
  empty = 'There was nothing to do.',
}: TargetsProps<Row>): JSX.Element {
  const offset = useOffset();
  return (
    <Card title="Result" aside={<span class="quiet">{summary}</span>}>
      <Table
        rows={rows
          .toSorted((a, b) => Number('reason' in b) - Number('reason' in a))
          .slice(offset, offset + ROWS)}
        empty={empty}
        columns={{
          Name: (row) => (
            <>
              {nameOf(row)}
              {row.reason && (
                <small>
                  <Prose of={row.reason} />
                </small>
              )}
              {row.reason && row.operation && (
                <small>
                  <a href={addressOfOperation({ id: row.operation })}>See its steps</a>
                </small>
              )}
            </>
          ),
          Outcome: ({ state }) => <State of={state} />,
          ...more,
        }}
      />
      <Pages total={rows.length} />
    </Card>
  );
}

const proxyOf = ({ fqdn }: { fqdn: string }): JSX.Element => <SystemLink kind="proxy" name={fqdn} />;
const nodeOf = ({ node }: { node: string }): JSX.Element => <SystemLink kind="node" name={node} />;
const size = (bytes: number | undefined): string | false => bytes !== undefined && formatBytes(bytes);
const filesOf = ({ files }: { files?: number }): string | false => files !== undefined && formatCount(files);

function newProxy(proxy: ResultOf<'onboardProxy'>): JSX.Element {
  return (
    <>
      <Warnings of={proxy.nextSteps} />
      <SetUp of={proxy} />
    </>
  );
}

const RESULTS: { [Type in OperationType]?: (result: ResultOf<Type>) => JSX.Element } = {
  onboardProxy: newProxy,
  importProxy: newProxy,
  updateProxy: ({ changed, nextSteps, node }) => (
    <>
      <Notice tone="good">
        {changed
          ? `It is changed.${node ? '' : ' Its container needs the new tarball, which is under Set-up on its page.'}`
          : 'No setting has changed.'}
      </Notice>
      <Warnings of={nextSteps} />
    </>
  ),
  renewCertificates: ({ outcomes, renewals = [], checked, due }) => (
    <Targets<Target & CertificateRef & { why?: string }>
      rows={[
        ...outcomes,
        ...renewals.map(({ reason, ...renewal }) => ({ ...renewal, why: REASONS[reason] })),
      ]}
      nameOf={({ why, ...certificate }) => (
        <>
          {titleOf(certificate)}
          {why && <small>It was due because {why}.</small>}
        </>
      )}
      summary={`${formatCount(due)} of ${counted(checked, 'certificate')} due`}
      empty="It lists none."
    />
  ),
  warmProxies: ({ proxies }) => (
    <Targets
      rows={proxies}
      nameOf={proxyOf}
      more={{
        Files: filesOf,
        Size: ({ bytes }) => size(bytes),
        Fetched: ({ fetchedBytes }) => size(fetchedBytes),
        Missing: ({ missingBytes }) => size(missingBytes),
      }}
    />
  ),
  purgeProxies: ({ proxies }) => (
    <Targets rows={proxies} nameOf={proxyOf} more={{ Files: filesOf, Freed: ({ bytes }) => size(bytes) }} />
  ),
  cobblerSync: ({ proxies }) => <Targets rows={proxies} nameOf={proxyOf} />,
  applyFleet: ({ entries }) => <Targets rows={entries} nameOf={({ name }) => name} />,
  upgradeFleet: ({ sites }) => <Targets rows={sites} nameOf={nodeOf} empty="Nothing is behind." />,
  runCommand: ({ nodes }) => <Targets rows={nodes} nameOf={nodeOf} />,
  forceRecovery: ({ state, name, generation, plan }) =>
    state === 'planned' ? (
      <Plan lines={describePlan(plan)} />
    ) : (
      <Notice tone="good">{`${name} has quorum again, on ${plan.survivor}, as generation ${generation}.`}</Notice>
    ),
};

/** A plan says what will be lost, so none of it looks like a step that has succeeded. */
export function Plan({ lines }: { lines: string[] }): JSX.Element {
  return (
    <Notice tone="warning">
      <strong>The plan</strong>
      <ul class="plan" aria-label="Plan">
        {lines.map((line) => (
          <li key={line}>
            <Prose of={line} />
          </li>
        ))}
      </ul>
    </Notice>
  );
}

/** A type with no view of its own shows its result's plain fields. */
function plainFields(result: object): JSX.Element | null {
  const plain = Object.entries(result).filter(([, value]) => typeof value !== 'object');
  if (plain.length === 0) return null;
  return (
    <Card title="Result">
      <Facts
        of={Object.fromEntries(plain.map(([name, value]) => [capitalised(spaced(name)), String(value)]))}
      />
    </Card>
  );
}

export function Result({ type, of: result }: { type: string; of: unknown }): JSX.Element | null {
  if (typeof result !== 'object' || result === null) return null;
  const view = (RESULTS as Partial<Record<string, typeof plainFields>>)[type] ?? plainFields;
  return (
    <>
      <Warnings of={(result as { warnings?: string[] }).warnings} />
      {view(result)}
    </>
  );
}
