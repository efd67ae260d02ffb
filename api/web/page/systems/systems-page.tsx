import type { JSX } from 'preact';
import type { System, SystemsPage as Page } from '../../../../model/fleet/systems';
import { MAX_TARGETS } from '../../../../model/limits';
import { idOf } from '../../../../model/values/names';
import { renew } from '../certificates/actions';
import { addressOf, withQuery } from '../data/addresses';
import { call } from '../data/api';
import { useLive } from '../data/live';
import { place } from '../data/navigation';
import { may } from '../data/session';
import type { Action } from '../forms/action';
import { Actions, mayDo } from '../forms/actions';
import { ChoiceFilter, Filters, setFilter, TextFilter } from '../kit/filters';
import { Icon } from '../kit/icon';
import { Heading } from '../kit/layout';
import { Labels, State, SystemLink, When } from '../kit/marks';
import { Loaded } from '../kit/notices';
import { Prose } from '../kit/prose';
import { SelectionBar, selectionOf } from '../kit/selection';
import { Pages, ROWS, Table, useOffset } from '../kit/table';
import { Fetch } from '../kit/taking';
import { capitalised, formatCount, spaced } from '../kit/words';
import { upgrade } from '../operations/upgrade';
import { purge, warm } from '../proxies/actions';
import { label, remove, type Named } from './actions';

const KINDS = { '': 'All kinds', proxy: 'Proxies', node: 'Nodes', cluster: 'Clusters' };
const HEALTHS = { '': 'Any health', down: 'Down', unknown: 'Unknown', degraded: 'Degraded', ok: 'OK' };

const ONE_OF_EACH: Named[] = [
  { kind: 'node', name: '' },
  { kind: 'proxy', name: '' },
];

const selection = selectionOf<System>(idOf, ({ name }) => name);

/** Each takes those of the systems that it applies to, and its dialog names them. */
function actionsOn(systems: Named[]): Action[] {
  const namesOf = (kind: Named['kind']): string[] =>
    systems.filter((each) => each.kind === kind).map(({ name }) => name);
  const sites = systems.filter(({ kind }) => kind !== 'cluster');
  const proxies = namesOf('proxy');
  const nodes = namesOf('node');
  return [
    label(sites),
    renew(systems),
    ...(nodes.length > 0 ? [upgrade(nodes)] : []),
    ...(proxies.length > 0 ? [warm(proxies), purge(proxies)] : []),
    remove(sites),
  ];
}

/** The server searches and sorts, so the page holds a hundred rows however large the fleet is. */
export function SystemsPage(): JSX.Element {
  const { search, kind, health, problem } = place.use().query;
  const filter = { search, kind, health, problem };
  const page = useLive<Page>(
    withQuery('/systems', { ...filter, offset: String(useOffset()), limit: String(ROWS) }),
  );
  const selected = selection.use();
  const total = page.value?.total ?? 0;
  const selectAll = async (): Promise<void> => {
    const { systems } = await call<Page>(
      'GET',
      withQuery('/systems', { ...filter, limit: String(MAX_TARGETS) }),
    );
    selection.set(systems, true);
  };

  return (
    <>
      <Heading title="Systems">
        <AddButtons />
      </Heading>
      <Filters>
        <TextFilter name="search" label="Search" placeholder="A name, a URL, or region=north" eager />
        <ChoiceFilter name="kind" label="Kind" choices={KINDS} />
        <ChoiceFilter name="health" label="Health" choices={HEALTHS} />
        {problem && (
          <button
            aria-label={`Stop showing only ${spaced(problem)}`}
            onClick={() => {
              setFilter('problem', '');
            }}
          >
            {capitalised(spaced(problem))} <Icon of="close" />
          </button>
        )}
      </Filters>
      <SelectionBar of={selection}>
        <Actions of={actionsOn(selected)} onDone={selection.clear} />
        {total > ROWS && total <= MAX_TARGETS && selected.length < total && (
          <Fetch by={selectAll}>Select all {formatCount(total)}</Fetch>
        )}
      </SelectionBar>
      <Loaded from={page}>
        {({ needingAttention, systems }) => (
          <>
            <p role="status" class="quiet">
              {formatCount(total)} in all; {needingAttention > 0 ? formatCount(needingAttention) : 'none'} in
              need of attention.
            </p>
            <Table
              rows={systems}
              keyOf={idOf}
              selection={actionsOn(ONE_OF_EACH).some(mayDo) ? selection : undefined}
              empty={
                total > 0 || Object.values(filter).some(Boolean)
                  ? 'Nothing matches.'
                  : 'Nothing yet. Add a node, and then a proxy on it.'
              }
              columns={{
                Name: (each) => <NameOf system={each} />,
                Health: (each) => (
                  <>
                    <State of={each.health} />
                    {each.healthSince && (
                      <small>
                        <When at={each.healthSince} />
                      </small>
                    )}
                  </>
                ),
                Kind: (each) => (
                  <>
                    {capitalised(each.kind)}
                    {!['ready', 'healthy'].includes(each.state) && <small>{spaced(each.state)}</small>}
                  </>
                ),
                Labels: ({ labels }) => <Labels of={labels} />,
                'Last contact': ({ lastContact }) => <When at={lastContact} />,
                Version: ({ version }) => version && <span class="whole">{version}</span>,
              }}
            />
            <Pages total={total} />
          </>
        )}
      </Loaded>
    </>
  );
}

export function NameOf({ system }: { system: System }): JSX.Element {
  const { name, state, health, healthReason, attention = healthReason } = system;
  return (
    <>
      {state === 'unknown' ? name : <SystemLink {...system} />}
      {health !== 'ok' && (
        <small>
          <Prose of={attention} />
        </small>
      )}
    </>
  );
}

export function AddButtons(): JSX.Element {
  return (
    <>
      {may('POST /nodes') && (
        <a class="button" href={addressOf('add-node')}>
          <Icon of="add" /> Add node
        </a>
      )}
      {may('POST /proxies') && (
        <a class="button primary" href={addressOf('add-proxy')}>
          <Icon of="add" /> Add proxy
        </a>
      )}
    </>
  );
}
