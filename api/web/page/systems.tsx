import type { JSX } from 'preact';
import { useContext, useState } from 'preact/hooks';
import type { SystemsPage } from '../../../model/fleet/systems';
import { IsAdmin, useLive } from './api';
import { Link, Problem, State, Table, Title, When } from './parts';

const ROWS = 100;
const KINDS = { '': 'All kinds', proxy: 'Proxies', node: 'Nodes', cluster: 'Clusters' };

const count = (number: number): string => number.toLocaleString('en');

/** The server searches and sorts, so the page holds a hundred rows however large the fleet is. */
export function Systems(): JSX.Element {
  const [query, setQuery] = useState(() =>
    Object.fromEntries(new URLSearchParams(location.hash.split('?')[1])),
  );
  const { search = '', kind = '' } = query;
  const offset = Number(query.offset) || 0;
  const { value: page, error } = useLive<SystemsPage>(
    `/systems?${String(new URLSearchParams({ search, offset: String(offset), limit: String(ROWS), ...(kind && { kind }) }))}`,
  );

  const change = (changes: Record<string, string>): void => {
    const changed = { search, kind, ...changes };
    // Keep the query in the URL, so that the browser's "back" returns to the same list.
    history.replaceState(null, '', `#/?${String(new URLSearchParams(changed))}`);
    setQuery(changed);
  };
  const turn = (label: string, to: number): JSX.Element => (
    <button
      disabled={to < 0 || to >= (page?.total ?? 0)}
      onClick={() => {
        change({ offset: String(to) });
      }}
    >
      {label}
    </button>
  );

  return (
    <>
      <Title>Systems</Title>
      <div class="bar">
        <input
          type="search"
          aria-label="Search"
          placeholder="Search names, health, states and labels"
          value={search}
          onInput={({ currentTarget }) => {
            change({ search: currentTarget.value });
          }}
        />
        <select
          aria-label="Kind"
          value={kind}
          onChange={({ currentTarget }) => {
            change({ kind: currentTarget.value });
          }}
        >
          {Object.entries(KINDS).map(([value, label]) => (
            <option key={value} value={value}>
              {label}
            </option>
          ))}
        </select>
        {useContext(IsAdmin) && (
          <>
            <a class="button" href="#/add-node">
              Add node
            </a>
            <a class="button primary" href="#/add-proxy">
              Add proxy
            </a>
          </>
        )}
      </div>
      <Problem>{error}</Problem>
      {page && (
        <>
          <p role="status" class="quiet">
            {count(page.total)} in all; {page.needingAttention > 0 ? count(page.needingAttention) : 'none'} in
            need of attention.
          </p>
          <Table
            head={['Name', 'Kind', 'Health', 'State', 'Last contact', 'Version', 'Certificate expires']}
            empty={search || kind ? 'Nothing matches.' : 'Nothing yet. Add a node, and then a proxy on it.'}
            rows={page.systems.map((each) => [
              `${each.kind}/${each.name}`,
              <>
                {each.state === 'unknown' ? each.name : <Link {...each} />}
                {each.attention ? (
                  <small class="attention">{each.attention}</small>
                ) : (
                  each.health !== 'ok' && <small>{each.healthReason}</small>
                )}
              </>,
              each.kind,
              <>
                <State of={each.health} />
                {each.healthSince && (
                  <small>
                    <When at={each.healthSince} />
                  </small>
                )}
              </>,
              each.state.replace('-', ' '),
              <When at={each.lastContact} />,
              each.version,
              <When at={each.certificateExpires} />,
            ])}
          />
          {page.total > ROWS && (
            <nav class="bar" aria-label="Pages">
              {turn('Previous', offset - ROWS)}
              <span>
                {count(offset + 1)} to {count(offset + page.systems.length)}
              </span>
              {turn('Next', offset + ROWS)}
            </nav>
          )}
        </>
      )}
    </>
  );
}
