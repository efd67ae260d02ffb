/** The page's own addresses, such as `#/node/shop1?tab=logs`, and those of the API. */
import { attempt } from '../../../../model/errors';

export type Query = Partial<Record<string, string>>;

export interface Place {
  page: string;
  name: string;
  query: Query;
}

export function placeOf(hash: string): Place {
  const [path = '', ...search] = hash.split('?');
  const [, page = '', name = ''] = path.split('/');
  return {
    page,
    name: attempt(() => decodeURIComponent(name)) ?? name,
    query: Object.fromEntries(new URLSearchParams(search.join('?'))),
  };
}

/** Leaves out what is empty. */
export function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return given.length > 0 ? `${path}?${String(new URLSearchParams(given))}` : path;
}

export function addressOf(page: string, name = '', query: Query = {}): string {
  return withQuery(`#/${page}${name && `/${encodeURIComponent(name)}`}`, query);
}

/** An id can be used again, so the address names the run wherever that is known. */
export function addressOfOperation({ id, run }: { id: string; run?: string }): string {
  return addressOf('operation', id, { run });
}

/** For a path of the API: pathOf`/nodes/${name}/logs` keeps a name with "/" or "?" in its own segment. */
export function pathOf(parts: TemplateStringsArray, ...names: string[]): string {
  return String.raw(parts, ...names.map(encodeURIComponent));
}
