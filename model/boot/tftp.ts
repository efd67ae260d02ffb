/** TFTP's packets and options, as a server that only sends files needs them (RFCs 1350, 2347 to 2349, and 7440). */
import { SECOND } from '../values/quantities';

const OPCODE = { read: 1, write: 2, data: 3, acknowledgement: 4, error: 5, options: 6 };

export const TFTP_ERROR = { other: 0, notFound: 1, forbidden: 2, illegal: 4 } as const;
export type TftpErrorCode = (typeof TFTP_ERROR)[keyof typeof TFTP_ERROR];

/** The client gets this code and message. */
export class TftpError extends Error {
  constructor(
    readonly code: TftpErrorCode,
    message: string,
  ) {
    super(message);
  }
}

export interface ReadRequest {
  name: string;
  netascii: boolean;
  /** By their names in lower case. */
  options: Map<string, string>;
}

export type ClientPacket =
  | { type: 'read'; request: ReadRequest }
  | { type: 'acknowledgement'; block: number }
  | { type: 'abort' }
  | { type: 'refused'; error: TftpError };

/** Gives nothing for a packet that must get no answer. Two servers would exchange errors for ever. */
export function parsePacket(packet: Buffer): ClientPacket | undefined {
  if (packet.length < 4) return undefined;
  const opcode = packet.readUInt16BE(0);
  if (opcode === OPCODE.acknowledgement) return { type: 'acknowledgement', block: packet.readUInt16BE(2) };
  if (opcode === OPCODE.error) return { type: 'abort' };
  if (opcode === OPCODE.write) return refused(TFTP_ERROR.forbidden, 'This server takes no files.');
  if (opcode !== OPCODE.read) return undefined;

  // Some firmware leaves stray bytes after the last field.
  const [name = '', mode = '', ...rest] = packet.toString('utf8', 2).split('\0').slice(0, -1);
  if (!/^(octet|netascii)$/i.test(mode))
    return refused(TFTP_ERROR.illegal, 'The mode must be octet or netascii.');
  const options = new Map<string, string>();
  for (let at = 0; at + 1 < rest.length; at += 2)
    options.set(rest[at]?.toLowerCase() ?? '', rest[at + 1] ?? '');
  return { type: 'read', request: { name, netascii: mode.toLowerCase() === 'netascii', options } };
}

function refused(code: TftpErrorCode, message: string): ClientPacket {
  return { type: 'refused', error: new TftpError(code, message) };
}

export interface Terms {
  blockSize: number;
  /** How many blocks are sent for one acknowledgement. */
  windowSize: number;
  resendAfter: number;
  /** The options to confirm. If there are none, the first block is the first answer. */
  accepted: [name: string, value: number][];
}

const ETHERNET_MTU = 1500;
const HEADERS = { ipv4: 32, ipv6: 52 };
const LARGEST_WINDOW = 32;
const LONGEST_TIMEOUT = 10;

/** Firmware often cannot put fragments together, and a client may be behind a switch that drops jumbo frames. */
export function largestBlock(family: keyof typeof HEADERS, mtu = ETHERNET_MTU): number {
  return Math.min(mtu, ETHERNET_MTU) - HEADERS[family];
}

/** An option that is unknown or out of range is left out of the answer, so the client uses its default. */
export function termsFor(
  { options, netascii }: ReadRequest,
  size: number | undefined,
  largest: number,
): Terms {
  const asked = (name: string, least: number, most = Infinity): number | undefined => {
    const value = Number(/^\d+$/.exec(options.get(name) ?? '')?.[0]);
    return value >= least && value <= most ? value : undefined;
  };
  const block = asked('blksize', 8);
  const window = asked('windowsize', 1);
  const chosen = {
    blksize: block && Math.min(block, largest),
    // Netascii changes the size. curl refuses a size of 0.
    tsize: options.has('tsize') && !netascii && size !== 0 ? size : undefined,
    timeout: asked('timeout', 1, LONGEST_TIMEOUT),
    windowsize: window && Math.min(window, LARGEST_WINDOW),
  };
  return {
    blockSize: chosen.blksize ?? 512,
    windowSize: chosen.windowsize ?? 1,
    resendAfter: (chosen.timeout ?? 1) * SECOND,
    accepted: Object.entries(chosen).filter((option): option is [string, number] => option[1] !== undefined),
  };
}

/**
 * A request's sender may be forged, so an address that has never answered gets few packets. GRUB stops reading one file
 * while it opens others, so a client that has answered gets longer.
 */
export function patienceWith(hasAnswered: boolean): number {
  return (hasAnswered ? 60 : 5) * SECOND;
}

const BLOCK_NUMBERS = 0x10000;

/**
 * How many of the `sent` blocks from `first` on an acknowledgement covers. An old one covers none: answering it would
 * double every packet from then on.
 */
export function blocksCovered(acknowledged: number, first: number, sent: number): number {
  const count = ((acknowledged - (first % BLOCK_NUMBERS) + BLOCK_NUMBERS) % BLOCK_NUMBERS) + 1;
  return count <= sent ? count : 0;
}

/** After 65,535 the number wraps to 0. */
export function dataPacket(block: number, data: Buffer): Buffer {
  const packet = Buffer.allocUnsafe(4 + data.length);
  packet.writeUInt16BE(OPCODE.data, 0);
  packet.writeUInt16BE(block % BLOCK_NUMBERS, 2);
  data.copy(packet, 4);
  return packet;
}

export function optionsPacket({ accepted }: Terms): Buffer {
  return Buffer.concat([Buffer.of(0, OPCODE.options), Buffer.from(`${accepted.flat().join('\0')}\0`)]);
}

/** Firmware has a small buffer for the message, and shows only ASCII. */
export function errorPacket({ code, message }: TftpError): Buffer {
  const text = message.replace(/[^ -~]/g, '?').slice(0, 120);
  return Buffer.concat([Buffer.of(0, OPCODE.error, 0, code), Buffer.from(`${text}\0`)]);
}

export function toNetascii(bytes: Buffer): Buffer {
  return Buffer.from(bytes.toString('latin1').replaceAll('\r', '\r\0').replaceAll('\n', '\r\n'), 'latin1');
}
