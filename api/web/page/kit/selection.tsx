import type { ComponentChildren, JSX } from 'preact';
import { changeQuery } from '../data/navigation';
import { personal } from '../data/session';
import { formatCount } from './words';

export interface Selection<Row> {
  /** Gives the selected rows, and has the component drawn again when they change. */
  use: () => Row[];
  has: (row: Row) => boolean;
  set: (rows: Row[], selected: boolean) => void;
  clear: () => void;
  nameOf: (row: Row) => string;
}

/** It lasts across searches and pages, so that rows can be gathered from several. */
export function selectionOf<Row>(keyOf: (row: Row) => string, nameOf: (row: Row) => string): Selection<Row> {
  const selected = personal(() => new Map<string, Row>());
  return {
    nameOf,
    use: () => [...selected.use().values()],
    has: (row) => selected.get().has(keyOf(row)),
    clear() {
      selected.set(new Map());
    },
    set(rows, isSelected) {
      // After a reload the URL may name a dialog for a selection that is gone. It must not open for this one.
      changeQuery({ do: undefined });
      const after = new Map(selected.get());
      for (const row of rows) {
        if (isSelected) after.set(keyOf(row), row);
        else after.delete(keyOf(row));
      }
      selected.set(after);
    },
  };
}

export function SelectionBar<Row>({
  of,
  children,
}: {
  of: Selection<Row>;
  children: ComponentChildren;
}): JSX.Element | null {
  const { length } = of.use();
  if (length === 0) return null;
  return (
    <div class="selection buttons" role="group" aria-label="Selection">
      <strong>{formatCount(length)} selected</strong>
      {children}
      <button class="plain" onClick={of.clear}>
        Clear
      </button>
    </div>
  );
}
