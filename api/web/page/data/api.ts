/** Calls to the server. Each fails with a `BeachheadError`. */
import { BeachheadError, isErrorCode } from '../../../../model/errors';
import { PAGE_HEADER, PAGE_KEY_ITEM } from '../../../../model/fleet/page-key';
import { shared } from './shared';

/** The server, or a reverse proxy in its place, gave no answer of ours. */
export class NoAnswer extends BeachheadError {
  constructor() {
    super('Unavailable', 'The server does not answer.');
  }
}

/** Set to each refusal for want of a session. */
export const unauthorized = shared<BeachheadError | undefined>(undefined);

export interface Reply<Value> {
  status: number;
  value: Value;
  /** What to give as `page` for the next part of a list. */
  nextPage?: string;
}

interface Options {
  body?: object;
  signal?: AbortSignal;
}

async function send(method: string, path: string, { body, signal }: Options = {}): Promise<Response> {
  const headers = {
    [PAGE_HEADER]: localStorage.getItem(PAGE_KEY_ITEM) ?? 'none',
    ...(body && { 'content-type': 'application/json' }),
  };
  const request = { method, headers, signal, body: body && JSON.stringify(body) };
  const response = await fetch(`api/v1${path}`, request).catch(noAnswer);
  if (response.ok) return response;
  const { error } = (await response.json().catch(noAnswer)) as { error?: { code: string; message: string } };
  if (!isErrorCode(error?.code)) return noAnswer();
  const refusal = new BeachheadError(error.code, error.message);
  if (refusal.code === 'Unauthorized') unauthorized.set(refusal);
  throw refusal;
}

function noAnswer(): never {
  throw new NoAnswer();
}

export async function exchange<Value>(
  method: string,
  path: string,
  options?: Options,
): Promise<Reply<Value>> {
  const response = await send(method, path, options);
  const [, next] = /<[^>?]*\?([^>]*)>; rel="next"/.exec(response.headers.get('link') ?? '') ?? [];
  return {
    status: response.status,
    value: (await response.json().catch(noAnswer)) as Value,
    nextPage: new URLSearchParams(next).get('page') ?? undefined,
  };
}

export async function call<Value>(method: string, path: string, options?: Options): Promise<Value> {
  return (await exchange<Value>(method, path, options)).value;
}

/** A plain link could not send the page's key, and would save a refusal as if it were the file. */
export async function download(path: string): Promise<void> {
  const response = await send('GET', path);
  const [, name = ''] = /filename="(.+)"/.exec(response.headers.get('content-disposition') ?? '') ?? [];
  save(name, await response.blob().catch(noAnswer));
}

export function save(name: string, content: Blob | string): void {
  const link = document.createElement('a');
  link.download = name;
  link.href = URL.createObjectURL(new Blob([content]));
  link.click();
  URL.revokeObjectURL(link.href);
}
