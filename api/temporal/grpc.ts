/** The embedded Temporal's port for the `temporal` CLI and the SDKs. It takes an API token as the API key. */
import { once } from 'node:events';
import {
  connect,
  constants,
  createServer,
  type ClientHttp2Session,
  type Http2Server,
  type Http2Session,
  type IncomingHttpHeaders,
  type ServerHttp2Stream,
} from 'node:http2';
import { connect as dial, type NetConnectOpts } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { readCapped } from '../../adapters/system/streams';
import { BeachheadError, hasCode, messageOf, STATUS_OF, type ErrorCode } from '../../model/errors';
import { GRPC_CALLS, ROUTE_OF_CALL } from '../../model/fleet/temporal-calls';
import { quoted } from '../../model/values/text';
import type { Services } from '../../services/services';
import { authorize, bearerDigest, requireToken } from '../authorization';
import { detailsOfGrpcCall, MAX_CALL_BYTES } from './audit-details';

const UNAVAILABLE = 14;

const GRPC_STATUS_OF: Partial<Record<ErrorCode, number>> = {
  Refused: 7,
  Revoked: 7,
  TooLarge: 8,
  Conflict: 9,
  Unauthorized: 16,
};

/** For the audit trail, by gRPC status. */
const HTTP_STATUSES = [200, 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401];

/** A gRPC response. An error has only `headers`, which then carry its status. */
interface Answer {
  headers: IncomingHttpHeaders;
  body: Buffer;
  trailers?: IncomingHttpHeaders;
}

export function createGrpcProxy(parts: Pick<Services, 'fleet' | 'log'>, target: NetConnectOpts): Http2Server {
  let upstream: ClientHttp2Session | undefined;
  const temporal = (): ClientHttp2Session => {
    // Temporal ends each connection after a few minutes.
    if (!upstream || upstream.closed || upstream.destroyed)
      upstream = connect('http://temporal', { createConnection: () => dial(target) }).on(
        'error',
        () => undefined,
      );
    return upstream;
  };

  const serve = async (
    stream: ServerHttp2Stream,
    { authorization, ...headers }: IncomingHttpHeaders,
    { address, recorded }: Peer,
  ): Promise<Answer> => {
    const digest = bearerDigest(authorization);
    const token = await requireToken(parts.fleet, digest);
    const path = headers[':path'] ?? '';
    const kind = GRPC_CALLS.get(path);
    if (!kind)
      throw new BeachheadError('Refused', `Beachhead passes no call of ${quoted(path)} to Temporal.`);

    // Stopping at the limit must leave the stream open, to carry the refusal.
    const body = await readCapped(stream.iterator({ destroyOnReturn: false }), MAX_CALL_BYTES, 'The request');
    const call = `${token.name} ${path}`;
    const recordOutcome = await authorize(parts, token, {
      route: ROUTE_OF_CALL[kind],
      // A worker polls all day, so each of its calls is audited only the first time on a connection.
      isRepeat: kind === 'works' && recorded.has(call),
      address,
      action: 'Call Temporal',
      request: `gRPC ${path.slice(path.lastIndexOf('/') + 1)}`,
      ...(kind === 'changes' && detailsOfGrpcCall(path, body)),
    });
    recorded.add(call);

    const answer = await forward(temporal(), stream, headers, body).catch(async (error: unknown) => {
      await recordOutcome({ status: STATUS_OF.Unavailable });
      throw new BeachheadError('Unavailable', `Temporal did not answer: ${messageOf(error)}`);
    });
    await recordOutcome({
      status: HTTP_STATUSES[Number((answer.trailers ?? answer.headers)['grpc-status'])],
    });
    // A poll stays open for a minute, and its token may have expired or been revoked meanwhile.
    if (kind !== 'changes') await requireToken(parts.fleet, digest);
    return answer;
  };

  const server = createServer().on('close', () => upstream?.destroy());
  return server.on('session', (session: Http2Session) => {
    const peer = { address: session.socket.remoteAddress ?? '', recorded: new Set<string>() };
    session.on('stream', (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => {
      stream.on('error', () => undefined);
      serve(stream, headers, peer)
        .catch((error: unknown) => {
          if (!(error instanceof BeachheadError) && !stream.closed)
            parts.log.warn({ err: error }, 'A call to Temporal failed');
          return refusal(error);
        })
        .then((answer) => {
          respond(stream, answer);
        })
        // The caller has hung up.
        .catch(() => stream.destroy());
    });
  });
}

/** One connection. */
interface Peer {
  address: string;
  /** The calls made on this connection so far, each as a token's name and a path. */
  recorded: Set<string>;
}

async function forward(
  temporal: ClientHttp2Session,
  stream: ServerHttp2Stream,
  headers: IncomingHttpHeaders,
  body: Buffer,
): Promise<Answer> {
  if (stream.closed) throw new Error('The caller has hung up.');
  const call = temporal.request(headers).end(body);
  // Cancel the call if the client hangs up, or an abandoned poll would take a task that no worker runs.
  stream.once('close', () => {
    call.close(constants.NGHTTP2_CANCEL);
  });
  const answer: Omit<Answer, 'body'> = { headers: {} };
  call.on('response', (fields) => (answer.headers = fields));
  call.on('trailers', (fields: IncomingHttpHeaders) => (answer.trailers = fields));
  const [content] = await Promise.all([buffer(call), once(call, 'close')]);
  if (!('grpc-status' in (answer.trailers ?? answer.headers))) throw new Error('It has hung up.');
  return { ...answer, body: content };
}

function refusal(error: unknown): Answer {
  const known = error instanceof BeachheadError ? error : undefined;
  const message = known?.message ?? 'The server failed unexpectedly. Its log has the cause.';
  const advice = hasCode(error, 'Unauthorized') ? ' Give a token as the API key.' : '';
  const headers = {
    'content-type': 'application/grpc',
    'grpc-status': String((known && GRPC_STATUS_OF[known.code]) ?? UNAVAILABLE),
    'grpc-message': encodeURI(message + advice),
  };
  return { headers, body: Buffer.alloc(0) };
}

function respond(stream: ServerHttp2Stream, { headers, body, trailers }: Answer): void {
  if (!trailers) {
    stream.respond(headers, { endStream: true });
    // What the caller has yet to send of a refused request would otherwise hold the stream open.
    stream.close();
    return;
  }
  stream.respond(headers, { waitForTrailers: true });
  stream.once('wantTrailers', () => {
    stream.sendTrailers(trailers);
  });
  stream.end(body);
}
