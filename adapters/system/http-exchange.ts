import { once } from 'node:events';
import { request, type IncomingMessage, type RequestOptions } from 'node:http';
import { connect, type NetConnectOpts } from 'node:net';

/** One plain HTTP request. Unlike `fetch`, it reaches Unix sockets and the ports that browsers refuse. */
export async function exchange(
  target: NetConnectOpts,
  options: Pick<RequestOptions, 'method' | 'path' | 'headers' | 'signal'>,
  body?: Buffer,
): Promise<IncomingMessage> {
  const outgoing = request({ ...options, createConnection: () => connect(target) });
  // An error after the response has begun is reported on the response stream, and must not end the process.
  outgoing.on('error', () => undefined).end(body);
  const [response] = (await once(outgoing, 'response')) as [IncomingMessage];
  return response;
}
