import {
  OPERATIONS,
  partsOfRoute,
  type AnswerOf,
  type FormOf,
  type RoutedType,
} from '../model/operations/table';
import { callApi, segment } from './api';

/** Fields as the user gave them. The server validates their values. */
export type Given<Type extends RoutedType> = Partial<Record<keyof FormOf<Type>, unknown>>;

export function startOperation<Type extends RoutedType>(
  type: Type,
  given: Given<Type>,
): Promise<AnswerOf<Type>> {
  const { method, path, parameters } = partsOfRoute(OPERATIONS[type].route ?? '');
  const fields = given as Record<string, unknown>;
  const address = path.replace(/:(\w+)/g, (_, name: string) => segment(name, String(fields[name])));
  const rest = Object.entries(fields).filter(
    ([name, value]) => !parameters.includes(name) && value !== undefined,
  );
  if (method !== 'DELETE') return callApi(method, address, Object.fromEntries(rest));
  const query = new URLSearchParams(Object.fromEntries(rest.map(([name, value]) => [name, String(value)])));
  return callApi(method, query.size > 0 ? `${address}?${query.toString()}` : address);
}
