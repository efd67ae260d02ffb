import fc from 'fast-check';
import { createCipheriv } from 'node:crypto';
import { applyDelta, createDelta } from '../../adapters/formats/delta';

/** The same bytes in every run, which no compressor can shorten. */
const noise = (length: number, seed = 0) =>
  createCipheriv('aes-128-ctr', Buffer.alloc(16, seed), Buffer.alloc(16)).update(Buffer.alloc(length));

const BASE = noise(20_000);

test('a delta makes its target, however the base was cut up, moved and added to', () => {
  const place = fc.nat(BASE.length);
  const copy = fc.tuple(place, place).map(([from, to]) => BASE.subarray(from, to));
  const parts = fc.array(fc.oneof(copy, fc.uint8Array({ maxLength: 100 })));
  return fc.assert(
    fc.asyncProperty(parts, parts, async (before, after) => {
      const target = Buffer.concat([...before, BASE, ...after]);
      const delta = await createDelta(BASE, target);
      expect((await applyDelta(BASE, delta, 2 ** 20)).equals(target)).toBe(true);
      expect(delta.length).toBeLessThan(50 + 120 * (before.length + after.length));
    }),
  );
});

test('there is none for a target that is mostly new', async () => {
  expect(await createDelta(BASE, Buffer.concat([BASE, noise(30_000, 1)]))).toBeUndefined();
  expect(await createDelta(Buffer.alloc(0), BASE)).toBeUndefined();
});

test('one that would make too many bytes is refused', async () => {
  const delta = await createDelta(BASE, Buffer.concat(Array(10).fill(BASE)));
  await expect(applyDelta(BASE, delta, 100_000)).rejects.toThrow('more than 100000 bytes');
});
