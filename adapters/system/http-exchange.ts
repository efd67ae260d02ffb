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
  // A failure after the answer has begun reaches whoever reads that.
  outgoing.on('error', () => undefined).end(body);
  const [response] = (await once(outgoing, 'response')) as [IncomingMessage];
  return response;
}
