/**
 * The two ends of a tunnel. Each piece of data follows its length, in four bytes, and a length of 0 ends one direction.
 * The connection's own end would not do for that: it looks the same as a cut, and HTTP proxies drop a half-closed one.
 */
import type { Socket } from 'node:net';
import { finished, Transform, type Readable, type TransformCallback, type Writable } from 'node:stream';
import { BeachheadError } from '../../model/errors';
import { MINUTE } from '../../model/values/quantities';

const HEADER_BYTES = 4;

/** Prepares an upgraded connection. Its probes keep a NAT from forgetting a quiet tunnel, and find a dead one. */
export function asTunnelWire(socket: Socket): Socket {
  socket.allowHalfOpen = true;
  // Whoever takes the socket over sees its failure as a close.
  socket.on('error', () => undefined);
  return socket.setTimeout(0).setNoDelay().setKeepAlive(true, MINUTE);
}

/** Sends `input` and receives into `output`. Resolves when both directions have ended, and rejects if either is cut. */
export async function carry(wire: Socket, input: Readable, output: Writable): Promise<void> {
  const framer = new Transform({
    transform: (data: Buffer, _, done) => {
      done(null, data.length > 0 ? frameOf(data) : undefined);
    },
    flush: (done) => {
      done(null, frameOf(Buffer.alloc(0)));
    },
  });
  const unframer = new Unframer();
  input.pipe(framer).pipe(wire, { end: false });
  wire.pipe(unframer, { end: false }).pipe(output);

  try {
    await new Promise<void>((resolve, reject) => {
      for (const stream of [input, output, unframer]) stream.on('error', reject);
      finished(input, { writable: false }, (error) => {
        if (error) reject(error);
      });
      // The other end closes only after it has had our last frame, and has sent its own.
      finished(wire, { writable: false }, () => {
        unframer.end(() => {
          if (!unframer.hasEnded || !framer.readableEnded) reject(cut());
        });
      });
      const sent = new Promise((done) => framer.once('end', done));
      finished(output, { readable: false }, (error) => {
        if (error) reject(error);
        else void sent.then(resolve.bind(undefined, undefined));
      });
    });
  } catch (error) {
    wire.destroy();
    throw error;
  }
  wire.end();
}

function frameOf(data: Buffer): Buffer {
  const frame = Buffer.allocUnsafe(HEADER_BYTES + data.length);
  frame.writeUInt32BE(data.length);
  data.copy(frame, HEADER_BYTES);
  return frame;
}

/** Passes data on as it comes, so a frame that claims to be huge takes no memory. */
class Unframer extends Transform {
  hasEnded = false;
  private headerRead = 0;
  private length = 0;

  override _transform(chunk: Buffer, _: unknown, done: TransformCallback): void {
    for (let at = 0; at < chunk.length && !this.hasEnded;) {
      if (this.headerRead < HEADER_BYTES) {
        this.length = this.length * 256 + chunk.readUInt8(at++);
        this.hasEnded = ++this.headerRead === HEADER_BYTES && this.length === 0;
        if (this.hasEnded) this.push(null);
        continue;
      }
      const data = chunk.subarray(at, at + this.length);
      at += data.length;
      this.length -= data.length;
      if (this.length === 0) this.headerRead = 0;
      this.push(data);
    }
    done();
  }

  /** Without this, a cut would end the output as if all had arrived. */
  override _flush(done: TransformCallback): void {
    done(this.hasEnded ? null : cut());
  }
}

function cut(): BeachheadError {
  return new BeachheadError(
    'Unavailable',
    'The tunnel was cut: the service reset it, the link or the server went down, or access has ended. Open it again to see which.',
  );
}
