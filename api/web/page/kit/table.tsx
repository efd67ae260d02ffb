import type { ComponentChildren, JSX } from 'preact';
import { hereWith, place } from '../data/navigation';
import type { Selection } from './selection';
import { formatCount } from './words';

interface TableProps<Row> {
  rows: Row[];
  /** By heading. A column that is false is left out. */
  columns: Record<string, ((row: Row) => ComponentChildren) | false>;
  /** Needed where a row holds a control, which must keep the focus when a poll moves the row. */
  keyOf?: (row: Row) => string;
  empty: ComponentChildren;
  selection?: Selection<Row>;
}

/** On a phone each row becomes a block, whose cells are named by `data-label`. */
export function Table<Row>({ rows, columns, keyOf, empty, selection }: TableProps<Row>): JSX.Element {
  if (rows.length === 0) return <p class="empty">{empty}</p>;
  const shown = Object.entries(columns).flatMap(([heading, cellOf]) => (cellOf ? { heading, cellOf } : []));
  const box = (label: string, of: Row[]): JSX.Element => (
    <input
      type="checkbox"
      aria-label={label}
      checked={of.every((row) => selection?.has(row))}
      onChange={({ currentTarget }) => selection?.set(of, currentTarget.checked)}
      onKeyDown={(event) => {
        // The selection's buttons may be a hundred rows of tab stops away.
        if (event.key !== 'Enter') return;
        event.preventDefault();
        document.querySelector<HTMLElement>('.selection button')?.focus();
      }}
    />
  );
  return (
    <div class="table">
      <table>
        <thead>
          <tr>
            {selection && <th class="select">{box('Select all on this page', rows)}</th>}
            {shown.map(({ heading }) => (
              <th key={heading} scope="col" data-label={heading}>
                {heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={keyOf?.(row) ?? index}>
              {selection && <td class="select">{box(`Select ${selection.nameOf(row)}`, [row])}</td>}
              {shown.map(({ heading, cellOf }) => (
                <td key={heading} data-label={heading}>
                  {cellOf(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export const ROWS = 100;

export function useOffset(): number {
  return Math.max(0, Math.floor(Number(place.use().query.offset)) || 0);
}

/** For a list whose length is known, or known to be `atLeast` that. */
export function Pages({ total, atLeast }: { total: number; atLeast?: boolean }): JSX.Element | null {
  const offset = useOffset();
  if (offset === 0 && total <= ROWS) return null;
  const last = Math.max(0, Math.ceil(total / ROWS) - 1) * ROWS;
  return (
    <nav class="pages" aria-label="Pages">
      {offset < total && (
        <span>
          {formatCount(offset + 1)} to {formatCount(Math.min(offset + ROWS, total))}
          {!atLeast && ` of ${formatCount(total)}`}
        </span>
      )}
      <Turn
        label="Previous"
        to={offset > 0 && hereWith({ offset: String(Math.min(last, Math.max(0, offset - ROWS))) })}
      />
      <Turn label="Next" to={offset + ROWS < total && hereWith({ offset: String(offset + ROWS) })} />
    </nav>
  );
}

/** For a list that the server gives part by part, the newest first. */
export function OlderPages({ next }: { next: string | undefined }): JSX.Element | null {
  const { page } = place.use().query;
  if (page === undefined && next === undefined) return null;
  return (
    <nav class="pages" aria-label="Pages">
      <Turn label="Newest" to={page !== undefined && hereWith({ page: undefined })} />
      <Turn label="Older" to={next !== undefined && hereWith({ page: next })} />
    </nav>
  );
}

function Turn({ label, to }: { label: string; to: string | false }): JSX.Element {
  return (
    <a
      class="button"
      href={to || undefined}
      aria-disabled={!to}
      onClick={() => {
        scrollTo(0, 0);
      }}
    >
      {label}
    </a>
  );
}
