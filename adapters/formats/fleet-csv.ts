/** A list of proxies, as a spreadsheet saves it. */
import { CsvError, parse, type Info } from 'csv-parse/sync';
import { attempt } from '../../model/errors';
import type { Finding } from '../../model/fleet/file/entries';
import { fieldNamed, folded, noSuchField, type Written } from '../../model/fleet/file/spelling';
import { checkCsvSize } from './fleet-size';

const SEPARATORS = [',', ';', '\t', '|'];
const TITLE_LINES = 30;
/** Each title line is parsed once for each separator, and a line of JSON may be the whole file. */
const LONGEST_HEADER = 8192;
const REMARKS = ['note', 'notes', 'comment', 'comments', 'remark', 'remarks'];

const LENIENT = { relax_column_count: true, relax_quotes: true, trim: true };

export interface Header {
  line: number;
  delimiter: string;
}

/**
 * Finds the header row, which must have a column for the FQDN. A title above it may say "FQDN" too, so the row that
 * names the most known fields wins.
 */
export function findHeader(text: string): Header | undefined {
  const candidates = text.split('\n', TITLE_LINES).flatMap((row, index) =>
    SEPARATORS.map((delimiter) => {
      const [cells = []] =
        attempt(() => parse(row.slice(0, LONGEST_HEADER), { ...LENIENT, delimiter })) ?? [];
      const fields = cells
        .filter((cell) => !/:$|^[-#]/.test(cell))
        .flatMap((cell) => fieldNamed('proxies', cell) ?? []);
      return { line: index + 1, delimiter, score: fields.includes('fqdn') ? fields.length : 0 };
    }),
  );
  return candidates.filter(({ score }) => score > 0).sort((a, b) => b.score - a.score)[0];
}

export function readCsv(text: string, { line, delimiter }: Header, findings: Finding[]): Written[] {
  let rows: { record: string[]; info: Info }[];
  const body = text
    .split('\n')
    .slice(line - 1)
    .join('\n');
  checkCsvSize(body, delimiter);
  try {
    rows = parse(body, {
      ...LENIENT,
      delimiter,
      info: true,
      skip_empty_lines: true,
    }) as unknown as typeof rows;
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    findings.push({
      line: line - 1 + Number(error.lines),
      message: 'a quoted cell is still open here, or has text after its last quote',
    });
    return [];
  }

  const [{ record: titles } = { record: [] }, ...rest] = rows;
  const columns = titles.map((title) => {
    const [, label] = /^labels?\s*[:. ]\s*(\S.*)$/i.exec(title) ?? [];
    const known = label !== undefined || fieldNamed('proxies', title) !== undefined;
    const remark = title.startsWith('#') || REMARKS.includes(folded(title));
    if (title !== '' && !known && !remark)
      findings.push({
        line,
        message: `${noSuchField('proxies', title)}. Start a column's name with "#" to have it ignored`,
      });
    return { title, label, field: fieldNamed('proxies', title), ignored: remark || (title !== '' && !known) };
  });

  const entries = rest.flatMap(({ record, info }) => {
    const at = line - 1 + info.lines - (record.join('').split('\n').length - 1);
    const fields: Written['fields'] = [];
    const labels: string[] = [];
    for (const [index, value] of record.entries()) {
      const { title = '', label, field, ignored } = columns[index] ?? {};
      if (value.trim() === '' || ignored) continue;
      if (title === '') findings.push({ line: at, message: `column ${index + 1} has a value and no name` });
      else if (label !== undefined) labels.push(`${label}=${value}`);
      else if (field === 'labels') labels.push(value);
      else fields.push({ name: title, value: value.trim(), line: at });
    }
    if (labels.length > 0) fields.push({ name: 'labels', value: labels.join(), line: at });
    return fields.length > 0 ? { line: at, fields } : [];
  });
  // With --prune, an export that failed would otherwise remove every proxy.
  if (entries.length === 0) findings.push({ line, message: 'there is no row under this header' });
  return entries;
}
