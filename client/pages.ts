import { exchange } from './api';

/** Reads a list page by page, until it has `limit` items or there are no more. */
export async function readPages<Item>(
  path: string,
  query: Record<string, string> & { limit: string },
): Promise<Item[]> {
  const items: Item[] = [];
  let next: string | undefined = `${path}?${String(new URLSearchParams(query))}`;
  do {
    const { content, headers } = await exchange('GET', next);
    items.push(...(JSON.parse(String(content)) as Item[]));
    [, next] = /^<\/api\/v1(.+)>; rel="next"$/.exec(String(headers.link)) ?? [];
  } while (next !== undefined && items.length < Number(query.limit));
  return items.slice(0, Number(query.limit));
}
