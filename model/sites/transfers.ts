/** How a file is cut up for a link that may drop at any moment. A piece that is under way then crosses again. */
import { z } from 'zod';
import { MAX_BYTES } from '../limits';
import { SECOND } from '../values/quantities';

/** The gateway's reply when an upload begins or goes on: the bytes that it has, and the site's limits. */
export const uploadTerms = z.object({
  held: z.int().nonnegative(),
  bandwidth: z.string().optional(),
  window: z.string().optional(),
});
export type UploadTerms = z.output<typeof uploadTerms>;

/** A request's own bytes are then a few hundredths of its piece. */
export const SMALLEST_PIECE = 16 * 1024;

const TIME_FOR_A_PIECE = 2 * SECOND;

/** The size of the next piece: what the link carries in two seconds. It grows slowly, since buffers flatter a first piece. */
export function nextPiece(last: number, milliseconds: number): number {
  const fits = (last * TIME_FOR_A_PIECE) / Math.max(milliseconds, 1);
  return Math.floor(Math.max(SMALLEST_PIECE, Math.min(fits, 2 * last, MAX_BYTES.slotPart)));
}

/** The most to ask for at once under a cap. Reading slowly would not keep to it, because sockets buffer megabytes. */
export function pieceUnder(rate: number | undefined): number {
  return rate === undefined ? Infinity : Math.max(SMALLEST_PIECE, Math.floor(rate));
}
