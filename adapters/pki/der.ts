/**
 * Takes ASN.1 apart and puts it together, and changes no byte of any part. node-forge encodes again whatever it has
 * read, and a certificate that differs in one byte fails its signature.
 */
import forge from 'node-forge';

const { asn1 } = forge;

export const TAG = {
  integer: 2,
  bits: 3,
  octets: 4,
  null: 5,
  oid: 6,
  sequence: 0x30,
  explicit: 0xa0,
} as const;

const CONSTRUCTED = 0x20;
const LONG_FORM = 0x80;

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
  return element?.tag === TAG.oid ? asn1.derToOid(element.content.toString('binary')) : undefined;
}

export function encode(tag: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat(parts).toString('binary');
  const bytes = bytesOf(asn1.create(asn1.Class.UNIVERSAL, asn1.Type.OCTETSTRING, false, content));
  return bytes.fill(tag, 0, 1);
}

/** An AlgorithmIdentifier. */
export function algorithm(oid: string, ...parameters: Buffer[]): Buffer {
  return encode(
    TAG.sequence,
    encode(TAG.oid, Buffer.from(asn1.oidToDer(oid).getBytes(), 'binary')),
    ...parameters,
  );
}

/** Encodes what node-forge has built. */
export function bytesOf(node: forge.asn1.Asn1): Buffer {
  return Buffer.from(asn1.toDer(node).getBytes(), 'binary');
}
