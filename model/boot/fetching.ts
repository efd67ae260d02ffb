/** How a proxy asks for the boot files that it lacks. */

import type { BootFile, Piece } from './tree';

/** A file to fetch. `held` is how many of its first bytes the proxy already has from an interrupted transfer. */
export interface WantedFile extends Pick<BootFile, 'digest' | 'size' | 'pieces'> {
  held: number;
}

/** One range request. Its bytes belong to the files in `shares`, in that order. */
export interface BlobRange extends Piece {
  shares: { file: WantedFile; length: number }[];
}

/**
 * Groups the missing bytes into lists of range requests. Different lists may be fetched in parallel, but each list must
 * be fetched in order, because files are only ever appended to. Files that are adjacent in a blob share a request, and
 * no byte is requested that is not needed.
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
