/** How a proxy asks for the boot files that it lacks. */

import type { BootFile, Piece } from './tree';

/** A file, of which the first bytes may be here from a transfer that was cut. */
export interface WantedFile extends Pick<BootFile, 'digest' | 'size' | 'pieces'> {
  held: number;
}

/** One request. Its bytes belong to these files, in this order. */
export interface BlobRange extends Piece {
  shares: { file: WantedFile; length: number }[];
}

/**
 * Gives lists that may be fetched side by side. Each must be fetched in order, since files only grow at their end.
 * Neighbours in a blob share a request, and no byte is asked for that is not needed.
 */
export function planRanges(wanted: WantedFile[], longest: number): BlobRange[][] {
  const lists = new Map<string | undefined, BlobRange[]>();
  const startOf = ({ pieces }: WantedFile): number => pieces[0]?.offset ?? 0;

  for (const file of wanted.toSorted((a, b) => startOf(a) - startOf(b))) {
    const ranges = lists.get(file.pieces[0]?.blob) ?? [];
    lists.set(file.pieces[0]?.blob, ranges);

    for (const { blob, offset, length } of missingPieces(file, longest)) {
      const last = ranges.at(-1);
      if (last?.blob === blob && last.offset + last.length === offset && last.length + length <= longest) {
        last.length += length;
        last.shares.push({ file, length });
      } else ranges.push({ blob, offset, length, shares: [{ file, length }] });
    }
  }
  return [...lists.values()].filter((ranges) => ranges.length > 0);
}

function* missingPieces({ pieces, held }: WantedFile, longest: number): Generator<Piece> {
  let passed = 0;
  for (const { blob, offset, length } of pieces) {
    for (let from = Math.max(0, held - passed); from < length; from += longest)
      yield { blob, offset: offset + from, length: Math.min(longest, length - from) };
    passed += length;
  }
}
