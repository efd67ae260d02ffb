/** Bounds what the routes that take a fleet file can cost the server before the file is even read. */
import { Semaphore, withTimeout } from 'async-mutex';
import type { FastifyRequest } from 'fastify';
import { Transform } from 'node:stream';
import { BeachheadError, invalid } from '../../model/errors';
import { FLEET_FILES_AT_ONCE } from '../../model/limits';
import { MINUTE } from '../../model/values/quantities';
import type { Routes } from './routes';

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const MAX_BYTES_OUTSIDE_STRINGS = 1024;

const signals = new WeakMap<FastifyRequest, AbortSignal>();

/** Aborts when the client of an admitted request has gone. Its place is then free, so its work must stop. */
export function signalOf(request: FastifyRequest): AbortSignal | undefined {
  return signals.get(request);
}

/** Lets a few requests at a time into the route at `path`. The others wait with their bodies unread. */
export function admitInTurns(app: Routes, path: string): void {
  const busy = new BeachheadError(
    'RateLimited',
    'The server is busy with other fleet files. Try again later.',
  );
  const places = withTimeout(new Semaphore(FLEET_FILES_AT_ONCE), MINUTE, busy);

  app.addHook('preParsing', async (request, reply, body) => {
    if (request.routeOptions.url !== app.prefix + path) return body;
    const [, release] = await places.acquire();
    const gone = new AbortController();
    signals.set(request, gone.signal);
    // An upload that stalls would otherwise keep its place for ever.
    const deadline = setTimeout(() => request.raw.complete || request.raw.destroy(), 5 * MINUTE);
    const leave = (): void => {
      clearTimeout(deadline);
      gone.abort(new BeachheadError('Refused', 'The client has gone.'));
      release();
    };
    if (reply.raw.destroyed) leave();
    else reply.raw.once('close', leave);
    return body.pipe(onlyStrings());
  });
}

/** JSON is parsed on the main thread. One long string is quick to parse, but millions of values take seconds. */
function onlyStrings(): Transform {
  let inString = false;
  let escaped = false;
  let outside = 0;
  return new Transform({
    transform(chunk: Buffer, _, done) {
      for (let index = 0; index < chunk.length; index++) {
        if (escaped) escaped = false;
        else if (chunk[index] === QUOTE) inString = !inString;
        else if (inString) escaped = chunk[index] === BACKSLASH;
        else outside++;
      }
      if (outside <= MAX_BYTES_OUTSIDE_STRINGS) done(null, chunk);
      else done(invalid('input: must be JSON that has the text of the file in its field "file"'));
    },
  });
}
