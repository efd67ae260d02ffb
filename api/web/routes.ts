/** Serves the web page, which the build has made from `page/`. It holds no data: all of that comes from the API. */
import type { FastifyInstance } from 'fastify';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { DIST } from '../../adapters/system/installation';

const BUILT = join(DIST, 'page');

const FILES = [
  ['/', 'index.html', 'text/html'],
  ['/main.js', 'main.js', 'text/javascript'],
  ['/style.css', 'style.css', 'text/css'],
] as const;

const HEADERS = {
  'content-security-policy':
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cache-control': 'no-cache',
};

export function pageRoutes(app: FastifyInstance): void {
  for (const [url, file, type] of FILES) {
    app.get(url, { schema: { hide: true } }, async (_, reply) =>
      reply
        .headers(HEADERS)
        .type(`${type}; charset=utf-8`)
        .send(await readFile(join(BUILT, file))),
    );
  }
}
