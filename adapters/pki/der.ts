/**
 * Takes ASN.1 apart and puts it together, and changes no byte of any part. node-forge encodes again whatever it has
 * read, and a certificate that differs in one byte fails its signature.
 */

export const TAG = {
  integer: 2,
  bits: 3,
  octets: 4,
  null: 5,
  oid: 6,
  text: 0x0c,
  sequence: 0x30,
  set: 0x31,
  explicit: 0xa0,
} as const;

const CONSTRUCTED = 0x20;
const LONG_FORM = 0x80;
const MORE_DIGITS = 0x80;

export interface Element {
  tag: number;
  /** The whole element, as it was found. */
  bytes: Buffer;
  content: Buffer;
}

/** The element that `bytes` begin with. Throws if it is cut short. */
export function elementAt(bytes: Buffer): Element {
  const tag = bytes.readUInt8(0);
  const length = bytes.readUInt8(1);
  // Java writes BER's indefinite length, where two zero bytes end the content.
  if (length === LONG_FORM) {
    let end = 2;
    while (bytes.readUInt16BE(end) !== 0) end += elementAt(bytes.subarray(end)).bytes.length;
    return { tag, bytes: bytes.subarray(0, end + 2), content: bytes.subarray(2, end) };
  }
  const start = 2 + Math.max(0, length - LONG_FORM);
  const end = start + (length < LONG_FORM ? length : bytes.readUIntBE(2, start - 2));
  if (end > bytes.length) throw new RangeError('it is cut short');
  return { tag, bytes: bytes.subarray(0, end), content: bytes.subarray(start, end) };
}

export function partsOf(element: Element | undefined): Element[] {
  const parts: Element[] = [];
  let rest = element && element.tag & CONSTRUCTED ? element.content : Buffer.alloc(0);
  while (rest.length > 0) {
    const part = elementAt(rest);
    parts.push(part);
    rest = rest.subarray(part.bytes.length);
  }
  return parts;
}

/** The value of an OCTET STRING, which BER may split into pieces. */
export function octetsOf(element: Element | undefined): Buffer {
  return element && !(element.tag & CONSTRUCTED)
    ? element.content
    : Buffer.concat(partsOf(element).map(octetsOf));
}

export function oidOf(element: Element | undefined): string | undefined {
  if (element?.tag !== TAG.oid) return undefined;
  const numbers: number[] = [];
  let number = 0;
  for (const byte of element.content) {
    number = number * 128 + (byte & ~MORE_DIGITS);
    if (byte & MORE_DIGITS) continue;
    numbers.push(number);
    number = 0;
  }
  // The first number holds two arcs.
  const [both = 0, ...rest] = numbers;
  const first = Math.min(Math.floor(both / 40), 2);
  return [first, both - 40 * first, ...rest].join('.');
}

export function encode(tag: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat(parts);
  const digits = digitsOf(content.length, 256);
  const length = content.length < LONG_FORM ? digits : [LONG_FORM + digits.length, ...digits];
  return Buffer.concat([Buffer.of(tag, ...length), content]);
}

export function encodeOid(oid: string): Buffer {
  const [first = 0, second = 0, ...rest] = oid.split('.').map(Number);
  const bytes = [40 * first + second, ...rest].flatMap((number) =>
    digitsOf(number, 128).map((digit, index, all) => (index < all.length - 1 ? digit | MORE_DIGITS : digit)),
  );
  return encode(TAG.oid, Buffer.from(bytes));
}

/** An AlgorithmIdentifier. */
export function algorithm(oid: string, ...parameters: Buffer[]): Buffer {
  return encode(TAG.sequence, encodeOid(oid), ...parameters);
}

function digitsOf(number: number, base: number): number[] {
  return number < base ? [number] : [...digitsOf(Math.floor(number / base), base), number % base];
}
