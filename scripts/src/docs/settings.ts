/** The settings' reference, from their schema. */
import { SETTING_FIELDS, type SettingField } from '../../../model/settings';
import { code, table } from './markdown';

export function renderSettings(): string {
  const groups = new Set(SETTING_FIELDS.map(groupOf));
  return [...groups]
    .flatMap((group) => [
      `## ${group}`,
      table(
        ['Setting', 'Default', 'Meaning', 'Environment variable'],
        SETTING_FIELDS.filter((field) => groupOf(field) === group).map(rowOf),
      ),
    ])
    .join('\n\n');
}

function groupOf({ path: [group = '', inner] }: SettingField): string {
  return inner === undefined ? 'General' : code(group);
}

function rowOf({ path, variable, schema }: SettingField): string[] {
  const name = path.join('.');
  if (schema.description === undefined)
    throw new Error(`The setting ${name} needs a .describe() for the manual.`);
  const fallback = schema.parse(undefined) as string | boolean | undefined;
  return [
    code(name),
    fallback === undefined ? '' : code(String(fallback)),
    schema.description,
    code(variable),
  ];
}
