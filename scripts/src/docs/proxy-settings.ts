/** A proxy's settings, from their table. */
import { SETTING_ENTRIES } from '../../../model/proxies/setting-schemas';
import { code, literal, table } from './markdown';

export function renderProxySettings(): string {
  const rows = SETTING_ENTRIES.filter(([, { input }]) => input).map(
    ([field, { flag, help, stored, container }]) => {
      const initial = stored.safeParse(undefined).data as string | number | boolean | object | undefined;
      return [
        code(field),
        flag === undefined ? '' : code(flag),
        initial === undefined || typeof initial === 'object' ? '' : code(String(initial)),
        literal(help),
        container ? 'yes' : '',
      ];
    },
  );
  return table(['JSON field', 'Flag', 'Default', 'Meaning', 'New container'], rows);
}
