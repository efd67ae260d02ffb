/** The API's error codes, by HTTP status. */
import { STATUS_OF } from '../../../model/errors';
import { code, table } from './markdown';

export function renderErrorCodes(): string {
  const codes = Object.entries(STATUS_OF);
  const rows = [...new Set(Object.values(STATUS_OF))].map((status) => [
    String(status),
    codes
      .filter(([, each]) => each === status)
      .map(([name]) => code(name))
      .join(', '),
  ]);
  return table(['Status', 'Codes'], rows);
}
