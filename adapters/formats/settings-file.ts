import { existsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { BeachheadError, messageOf } from '../../model/errors';
import { SETTING_VARIABLES, settings, type Settings } from '../../model/settings';
import { parseInput } from '../../model/values/parse';
import { readNamedFile } from '../system/files';
import { parseYaml } from './yaml-file';

type Mapping = Record<string, unknown>;

export interface SettingsSources {
  file: string;
  /** A file that was named must exist; the default one need not. */
  fileRequired: boolean;
  environment: NodeJS.ProcessEnv;
  flags: Mapping;
}

/** Flags win over the environment, which wins over the file. */
export async function loadSettings({
  file,
  fileRequired,
  environment,
  flags,
}: SettingsSources): Promise<Settings> {
  const written =
    fileRequired || existsSync(file) ? parseYaml(await readNamedFile('settings', file), file) : {};
  const merged = tidied(written, dirname(file));
  if (isMapping(merged)) {
    for (const [variable, [name = '', inner]] of SETTING_VARIABLES) {
      const value = environment[variable];
      if (value)
        merged[name] = inner === undefined ? value : { ...(merged[name] as Mapping), [inner]: value };
    }
    for (const [name, value] of Object.entries(flags)) merged[name] = value ?? merged[name];
  }
  try {
    return parseInput(settings, merged, 'settings');
  } catch (error) {
    const sources = `Settings come from flags, BEACHHEAD_* variables and ${file}.`;
    throw new BeachheadError('InvalidInput', `${messageOf(error)}\n${sources}`);
  }
}

/** Drops keys with nothing after them, and makes paths relative to the file that names them. */
function tidied(value: unknown, folder: string): unknown {
  if (!isMapping(value)) return value;
  const entries = Object.entries(value).filter(([, inner]) => inner !== null);
  return Object.fromEntries(
    entries.map(([name, inner]) => [
      name,
      name.endsWith('File') && typeof inner === 'string' ? resolve(folder, inner) : tidied(inner, folder),
    ]),
  );
}

function isMapping(value: unknown): value is Mapping {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
