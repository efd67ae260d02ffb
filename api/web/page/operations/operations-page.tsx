import type { JSX } from 'preact';
import { OPERATION_TYPES, OPERATIONS } from '../../../../model/operations/table';
import { describeWait } from '../../../../model/operations/waits';
import type { OperationView } from '../../../../model/views';
import { addressOfOperation, withQuery, type Query } from '../data/addresses';
import { useLive } from '../data/live';
import { place } from '../data/navigation';
import { ChoiceFilter, DayFilter, Filters, MoreFilters, TextFilter } from '../kit/filters';
import { Heading } from '../kit/layout';
import { State, When } from '../kit/marks';
import { Loaded } from '../kit/notices';
import { Prose } from '../kit/prose';
import { OlderPages, Table } from '../kit/table';

const STATES = {
  '': 'Any state',
  running: 'Running',
  done: 'Done',
  failed: 'Failed',
  cancelled: 'Cancelled',
};

const TYPES = {
  '': 'All but routine sweeps',
  ...Object.fromEntries(
    OPERATION_TYPES.filter((type) => !OPERATIONS[type].unlisted).map((type) => [
      type,
      OPERATIONS[type].description,
    ]),
  ),
};

export function OperationsPage(): JSX.Element {
  return (
    <>
      <Heading
        title="Operations"
        about="Those that are running come first. Each is listed for as long as Temporal keeps its history."
      />
      <Operations />
    </>
  );
}

/** `of` is fixed, and the other filters are the user's. */
export function Operations({ of }: { of?: Query }): JSX.Element {
  const { state, type, node, proxy, cluster, by, since, until, page } = place.use().query;
  const query = { state, type, node, proxy, cluster, by, since, until, page, ...of };
  const operations = useLive<OperationView[]>(withQuery('/operations', query), { every: 5000 });
  return (
    <>
      <Filters>
        <ChoiceFilter name="state" label="State" choices={STATES} />
        {of?.type === undefined && <ChoiceFilter name="type" label="Type" choices={TYPES} />}
        <MoreFilters names={['node', 'proxy', 'cluster', 'by', 'since', 'until']}>
          {!of && (
            <>
              <TextFilter name="node" label="Node" />
              <TextFilter name="proxy" label="Proxy" />
              <TextFilter name="cluster" label="Cluster" />
              <TextFilter name="by" label="Started by" />
            </>
          )}
          <DayFilter name="since" label="From" />
          <DayFilter name="until" label="To" />
        </MoreFilters>
      </Filters>
      <Loaded from={operations}>
        {(rows) => (
          <>
            <Table
              rows={rows}
              keyOf={({ run }) => run}
              empty={
                operations.nextPage ? 'None among these. There may be older ones.' : 'No operation matches.'
              }
              columns={{
                Operation: (each) => <OperationLine of={each} />,
                State: (each) => <State of={each.state} />,
                'Started by': ({ startedBy }) => startedBy,
                Started: ({ startedAt }) => <When at={startedAt} />,
              }}
            />
            <OlderPages next={operations.nextPage} />
          </>
        )}
      </Loaded>
    </>
  );
}

export function OperationLine({ of: operation }: { of: OperationView }): JSX.Element {
  const { summary, type, shortfall, waitingOn } = operation;
  return (
    <>
      <a href={addressOfOperation(operation)}>{summary ?? type}</a>
      {shortfall && (
        <small>
          <Prose of={shortfall} />
        </small>
      )}
      {waitingOn && <small>Waits for {describeWait(waitingOn)}</small>}
    </>
  );
}
