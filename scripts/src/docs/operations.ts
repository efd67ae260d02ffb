/** The operations that may be started by hand, from their table. */
import { z } from 'zod';
import { OPERATIONS } from '../../../model/operations/table';
import { proxyRequest } from '../../../model/proxies/record';
import { code, literal, table } from './markdown';

export function renderOperations(): string {
  const rows = Object.entries(OPERATIONS).flatMap(([type, { description, input, route, command }]) => {
    if (command === undefined) return [];
    const { properties = {}, required = [] } = z.toJSONSchema(input, { io: 'input' });
    const optional = Object.keys(properties).filter(
      (field) => !required.includes(field) && field !== 'resume',
    );
    const fields = [
      listOf(required),
      input === proxyRequest ? "[A proxy's settings](proxy.md#settings)" : listOf(optional),
    ];
    return [[code(type), literal(description), ...fields, code(command), route ? code(route) : '']];
  });
  return table(['Type', 'Purpose', 'Required input', 'Optional input', 'Command', 'Route'], rows);
}

function listOf(fields: string[]): string {
  return fields.map(code).join(', ');
}
