import { once } from 'node:events';
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import type { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { BeachheadError, isErrorCode, messageOf, type ErrorFacts } from '../model/errors';
import type { Method } from '../model/operations/routes';
import { isTlsFailure } from '../model/sites/link-failures';
import type { Connection } from './connection';
import { findServer } from './find-server';

export interface Upload {
  content: Readable | Buffer;
  size: number;
}

export async function callApi<Result>(
  method: Method,
  path: string,
  body?: object,
  server?: Connection,
): Promise<Result> {
  const json = body && Buffer.from(JSON.stringify(body));
  return JSON.parse((await exchange(method, path, json, server)).content.toString()) as Result;
}

export async function send(method: Method, path: string, body?: Buffer | Upload): Promise<Buffer> {
  return (await exchange(method, path, body)).content;
}

/** Without `server`, it is looked up for each call, since one that restarts may come back on another port. */
export async function exchange(
  method: Method,
  path: string,
  body?: Buffer | Upload,
  server?: Connection,
): Promise<{ content: Buffer; headers: IncomingHttpHeaders }> {
  const { url, token, ca } = server ?? (await findServer());
  const { request } = await (url.startsWith('https:') ? import('node:https') : import('node:http'));
  const isJson = Buffer.isBuffer(body);
  const headers = {
    authorization: `Bearer ${token}`,
    ...(body && {
      'content-type': isJson ? 'application/json' : 'application/octet-stream',
      'content-length': isJson ? body.length : body.size,
    }),
  };

  let response: IncomingMessage;
  let content: Buffer;
  try {
    const outgoing = request(`${url}/api/v1${path}`, { method, headers, ca, agent: false, timeout: 150_000 });
    outgoing.on('timeout', () => outgoing.destroy(new Error('it does not answer')));
    const sent = isJson ? body : body?.content;
    if (sent === undefined || Buffer.isBuffer(sent)) outgoing.end(sent);
    else sent.pipe(outgoing);
    [response] = (await once(outgoing, 'response')) as [IncomingMessage];
    outgoing.on('error', () => undefined);
    content = await buffer(response);
    outgoing.destroy();
  } catch (error) {
    throw unreachable(url, error);
  }
  const { statusCode: status = 0 } = response;
  if (status >= 300) throw errorIn(content, `${url} answered ${status}, and not as a Beachhead server does.`);
  return { content, headers: response.headers };
}

export function unreachable(url: string, error: unknown): BeachheadError {
  const advice = isTlsFailure(error)
    ? 'Set BEACHHEAD_CA to a file with the fleet CA, which "beachhead cert root fleet" prints on the server. If you signed in with "beachhead login", do that again.'
    : 'Is "beachhead server" running?';
  return new BeachheadError(
    'Unavailable',
    `Cannot reach the server at ${url} (${messageOf(error)}). ${advice}`,
  );
}

export function errorIn(content: Buffer, fallback: string): BeachheadError {
  try {
    const { error } = JSON.parse(content.toString()) as {
      error: { code: string; message: string } & ErrorFacts;
    };
    return new BeachheadError(isErrorCode(error.code) ? error.code : 'Internal', error.message, {
      part: error.part,
    });
  } catch {
    return new BeachheadError('Unavailable', fallback);
  }
}
