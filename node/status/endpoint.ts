import { createServer } from 'node:http';
import type { Log } from '../../adapters/system/log';
import { fired } from '../../adapters/system/waiting';
import { messageOf } from '../../model/errors';
import { STATUS_PORT, type HostReport } from '../../model/sites/engine';

/**
 * Serves the node's status on loopback, even with no link to the server. A port in use is only logged, since the node
 * works without this endpoint.
 */
export async function serveStatus(
  describe: () => Promise<HostReport>,
  log: Log,
  stop: AbortSignal,
): Promise<void> {
  const server = createServer(({ method, url, headers }, response) => {
    const answer = (status: number, body: object): void => {
      response
        .writeHead(status, { 'content-type': 'application/json' })
        .end(`${JSON.stringify(body, null, 2)}\n`);
    };
    // Check the Host header against DNS rebinding, by which a web page makes its own name resolve to loopback.
    const local = /^(localhost|127\.0\.0\.1)(:\d+)?$/.test(headers.host ?? '');
    if (method !== 'GET' || url !== '/status' || !local) {
      answer(404, {
        error: { code: 'NotFound', message: `The one route is GET http://127.0.0.1:${STATUS_PORT}/status.` },
      });
      return;
    }
    describe().then(
      (report) => {
        answer(200, report);
      },
      (error: unknown) => {
        answer(503, { error: { code: 'Unavailable', message: messageOf(error) } });
      },
    );
  });
  server.on('error', (error) => {
    log.warn(`There is no status endpoint: ${error.message}`);
  });
  server.listen(STATUS_PORT, '127.0.0.1');
  await fired(stop);
  server.close();
}
