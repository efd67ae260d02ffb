/** The order of package versions, each given as [EPOCH:]VERSION[-RELEASE]. */

export type VersionOrder = (a: string, b: string) => number;

export const rpmOrder = byParts((a, b) => {
  const [left = [], right = []] = [a, b].map((text) => text.match(/\d+|[a-z]+|[~^]/gi) ?? []);
  // A tilde sorts before the end of the text, and a caret after it but before anything else.
  const rank = (piece = ''): number =>
    /^\d/.test(piece) ? 4 : /^\w/.test(piece) ? 3 : ['~', '', '^'].indexOf(piece);
  return firstDifference(left, right, (x, y) => {
    if (rank(x) !== rank(y)) return rank(x) - rank(y);
    return rank(x) === 4 ? numerically(x, y) : alphabetically(x, y);
  });
});

export const debianOrder = byParts((a, b) => {
  // Splitting on the digits leaves text at the even places and numbers at the odd ones.
  const weight = (character = ''): number =>
    character === '~'
      ? -1
      : character === ''
        ? 0
        : character.charCodeAt(0) + (/[a-z]/i.test(character) ? 0 : 256);
  return firstDifference(a.split(/(\d+)/), b.split(/(\d+)/), (x = '', y = '', place) =>
    place % 2 === 1 ? numerically(x, y) : firstDifference(x, y, (p, q) => weight(p) - weight(q)),
  );
});

export function withoutRelease(version: string): string {
  return version.replace(/-[^-]*$/, '');
}

function byParts(compare: VersionOrder): VersionOrder {
  const partsOf = (text: string): string[] => {
    const [, epoch = '0', version = '', release = ''] = /^(?:(\d+):)?(.*?)(?:-([^-]*))?$/s.exec(text) ?? [];
    return [epoch, version, release];
  };
  return (a, b) => Math.sign(firstDifference(partsOf(a), partsOf(b), (x = '', y = '') => compare(x, y)));
}

function firstDifference(
  a: ArrayLike<string>,
  b: ArrayLike<string>,
  compare: (x: string | undefined, y: string | undefined, place: number) => number,
): number {
  for (let place = 0; place < Math.max(a.length, b.length); place++) {
    const difference = compare(a[place], b[place], place);
    if (difference !== 0) return difference;
  }
  return 0;
}

/** A run of digits may be a date and a time, too long for a number. */
function numerically(a = '', b = ''): number {
  return Math.sign(Number(BigInt(a) - BigInt(b)));
}

function alphabetically(a = '', b = ''): number {
  return Number(a > b) - Number(a < b);
}
