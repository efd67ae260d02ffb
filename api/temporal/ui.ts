/** The Temporal UI, behind the web page's sign-in. */
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import type { NetConnectOpts } from 'node:net';
import { json, text } from 'node:stream/consumers';
import { exchange } from '../../adapters/system/http-exchange';
import { readCapped } from '../../adapters/system/streams';
import { BeachheadError, hasCode, messageOf, STATUS_OF } from '../../model/errors';
import { mayUse } from '../../model/fleet/permissions';
import { effectOfUiCall, ROUTE_OF_CALL, TEMPORAL_UI_PATH } from '../../model/fleet/temporal-calls';
import type { Services } from '../../services/services';
import { authorize, bearerDigest, requireToken } from '../authorization';
import { leaveUnread } from '../conventions';
import { authenticate } from '../operator/access';
import { cookieSessionOf } from '../operator/sessions';
import { detailsOfUiCall, MAX_CALL_BYTES } from './audit-details';
import { withSession } from './ui-document';

/**
 * The UI's scripts, styles and icons. No segment may be ".." or percent-encoded, so no match can reach the UI's API.
 */
const ASSET = /^\/((_app|css)(\/[\w-][\w.-]*)+|[\w-]+\.\w+)$/;

/** The only response headers that are passed on. In particular, the UI's cookies and CORS headers are dropped. */
const ANSWER_HEADERS = ['content-type', 'content-security-policy', 'content-disposition'];

const OUR_HEADERS = {
  'cache-control': 'no-store',
  'x-content-type-options': 'nosniff',
  'referrer-policy': 'no-referrer',
  'cross-origin-resource-policy': 'same-origin',
};

/** Satisfies the UI's CSRF check, which wants a matching cookie and header. Our own check has passed by this point. */
const REQUEST_HEADERS = {
  'content-type': 'application/json',
  cookie: '_csrf=passed',
  'x-csrf-token': 'passed',
};

export function temporalUiRoutes(app: FastifyInstance, parts: Services, target: NetConnectOpts): void {
  const { fleet } = parts;

  const ask = (
    reply: FastifyReply,
    method: string,
    path: string,
    body?: Buffer,
  ): Promise<IncomingMessage> => {
    // The UI keeps a request open while it waits for a workflow's next event.
    const hangUp = new AbortController();
    reply.raw.once('close', () => {
      hangUp.abort();
    });
    return exchange(target, { method, path, headers: REQUEST_HEADERS, signal: hangUp.signal }, body).catch(
      (error: unknown) => {
        if (hangUp.signal.aborted) reply.hijack();
        throw new BeachheadError('Unavailable', `The Temporal UI did not answer: ${messageOf(error)}`);
      },
    );
  };

  const serveApi = async (request: FastifyRequest, reply: FastifyReply): Promise<FastifyReply> => {
    const { method, url, ip: address, raw } = request;
    const token = await authenticate(fleet, request, reply);
    const body = await readCapped(raw, MAX_CALL_BYTES, 'The body');
    const recordOutcome = await authorize(parts, token, {
      route: ROUTE_OF_CALL[effectOfUiCall(method, url)],
      address,
      action: 'Use the Temporal UI',
      // The query may hold what was typed, such as the reason for a termination.
      request: `${method} ${url.replace(/\?.*/s, '').slice(0, 500)}`,
      ...detailsOfUiCall(url, body),
    });
    const answer = await ask(reply, method, url, body).catch(async (error: unknown) => {
      await recordOutcome({ status: STATUS_OF.Unavailable });
      throw error;
    });
    await recordOutcome({ status: answer.statusCode });
    // The request may have been open for a while, and its session may have ended meanwhile.
    if (method === 'GET') await authenticate(fleet, request, reply);
    // Hide the buttons that the token cannot use. `authorize` is what enforces the role.
    if (
      !mayUse(token, ROUTE_OF_CALL.changes) &&
      url.startsWith(`${TEMPORAL_UI_PATH}/api/v1/settings`) &&
      answer.statusCode === 200
    )
      return passOn(answer, reply).send({ ...((await json(answer)) as object), DisableWriteActions: true });
    return passOn(answer, reply).send(answer);
  };

  /** Serves the UI's files. A browser that follows a link cannot send the page key, so these must hold no data. */
  const serveFile = async (request: FastifyRequest, reply: FastifyReply): Promise<FastifyReply> => {
    const { url, ip: address, headers } = request;
    const digest = bearerDigest(headers.authorization) ?? (await cookieSessionOf(fleet, request));
    const token = await requireToken(fleet, digest).catch((error: unknown) => {
      if (!hasCode(error, 'Unauthorized')) throw error;
    });
    if (!token) return reply.headers(OUR_HEADERS).redirect(`/?next=${encodeURIComponent(url)}`);
    const attempt = { address, action: 'Use the Temporal UI', request: `GET ${TEMPORAL_UI_PATH}` };
    await authorize(parts, token, { ...attempt, route: ROUTE_OF_CALL.reads });

    const [path = ''] = url.slice(TEMPORAL_UI_PATH.length).split('?');
    if (path === '/render') {
      const answer = await renderMarkdown(reply, url);
      return passOn(answer, reply).send(answer);
    }
    const answer = await ask(reply, 'GET', TEMPORAL_UI_PATH + (ASSET.test(path) ? path : '/'));
    void passOn(answer, reply);
    if (answer.headers['content-type']?.startsWith('text/html')) {
      const { html, policy } = withSession(await text(answer));
      return reply.header('content-security-policy', policy).send(html);
    }
    // Let the browser cache the UI's hundreds of scripts, since authenticating each costs two reads of the store.
    if (path.startsWith('/_app/immutable/') && answer.statusCode === 200)
      void reply.header('cache-control', 'private, max-age=31536000, immutable');
    return reply.send(answer);
  };

  /** Some versions of the UI expect the path prefix twice here. Try both, and accept only a sandboxed response. */
  const renderMarkdown = async (reply: FastifyReply, url: string): Promise<IncomingMessage> => {
    for (const path of [url, TEMPORAL_UI_PATH + url]) {
      const answer = await ask(reply, 'GET', path);
      if (answer.headers['content-security-policy']?.includes('sandbox')) return answer;
      answer.destroy();
    }
    throw new BeachheadError('NotFound', 'This version of the Temporal UI does not render Markdown.');
  };

  void app.register(
    (scope, _, done) => {
      const schema = { hide: true };
      scope.removeAllContentTypeParsers();
      scope.addContentTypeParser('*', leaveUnread);
      scope.route({
        method: ['GET', 'POST', 'PUT', 'PATCH', 'DELETE'],
        url: '/api/*',
        schema,
        handler: serveApi,
      });
      for (const url of ['', '/*']) scope.get(url, { schema }, serveFile);
      done();
    },
    { prefix: TEMPORAL_UI_PATH },
  );
}

/** Listens on the Temporal UI's usual port, and redirects to our address for the UI, so that old links keep working. */
export function createRedirector(uiUrl: string): Server {
  return createServer(({ url = '' }, response) => {
    response.writeHead(302, { location: uiUrl + (url.startsWith('/') ? url : '/') }).end();
  });
}

function passOn({ statusCode = 502, headers }: IncomingMessage, reply: FastifyReply): FastifyReply {
  const kept = Object.entries(headers).filter(([name]) => ANSWER_HEADERS.includes(name));
  return reply.code(statusCode).headers({ ...Object.fromEntries(kept), ...OUR_HEADERS });
}
