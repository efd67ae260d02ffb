import { setImmediate } from 'node:timers/promises';
import { stringify } from 'yaml';

const ENTRIES_AT_ONCE = 100;

/** Quoted so that a reader of either version of YAML gets the same. */
const STYLE = { compat: 'yaml-1.1', aliasDuplicateObjects: false, lineWidth: 0 };

/** Writes a few entries at a time, since a large fleet in one call would block the server for seconds. */
export async function writeFleetYaml(sections: Record<string, unknown[]>): Promise<string> {
  let text = '';
  for (const [section, entries] of Object.entries(sections)) {
    for (let from = 0; from === 0 || from < entries.length; from += ENTRIES_AT_ONCE) {
      const part = stringify({ [section]: entries.slice(from, from + ENTRIES_AT_ONCE) }, STYLE);
      text += from === 0 ? part : part.slice(part.indexOf('\n') + 1);
      await setImmediate();
    }
  }
  return text;
}
