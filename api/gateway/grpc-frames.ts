/** The framing of a gRPC call that has one message each way. */
import { gunzipSync } from 'node:zlib';
import { tooLarge } from '../../adapters/system/streams';
import { BeachheadError } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';

const FRAME_HEADER = 5;

export function unframe(body: Buffer): Buffer {
  if (body.length < FRAME_HEADER || body.readUInt32BE(1) !== body.length - FRAME_HEADER) {
    throw new BeachheadError('InvalidInput', 'The request must be one gRPC message.');
  }
  const message = body.subarray(FRAME_HEADER);
  if (body[0] === 0) return message;
  try {
    return gunzipSync(message, { maxOutputLength: MAX_BYTES.workerCall });
  } catch {
    throw tooLarge('The request is not gzip, or once inflated it', MAX_BYTES.workerCall);
  }
}

export function frame(message: Uint8Array): Buffer {
  const header = Buffer.alloc(FRAME_HEADER);
  header.writeUInt32BE(message.length, 1);
  return Buffer.concat([header, message]);
}
