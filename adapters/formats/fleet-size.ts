/** Counts that refuse an oversized fleet file in a small part of the time that parsing it would take. */
import { attempt, invalid } from '../../model/errors';
import { SECTIONS } from '../../model/fleet/file/entries';
import { folded } from '../../model/fleet/file/spelling';
import { MAX_BYTES, MAX_FLEET_ENTRIES, MAX_FLEET_LINES, MAX_FLEET_WORDS } from '../../model/limits';
import { formatBytes } from '../../model/values/text';

const IN_PARTS = 'Split it, and apply each part without --prune.';

/** Throws if the pattern matches more than `limit` times. */
function limitMatches(text: string, pattern: RegExp, limit: number, what: string): void {
  for (let count = 0; pattern.test(text);)
    if (++count > limit) throw invalid(`file: is past the limit of ${limit} ${what}. ${IN_PARTS}`);
}

export function checkEntries(count: number): void {
  if (count > MAX_FLEET_ENTRIES)
    throw invalid(`file: is past the limit of ${MAX_FLEET_ENTRIES} entries. ${IN_PARTS}`);
}

export function checkLines(text: string): void {
  limitMatches(text, /\r\n?|\n/g, MAX_FLEET_LINES, 'lines');
}

export function checkYamlSize(text: string): void {
  checkEntries(entriesInBlocks(text));
  limitMatches(text, /[^\s,[\]{}]+|\S/g, MAX_FLEET_WORDS, 'words, commas and brackets');
  checkEntries(entriesInJson(text));
}

export function checkCsvSize(text: string, delimiter: string): void {
  const rows = text.replace(/"[^"]*"/g, 'x').split('\n');
  const filled = new RegExp(`[^\\s${delimiter}]`);
  checkEntries(rows.filter((row) => filled.test(row)).length - 1);
  limitMatches(text, new RegExp(`[${delimiter}]`, 'g'), MAX_FLEET_WORDS, 'cells');
  if (text.split('\n').some(({ length }) => length > MAX_BYTES.textValue))
    throw invalid(`file: has a line of more than ${formatBytes(MAX_BYTES.textValue)}`);
}

/** A section's entries are the lines that begin with a dash as far in as its first. Stops counting past the limit. */
function entriesInBlocks(text: string): number {
  let count = 0;
  let inSection = false;
  let indent: string | undefined;
  for (const [, key, spaces] of text.matchAll(/^(?:([^\s#-][^:\n]{0,20})|( *)-(?=\s))/gm)) {
    if (key !== undefined) {
      inSection = SECTIONS.some((section) => section === folded(key));
      indent = undefined;
    } else if (inSection && spaces === (indent ??= spaces) && ++count > MAX_FLEET_ENTRIES) break;
  }
  return count;
}

function entriesInJson(text: string): number {
  const file = attempt(() => JSON.parse(text) as Record<string, unknown> | null);
  const lists = SECTIONS.map((section) => file?.[section]).filter((each) => Array.isArray(each));
  return lists.reduce((sum, { length }) => sum + length, 0);
}
