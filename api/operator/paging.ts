import type { FastifyRequest } from 'fastify';
import type { Page } from '../../model/views';

interface Reply {
  header(name: string, value: string): unknown;
}

/** The body stays a plain list, and a Link header has the next page's address. */
export function sendPage<Item>(request: FastifyRequest, reply: Reply, { items, next }: Page<Item>): Item[] {
  if (next !== undefined) {
    const { pathname, searchParams } = new URL(request.url, 'http://server');
    searchParams.set('page', next);
    reply.header('link', `<${pathname}?${searchParams.toString()}>; rel="next"`);
  }
  return items;
}
