/** How the proxy's worker has the cache do things: JSON over a socket that only the two can reach. */
import type { RequestListener } from 'node:http';
import { json } from 'node:stream/consumers';
import { Client } from 'undici';
import { BeachheadError, isErrorCode, messageOf } from '../model/errors';
import type { Purged, Survey } from '../model/proxies/jobs';
import type { CacheReport, Faults, ParentState } from '../model/proxies/status';
import type { ParentTrust } from '../model/sites/gateway';
import type { WarmJob } from './cache/warming';
import { FILES } from './layout';

interface Calls {
  report: { input: { since: number }; output: CacheReport & { faults: Faults } };
  /** Unlike a report, this asks the parent nothing. */
  conditions: { input: object; output: { parent: ParentState; faults: Faults } };
  survey: { input: WarmJob; output: Survey };
  fill: { input: WarmJob; output: Survey };
  /** Returns when the site's bandwidth cap allows this many bytes. Cache warming shares the same cap. */
  pace: { input: { bytes: number; rate: number }; output: unknown };
  trust: { input: ParentTrust; output: unknown };
  purge: { input: { path: string }; output: Purged };
}

/** The signal fires when the caller hangs up. */
export type ControlHandlers = {
  [Name in keyof Calls]: (input: Calls[Name]['input'], signal: AbortSignal) => Promise<Calls[Name]['output']>;
};

interface Outcome {
  output?: unknown;
  error?: { code: string; message: string };
}

export function controlListener(handlers: ControlHandlers): RequestListener {
  return (request, response) => {
    const hungUp = new AbortController();
    response.once('close', () => {
      hungUp.abort();
    });
    const handler = handlers[(request.url ?? '').slice(1) as keyof Calls];
    void json(request)
      .then(async (input): Promise<Outcome> => ({ output: await handler(input as never, hungUp.signal) }))
      .catch((error: unknown) => ({
        error: {
          code: error instanceof BeachheadError ? error.code : 'Unavailable',
          message: messageOf(error),
        },
      }))
      .then((outcome) => response.end(JSON.stringify(outcome)));
  };
}

export async function askCache<Name extends keyof Calls>(
  name: Name,
  input: Calls[Name]['input'],
  signal?: AbortSignal,
): Promise<Calls[Name]['output']> {
  const client = new Client('http://cache', { socketPath: FILES.controlSocket, headersTimeout: 0 });
  const { output, error } = await client
    .request({ method: 'POST', path: `/${name}`, body: JSON.stringify(input), signal })
    .then(({ body }) => body.json() as Promise<Outcome>)
    .catch((cause: unknown) => {
      throw new BeachheadError('Unavailable', `The cache does not answer: ${messageOf(cause)}`);
    })
    .finally(() => client.destroy());
  if (error) throw new BeachheadError(isErrorCode(error.code) ? error.code : 'Internal', error.message);
  return output;
}
