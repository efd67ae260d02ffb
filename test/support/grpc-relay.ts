import type { ClientHttp2Session, IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import { buffer } from 'node:stream/consumers';

/** A gRPC call's framed message, and its status. */
export interface Answer {
  body: Buffer;
  trailers: object;
}

type Handler = (call: {
  headers: IncomingHttpHeaders;
  stream: ServerHttp2Stream;
  body: Buffer;
  forward: (changedHeaders?: object) => Promise<Answer>;
}) => Promise<Answer> | Answer;

/** Gives a listener for a server's "stream" events, which has `handle` answer each call or pass it on. */
export function relayTo(upstream: ClientHttp2Session, handle: Handler) {
  return async (stream: ServerHttp2Stream, headers: IncomingHttpHeaders) => {
    stream.on('error', () => undefined);
    try {
      // Reading to the end must leave the stream open for the answer.
      const body = await buffer(stream.iterator({ destroyOnReturn: false }));
      const forward = async (changedHeaders = {}) => {
        const call = upstream.request({ ...headers, ...changedHeaders, ':scheme': 'http' }).end(body);
        const trailers = {};
        const keepStatus = (fields) =>
          Object.assign(
            trailers,
            Object.fromEntries(
              Object.entries(fields).filter(([name]) => /^grpc-(status|message)/.test(name)),
            ),
          );
        call.on('response', keepStatus).on('trailers', keepStatus);
        stream.on('close', () => call.close(8));
        return { body: await buffer(call), trailers };
      };
      const answer = await handle({ headers, stream, body, forward });
      stream.respond(
        { 'content-type': 'application/grpc', 'grpc-encoding': 'gzip' },
        { waitForTrailers: true },
      );
      stream.on('wantTrailers', () => stream.sendTrailers(answer.trailers)).end(answer.body);
    } catch {
      // Either end has hung up.
      stream.destroy();
    }
  };
}
