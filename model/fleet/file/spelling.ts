/** Reads entries as people write them, in YAML or in a spreadsheet. */
import { z } from 'zod';
import { subject } from '../../certificates/subject';
import { MAX_BYTES } from '../../limits';
import { isSwitch, SETTING_ENTRIES, settingsWhere } from '../../proxies/setting-schemas';
import { examine } from '../../values/parse';
import { formatBytes, quoted } from '../../values/text';
import { ENTRIES, lineOf, nameOf, type Entry, type Finding, type Placed, type Section } from './entries';

const LABELS_RULE = 'must be NAME=VALUE with no space in either, or several of them with commas between';

/** "Max cache MB", "max_cache_mb" and "maxCacheMb" are one name. */
export function folded(name: string): string {
  return name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');
}

/** Other column names for fields, as the commands and Uyuni's form call them. */
const SYNONYMS: Partial<Record<Section, Map<string, string>>> = {
  nodes: new Map([
    ...['node', 'nodename', 'host'].map((word) => [word, 'name'] as const),
    ['label', 'labels'],
  ]),
  proxies: new Map([
    ...['proxy', 'proxyfqdn', 'hostname'].map((word) => [word, 'fqdn'] as const),
    ...SETTING_ENTRIES.flatMap(([field, { columns = [] }]) => columns.map((word) => [word, field] as const)),
  ]),
};

const LISTS = ['sans', ...settingsWhere(({ input }) => input instanceof z.ZodArray)];
const WORDS_OF_ANY_CASE = ['driver', 'role', 'drain', ...settingsWhere(isSwitch)];

export function fieldNamed(section: Section, written: string): string | undefined {
  const wanted = folded(written);
  const own = Object.keys(ENTRIES[section].shape).find((field) => field.toLowerCase() === wanted);
  return own ?? SYNONYMS[section]?.get(wanted);
}

export function noSuchField(section: Section, written: string): string {
  return `there is no field ${quoted(written)}; the fields of ${section} are ${Object.keys(ENTRIES[section].shape).join(', ')}`;
}

export interface Written {
  line: number;
  fields: { name: string; value: unknown; line: number }[];
}

/** Returns the valid entries, and adds a finding to `findings` for every fault in the others. */
export function readSection<Of extends Section>(
  section: Of,
  written: Written[],
  findings: Finding[],
): Placed<Of>[] {
  const firstLines = new Map<string, number>();
  return written.flatMap(({ line, fields }) => {
    const given: Record<string, unknown> = {};
    const place = { line, lines: new Map<string, number>() };
    for (const each of fields) {
      const field = fieldNamed(section, each.name);
      if (field === undefined) findings.push({ line: each.line, message: noSuchField(section, each.name) });
      else if (place.lines.has(field))
        findings.push({ line: each.line, message: `${field}: is given twice` });
      else {
        given[field] = tidied(field, each.value);
        place.lines.set(field, each.line);
      }
    }

    // An entry becomes a workflow's input, so it may be no larger than a request for the same change.
    if (JSON.stringify(given).length > MAX_BYTES.apiBody) {
      findings.push({ line, message: `this entry is past the limit of ${formatBytes(MAX_BYTES.apiBody)}` });
      return [];
    }
    const { value, faults } = examine(ENTRIES[section], given);
    for (const { path, message } of faults) {
      const unread = path[0] === 'labels' && typeof given.labels === 'string';
      findings.push({
        line: lineOf(place, path[0]),
        message: `${path.map(String).join('.')}: ${unread ? LABELS_RULE : message}`,
      });
    }
    if (value === undefined) return [];

    const entry = value as Entry<Of>;
    const earlier = firstLines.get(nameOf(entry));
    if (earlier === undefined) firstLines.set(nameOf(entry), line);
    else findings.push({ line, message: `${nameOf(entry)} is listed on line ${earlier} too` });
    return earlier === undefined ? [{ entry, ...place }] : [];
  });
}

function tidied(field: string, value: unknown): unknown {
  if (field === 'subject' && typeof value === 'object' && value !== null) {
    const known = (key: string): string =>
      Object.keys(subject.shape).find((each) => folded(each) === folded(key)) ?? key;
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [known(key), each]));
  }
  if (typeof value !== 'string') return value;
  if (LISTS.includes(field)) return itemsOf(value);
  if (field === 'labels' && itemsOf(value).every((item) => item.includes('=')))
    return Object.fromEntries(
      itemsOf(value).map((item) => [item.split('=')[0], item.replace(/^[^=]*=?/, '')]),
    );
  return WORDS_OF_ANY_CASE.includes(field) ? value.trim().toLowerCase() : value;
}

function itemsOf(text: string): string[] {
  // Runs of spaces are shortened first, or the search for "=" would start anew at each space of a long run.
  return text
    .replace(/\s+/g, ' ')
    .replace(/ ?= ?/g, '=')
    .split(/[ ,;|]+/)
    .filter(Boolean);
}
