/** Reads entries as people write them, in YAML or in a spreadsheet. */
import { z } from 'zod';
import { subject } from '../../certificates/subject';
import { isSwitch, SETTING_ENTRIES, settingsWhere } from '../../proxies/setting-schemas';
import { examine } from '../../values/parse';
import { quoted } from '../../values/text';
import { ENTRIES, nameOf, type Entry, type Finding, type Locator, type Section } from './entries';

const LABELS_RULE = 'must be NAME=VALUE with no space in either, or several of them with commas between';

/** "Max cache MB", "max_cache_mb" and "maxCacheMb" are one name. */
export function folded(name: string): string {
  return name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, '');
}

/** Other column names for a proxy's fields, as `proxy add` and Uyuni's form call them. */
const PROXY_SYNONYMS = new Map<string, string>([
  ...['proxy', 'proxyfqdn', 'hostname'].map((word) => [word, 'fqdn'] as const),
  ...SETTING_ENTRIES.flatMap(([field, { columns = [] }]) => columns.map((word) => [word, field] as const)),
]);

const LISTS = ['sans', ...settingsWhere(({ input }) => input instanceof z.ZodArray)];
const WORDS_OF_ANY_CASE = ['driver', 'role', 'drain', ...settingsWhere(isSwitch)];

export function fieldNamed(section: Section, written: string): string | undefined {
  const wanted = folded(written);
  const own = Object.keys(ENTRIES[section].shape).find((field) => field.toLowerCase() === wanted);
  return own ?? (section === 'proxies' ? PROXY_SYNONYMS.get(wanted) : undefined);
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
): { entry: Entry<Of>; lineOf: Locator }[] {
  const firstLines = new Map<string, number>();
  return written.flatMap(({ line, fields }) => {
    const given = new Map<string, { value: unknown; line: number }>();
    for (const each of fields) {
      const field = fieldNamed(section, each.name);
      if (field === undefined) findings.push({ line: each.line, message: noSuchField(section, each.name) });
      else if (given.has(field)) findings.push({ line: each.line, message: `${field}: is given twice` });
      else given.set(field, { value: tidied(field, each.value), line: each.line });
    }

    const lineOf: Locator = ([field]) => given.get(String(field))?.line ?? line;
    const { value, faults } = examine(
      ENTRIES[section],
      Object.fromEntries([...given].map(([field, each]) => [field, each.value])),
    );
    for (const { path, message } of faults) {
      const unread = path[0] === 'labels' && typeof given.get('labels')?.value === 'string';
      findings.push({
        line: lineOf(path),
        message: `${path.map(String).join('.')}: ${unread ? LABELS_RULE : message}`,
      });
    }
    if (value === undefined) return [];

    const entry = value as Entry<Of>;
    const earlier = firstLines.get(nameOf(entry));
    if (earlier === undefined) firstLines.set(nameOf(entry), line);
    else findings.push({ line, message: `${nameOf(entry)} is listed on line ${earlier} too` });
    return earlier === undefined ? [{ entry, lineOf }] : [];
  });
}

function tidied(field: string, value: unknown): unknown {
  if (field === 'subject' && typeof value === 'object' && value !== null) {
    const known = (key: string): string =>
      Object.keys(subject.shape).find((each) => folded(each) === folded(key)) ?? key;
    return Object.fromEntries(Object.entries(value).map(([key, each]) => [known(key), each]));
  }
  if (typeof value !== 'string') return value;
  const items = value
    .replace(/\s*=\s*/g, '=')
    .split(/[\s,;|]+/)
    .filter(Boolean);
  if (LISTS.includes(field)) return items;
  if (field === 'labels' && items.every((item) => item.includes('=')))
    return Object.fromEntries(items.map((item) => [item.split('=')[0], item.replace(/^[^=]*=?/, '')]));
  return WORDS_OF_ANY_CASE.includes(field) ? value.trim().toLowerCase() : value;
}
