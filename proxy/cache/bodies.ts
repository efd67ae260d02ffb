/** Looks at the start of a reply's body, and undoes an encoding that the proxy did not ask for. */
import { pipeline, Readable, type Transform } from 'node:stream';
import { constants, createBrotliDecompress, createUnzip, gunzipSync } from 'node:zlib';
import { attempt } from '../../model/errors';
import {
  formOf,
  isGzip,
  isOwnCompression,
  SIGNATURE_LENGTH,
  START_LENGTH,
  type BodyForm,
} from '../../model/proxies/cache/content';
import { single, type Headers } from '../../model/proxies/cache/requests';

export interface FileReply {
  statusCode: number;
  headers: Headers;
  body: Readable;
  /** Only of a GET that got 200. */
  form?: BodyForm;
}

const DECODERS: Partial<Record<string, () => Transform>> = {
  gzip: createUnzip,
  'x-gzip': createUnzip,
  deflate: createUnzip,
  br: createBrotliDecompress,
};

/** Takes the reply to a GET that got 200. Throws if the body breaks off before its form is known. */
export async function examined(path: string, reply: FileReply): Promise<FileReply & { start: Buffer }> {
  const plain = await decoded(path, reply);
  // A filter that scans a download may send only a few bytes until it is done.
  let start = await peek(plain.body, SIGNATURE_LENGTH);
  if (formOf(path, start) !== 'right') start = await peek(plain.body, START_LENGTH);
  return { ...plain, start, form: formOf(path, start) };
}

export function textReply(statusCode: number, text: string): FileReply {
  return { statusCode, headers: { 'content-type': 'text/plain' }, body: Readable.from([`${text}\n`]) };
}

async function decoded(path: string, reply: FileReply): Promise<FileReply> {
  const encoding = single(reply.headers['content-encoding'])?.toLowerCase() ?? 'identity';
  if (encoding === 'identity') return reply;
  const start = await peek(reply.body, START_LENGTH);
  const headers = { ...reply.headers };
  delete headers['content-encoding'];
  const unzipped = attempt(() => gunzipSync(start, { finishFlush: constants.Z_SYNC_FLUSH }));
  const decoder = DECODERS[encoding];
  const isAsPublished = isGzip(start)
    ? isOwnCompression(path, unzipped ?? Buffer.alloc(0))
    : encoding.endsWith('gzip') || (!decoder && formOf(path, start) === 'right');
  if (isAsPublished) return { ...reply, headers };
  if (!decoder) return reply;
  delete headers['content-length'];
  return { ...reply, headers, body: pipeline(reply.body, decoder(), () => undefined) };
}

/** At least `length` bytes, or all if there are fewer. They stay in the stream. */
function peek(body: Readable, length: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const done = (start: Buffer): void => {
      body.off('readable', look).off('end', ended).off('error', reject);
      resolve(start);
    };
    const ended = (): void => {
      done(Buffer.alloc(0));
    };
    const look = (): void => {
      const start = body.read(length) as Buffer | null;
      if (start === null) return;
      body.unshift(start);
      done(start);
    };
    if (body.errored) reject(body.errored);
    else if (body.readableEnded) ended();
    else body.on('readable', look).on('end', ended).on('error', reject);
  });
}
