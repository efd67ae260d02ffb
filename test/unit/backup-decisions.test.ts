import { chooseLatest, expiredBackups } from '../../model/clusters/backups';

/** Each is a generation and an index, in the order in which they were taken. The id is the place in that order. */
const taken = (...backups: [number, number | undefined][]) =>
  backups.map(([generation, index], at) => ({
    id: String(at),
    takenAt: `2030-01-01T00:00:0${at}.000Z`,
    occasion: 'recovery',
    node: 'a',
    generation,
    index,
  }));

test.each([
  ['the higher index, though a lagging manager finished later', taken([1, 9], [1, 8]), '0'],
  ["the newer generation, though a lost manager's log is longer", taken([2, 3], [1, 900]), '0'],
  ['the later of two that hold the same', taken([1, 9], [1, 9]), '1'],
  ['one whose log can be read, over one whose log cannot', taken([1, 9], [1, undefined]), '0'],
  ['nothing, if there is none', [], undefined],
])('"latest" is %s', (_, backups, id) => {
  expect(chooseLatest(backups)?.id).toBe(id);
});

test.each([
  [1, ['1']],
  [0, ['2', '1', '0']],
])('keeping %i spares the archive that holds the most, unless all must go', (keep, expired) => {
  expect(expiredBackups(taken([1, 9], [1, 8], [1, 7]), keep).map(({ id }) => id)).toEqual(expired);
});
