import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { Collection } from '../../adapters/store/collection';
import { DirectoryStore } from '../../adapters/store/directory-store';
import { sourceOf } from '../../adapters/store/listing';
import { Listings } from '../../adapters/store/listings';
import { Revocations } from '../../adapters/store/revocations';
import { KEYS_PER_PAGE, RELIST_AFTER, WatchedStore } from '../../adapters/store/watched-store';
import { createLog } from '../../adapters/system/log';
import { Presence } from '../../services/sites/presence';
import { removeScratch, scratch } from '../support/shell';

const SIZE = KEYS_PER_PAGE + 1;

let folder: string, saved: string;

afterAll(removeScratch);
afterEach(() => jest.restoreAllMocks());
beforeEach(async () => {
  folder = scratch();
  saved = scratch();
  await new DirectoryStore(folder).write('things/0', Buffer.from('{"value":0}'));
  for (let index = 1; index < SIZE; index++) byHand(String(index), `{"value":${index}}`);
});

const byHand = (name: string, text: string) => writeFileSync(join(folder, 'things', name), text);

function startServer(directory = scratch()) {
  const plain = new DirectoryStore(folder);
  const spies = [jest.spyOn(plain, 'versions'), jest.spyOn(plain, 'open')];
  const store = new WatchedStore(plain);
  const things = new Collection(store, 'things', z.object({ value: z.number() }));
  const listings = new Listings(store, directory);
  const listing = listings.of(
    'values',
    sourceOf(things, ({ value }) => value),
  );
  const presence = new Presence({ store, revocations: new Revocations(store) }, createLog('silent'));
  /** Also gives how many listings and reads that took. */
  const read = async (freshness = 'recent') => {
    for (const spy of spies) spy.mockClear();
    const all = await listing.read(freshness);
    return { all, cost: spies.map((spy) => spy.mock.calls.length) };
  };
  return { plain, things, listings, listing, presence, read };
}

test("a server's own changes show at once, and only they are read", async () => {
  const { things, read } = startServer();
  expect((await read()).cost).toEqual([1, SIZE]);
  expect((await read()).cost).toEqual([0, 0]);
  await Promise.all([things.put('1', { value: -1 }), things.put('new', { value: -2 }), things.delete('2')]);
  const { all, cost } = await read();
  expect([all.get('1'), all.get('new'), all.has('2'), cost]).toEqual([-1, -2, false, [0, 3]]);
  expect((await read()).cost).toEqual([0, 0]);
});

test('a change made while the folder is being listed is not lost', async () => {
  const { plain, things, read } = startServer();
  plain.versions.mockImplementationOnce(async (prefix) => {
    const versions = await new DirectoryStore(folder).versions(prefix);
    await things.put('new', { value: -1 });
    return versions;
  });
  await read();
  expect((await read()).all.get('new')).toBe(-1);
});

test("another server's changes show after the next look of each", async () => {
  const [near, far] = [1, 2].map(() => startServer());
  const look = async () => {
    for (const { presence } of [near, far, near, far]) await presence.look();
  };
  await look();
  await far.read();
  for (const value of [-1, -2]) {
    await near.things.put('1', { value });
    await look();
    const { all, cost } = await far.read();
    expect([all.get('1'), cost]).toEqual([value, [0, 1]]);
  }
  await near.things.delete('1');
  await look();
  expect((await far.read()).all.has('1')).toBe(false);
});

test('a change by hand shows in an exact listing, and in any after ten minutes', async () => {
  const [one, other] = [1, 2].map(() => startServer());
  await Promise.all([one.read(), other.read()]);
  byHand('1', '{"value":-1}');
  expect((await one.read('exact')).all.get('1')).toBe(-1);
  const later = performance.now() + RELIST_AFTER + 1000;
  jest.spyOn(performance, 'now').mockReturnValue(later);
  await new Promise((resolve) => setTimeout(resolve, 5));
  expect((await other.read()).all.get('1')).toBe(-1);
});

test('a change by hand to a small folder shows at once', async () => {
  rmSync(join(folder, 'things/0'));
  const { read } = startServer();
  await read();
  byHand('1', '{"value":-1}');
  expect((await read()).all.get('1')).toBe(-1);
});

test('a record that a server wrote and then read is not read again after it restarts', async () => {
  const { things, read, listings } = startServer(saved);
  await read();
  await things.put('1', { value: -1 });
  await read();
  await listings.save();
  const { all, cost } = await startServer(saved).read();
  expect([all.get('1'), cost]).toEqual([-1, [1, 0]]);
});

test('one summary is given from memory only while it is known to be current', async () => {
  const { things, listing, read } = startServer();
  expect(listing.ifCurrent('1')).toBeUndefined();
  await read();
  expect(listing.ifCurrent('1')).toBe(1);
  await things.put('1', { value: -1 });
  await things.delete('2');
  expect([listing.ifCurrent('1'), listing.ifCurrent('2')]).toEqual([undefined, undefined]);
  await read();
  expect([listing.ifCurrent('1'), listing.ifCurrent('2')]).toEqual([-1, undefined]);
});

describe('after a restart', () => {
  beforeEach(async () => {
    byHand('3', '{');
    const { read, listings } = startServer(saved);
    await read();
    await listings.save();
  });

  test('only what has changed or is damaged is read', async () => {
    byHand('1', '{"value":-1}');
    rmSync(join(folder, 'things/2'));
    const { read, listing } = startServer(saved);
    const { all, cost } = await read();
    expect([all.size, all.get('1'), all.get('4'), cost]).toEqual([SIZE - 1, -1, 4, [1, 2]]);
    expect(await listing.damage('recent')).toMatchObject([{ key: 'things/3', code: 'Corrupt' }]);
  });

  test('a damaged file of summaries costs only time', async () => {
    for (const name of readdirSync(saved)) writeFileSync(join(saved, name), 'nonsense');
    const { all, cost } = await startServer(saved).read();
    expect([all.get('4'), cost]).toEqual([4, [1, SIZE]]);
  });
});
