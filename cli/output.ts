import { formatBytes, formatTime, printable } from '../model/values/text';

export const output = {
  json: false,
  /**
   * Set once an operation has run and failed, so that the failure is not reported as a usage error, whatever its code.
   */
  operationFailed: false,
};

type Cell = string | number | undefined;

/** Prints a command's result: as JSON under `--json`, and otherwise as the text that `words` makes of it. */
export function print<Value>(value: Value, words: (value: Value) => string): void {
  const text = output.json ? JSON.stringify(value, null, 2) : printable(words(value));
  process.stdout.write(`${text}\n`);
}

/** Progress and advice go to standard error, so that a result can be piped. */
export function tell(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}

export function warn(warnings: string[]): void {
  for (const warning of warnings) tell(`Warning: ${warning}`);
}

export function table(head: string[], rows: Cell[][], whenEmpty = 'None.'): string {
  return rows.length === 0 ? whenEmpty : aligned([head, ...rows]);
}

/** Leaves out a field that has no value. */
export function fields(values: Record<string, Cell>): string {
  const given = Object.entries(values).filter(([, value]) => value !== undefined && value !== '');
  return aligned(given.map(([name, value]) => [`${name}:`, value]));
}

export function time(iso: string | undefined): string | undefined {
  return iso && formatTime(iso);
}

export function size(bytes: number | undefined): string | undefined {
  return bytes === undefined ? undefined : formatBytes(bytes);
}

export function pairs(values: Record<string, string>): string | undefined {
  return (
    Object.entries(values)
      .map((entry) => entry.join('='))
      .join(', ') || undefined
  );
}

function aligned(rows: Cell[][]): string {
  const cells = rows.map((row) => row.map((cell) => String(cell ?? '-').replace(/\s+/g, ' ')));
  const widths = cells.reduce<number[]>(
    (most, row) => row.map((cell, i) => Math.max(cell.length, most[i] ?? 0)),
    [],
  );
  return cells
    .map((row) =>
      row
        .map((cell, i) => cell.padEnd(widths[i] ?? 0))
        .join('  ')
        .trimEnd(),
    )
    .join('\n');
}
