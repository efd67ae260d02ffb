/**
 * Binary deltas. Node 20 has no zstd, whose --patch-from would do this, and npm's pure JavaScript codecs hold each byte
 * in an array element of its own.
 *
 * A delta is Brotli of: the number of instructions, the instructions, and the literal bytes. An instruction is three
 * 32-bit numbers: how many literal bytes to take, how far to move in the base, and how many bytes to copy from there.
 */
import { setImmediate } from 'node:timers/promises';
import { promisify } from 'node:util';
import { brotliCompress, brotliDecompress, constants } from 'node:zlib';

/** The shortest run of bytes that is looked for. The base is indexed at every STRIDE bytes. */
const WINDOW = 32;
const STRIDE = 16;
const FACTOR = 0x01000193;
const OLDEST_FACTOR = Array.from({ length: WINDOW }).reduce<number>((power) => Math.imul(power, FACTOR), 1);
/** A server that computes a delta must go on answering requests. */
const YIELD_EVERY = 1024 * 1024;

/** Gives nothing if less than half of the target is in the base. */
export async function createDelta(base: Buffer, target: Buffer): Promise<Buffer | undefined> {
  const find = await indexOf(base);
  const numbers: number[] = [];
  const literals: Buffer[] = [];
  let done = 0;
  let baseAt = 0;
  let hash = hashAt(target, 0);
  for (let at = 0, yieldAt = YIELD_EVERY; at + WINDOW <= target.length;) {
    if (at > yieldAt) yieldAt = await setImmediate(at + YIELD_EVERY);
    // Bundles repeat each other. After a small edit, the place that follows the last copy is the one that matches longest.
    const following = baseAt + at - done;
    let from = isSame(base, following, target, at) ? following : find(hash);
    if (!isSame(base, from, target, at)) {
      hash =
        (Math.imul(hash, FACTOR) + (target[at + WINDOW] ?? 0) - Math.imul(target[at] ?? 0, OLDEST_FACTOR)) |
        0;
      at += 1;
      continue;
    }
    while (at > done && from > 0 && base[from - 1] === target[at - 1]) [at, from] = [at - 1, from - 1];
    let length = WINDOW;
    while (at + length < target.length && base[from + length] === target[at + length]) length += 1;
    literals.push(target.subarray(done, at));
    numbers.push(at - done, from - baseAt, length);
    baseAt = from + length;
    done = at += length;
    hash = hashAt(target, at);
  }
  literals.push(target.subarray(done));
  numbers.push(target.length - done, 0, 0);

  const head = Buffer.alloc(4 + 4 * numbers.length);
  for (const [index, number] of [numbers.length / 3, ...numbers].entries())
    head.writeInt32LE(number, 4 * index);
  const rest = Buffer.concat(literals);
  if (rest.length > target.length / 2) return undefined;
  const params = { [constants.BROTLI_PARAM_QUALITY]: 9, [constants.BROTLI_PARAM_LGWIN]: 24 };
  return promisify(brotliCompress)(Buffer.concat([head, rest]), { params });
}

/** A wrong base gives wrong bytes, so the caller must check their digest. Throws if they would exceed `maxBytes`. */
export async function applyDelta(base: Buffer, delta: Buffer, maxBytes: number): Promise<Buffer> {
  const plain = await promisify(brotliDecompress)(delta, { maxOutputLength: maxBytes });
  const end = 4 + 12 * plain.readInt32LE(0);
  const parts: Buffer[] = [];
  for (let at = 4, literalAt = end, baseAt = 0; at < end; at += 12) {
    parts.push(plain.subarray(literalAt, (literalAt += plain.readInt32LE(at))));
    baseAt += plain.readInt32LE(at + 4);
    parts.push(base.subarray(baseAt, (baseAt += plain.readInt32LE(at + 8))));
  }
  if (parts.reduce((sum, { length }) => sum + length, 0) > maxBytes)
    throw new RangeError(`The delta makes more than ${maxBytes} bytes.`);
  return Buffer.concat(parts);
}

/** Returns what finds a place in `base` that may have the bytes with a hash. */
async function indexOf(base: Buffer): Promise<(hash: number) => number> {
  const bits = Math.max(8, Math.ceil(Math.log2(base.length / STRIDE)) + 1);
  const places = new Int32Array(2 ** bits);
  const slotOf = (hash: number): number => Math.imul(hash, 0x9e3779b1) >>> (32 - bits);
  for (let at = 0; at + WINDOW <= base.length; at += STRIDE) {
    if (at % YIELD_EVERY === 0) await setImmediate();
    places[slotOf(hashAt(base, at))] ||= at;
  }
  return (hash) => places[slotOf(hash)] ?? 0;
}

function hashAt(bytes: Buffer, start: number): number {
  let hash = 0;
  for (let at = start; at < start + WINDOW; at++) hash = (Math.imul(hash, FACTOR) + (bytes[at] ?? 0)) | 0;
  return hash;
}

function isSame(base: Buffer, from: number, target: Buffer, at: number): boolean {
  for (let count = 0; count < WINDOW; count++) if (base[from + count] !== target[at + count]) return false;
  return true;
}
