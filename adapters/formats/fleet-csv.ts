/** A list of proxies or of nodes, as a spreadsheet saves it. */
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

/** The start of a section in YAML or JSON. */
const SECTION = /^[ \t{"']*(clusters|nodes|proxies)["']?[ \t]*:[ \t]*($|[[#&])/im;

export interface Header {
  line: number;
  delimiter: string;
  section: 'proxies' | 'nodes';
}

/**
 * Finds the header row. With a column for the FQDN it lists proxies, and otherwise nodes, by a column for their name. A
 * title above it may say "FQDN" too, so the row that names the most known fields wins.
 */
export function findHeader(text: string): Header | undefined {
  const candidates = text.split('\n', TITLE_LINES).flatMap((row, index) =>
    SEPARATORS.flatMap((delimiter) => {
      const [cells = []] =
        attempt(() => parse(row.slice(0, LONGEST_HEADER), { ...LENIENT, delimiter })) ?? [];
      const titles = cells.filter((cell) => !/:$|^[-#]/.test(cell));
      const [proxies = [], nodes = []] = (['proxies', 'nodes'] as const).map((section) =>
        titles.flatMap((title) => fieldNamed(section, title) ?? []),
      );
      const header = { line: index + 1, delimiter };
      if (proxies.includes('fqdn')) return { ...header, section: 'proxies' as const, score: proxies.length };
      // In YAML, a lone "host" or "node" between commas is an item of a list.
      if (!nodes.includes('name') || (nodes.length === 1 && SECTION.test(text))) return [];
      // The half point leaves a tie to the proxies, above which a title may say "Name".
      return { ...header, section: 'nodes' as const, score: nodes.length - 0.5 };
    }),
  );
  return candidates.sort((a, b) => b.score - a.score)[0];
}

export function readCsv(text: string, { line, delimiter, section }: Header, findings: Finding[]): Written[] {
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
    const known = label !== undefined || fieldNamed(section, title) !== undefined;
    const remark = title.startsWith('#') || REMARKS.includes(folded(title));
    if (title !== '' && !known && !remark)
      findings.push({ line, message: `${noSuchField(section, title)}. ${adviceOn(title)}` });
    return { title, label, field: fieldNamed(section, title), ignored: remark || (title !== '' && !known) };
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
  // With --prune, an export that failed would otherwise remove every proxy or node.
  if (entries.length === 0) findings.push({ line, message: 'there is no row under this header' });
  return entries;
}

function adviceOn(unknownColumn: string): string {
  return fieldNamed('proxies', unknownColumn) === undefined
    ? `Start a column's name with "#" to have it ignored`
    : 'For a list of proxies, add a column named fqdn';
}
