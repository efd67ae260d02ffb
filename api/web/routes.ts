/** Serves the web page, which the build has made from `page/`. It holds no data: all of that comes from the API. */
import type { FastifyInstance } from 'fastify';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { sha256 } from '../../adapters/pki/digest';
import { DIST } from '../../adapters/system/installation';

const BUILT = join(DIST, 'page');

const FILES = [
  ['/', 'index.html', 'text/html'],
  ['/main.js', 'main.js', 'text/javascript'],
  ['/style.css', 'style.css', 'text/css'],
  ['/icon.svg', 'icon.svg', 'image/svg+xml'],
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
    app.get(url, { schema: { hide: true } }, async ({ headers }, reply) => {
      const content = await readFile(join(BUILT, file));
      // A help desk may be on a link as poor as a shop's, so the script is compressed and crosses it once.
      const etag = `W/"${sha256(content)}"`;
      void reply.headers({ ...HEADERS, etag, vary: 'accept-encoding' }).type(`${type}; charset=utf-8`);
      if (headers['if-none-match'] === etag) return reply.code(304).send();
      if (!/\bgzip\b(?!;q=0(,|$))/.test(String(headers['accept-encoding']))) return reply.send(content);
      return reply.header('content-encoding', 'gzip').send(await promisify(gzip)(content));
    });
  }
}
