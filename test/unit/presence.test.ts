import { DirectoryStore } from '../../adapters/store/directory-store';
import { Revocations } from '../../adapters/store/revocations';
import { WatchedStore } from '../../adapters/store/watched-store';
import { createLog } from '../../adapters/system/log';
import { stateOfNode } from '../../model/nodes/contact';
import { differsFrom } from '../../model/nodes/prompt-check-ins';
import { BEAT_EVERY, reconnectDelay, returnSpread, SILENT_AFTER } from '../../model/sites/standby';
import { DAY, MINUTE, SECOND } from '../../model/values/quantities';
import { Presence } from '../../services/sites/presence';
import { removeScratch, scratch } from '../support/shell';

afterAll(removeScratch);

describe('two servers on one store', () => {
  let store, fleet, near: Presence, far: Presence, checkedIn;
  const identityOf = (name: string, kind = 'node') => ({ kind, name, incarnation: '0123456789abcdef' });

  function connect(name: string, kind?: string, word = 'same') {
    const site = { orders: [], isOpen: true };
    const { onBeat, onClose } = near.standby.attach({
      identity: identityOf(name, kind),
      send: (order) => site.orders.push(order.split(' ')[0]),
      close: () => ((site.isOpen = false), onClose()),
    });
    onBeat(word);
    return Object.assign(site, { beat: onBeat });
  }
  async function pass(time: number, servers = [near, far]) {
    jest.advanceTimersByTime(time);
    for (const server of [...servers, ...servers]) await server.look();
  }
  const stateAt = (server: Presence) =>
    stateOfNode({ joinedAt: checkedIn.at }, server.renewed(identityOf('n1'), checkedIn), Date.now());

  beforeEach(async () => {
    jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate', 'setTimeout', 'clearTimeout'] });
    store = new WatchedStore(new DirectoryStore(scratch()));
    fleet = { store, revocations: new Revocations(store) };
    [near, far] = [1, 2].map(() => new Presence(fleet, createLog('silent')));
    checkedIn = { at: new Date().toISOString() };
    await pass(0);
  });
  afterEach(() => jest.useRealTimers());

  test('both know of a node for as long as it beats, and find it offline three minutes after its last beat', async () => {
    const site = connect('n1');
    await pass(0);
    const written = await store.versions('servers/sites/');
    for (let beat = 0; beat < 10; beat++) {
      await pass(BEAT_EVERY);
      site.beat('same');
    }
    expect(await store.versions('servers/sites/')).toEqual(written);
    for (let tick = 0; tick < 18; tick++) {
      await pass(10 * SECOND);
      expect([near, far].map(stateAt)).toEqual(['ready', 'ready']);
    }
    await pass(SECOND);
    expect([site.isOpen, stateAt(near), stateAt(far)]).toEqual([false, 'offline', 'offline']);
  });

  test('neither reads back what it has written itself', async () => {
    const open = jest.spyOn(store, 'open');
    connect('n1');
    await pass(BEAT_EVERY, [near]);
    expect(open).not.toHaveBeenCalled();
    await far.look();
    expect(open.mock.calls.map(([key]) => key)).toContain(`servers/sites/${near.id}`);
  });

  test('a site that stays connected but cannot check in is not taken for well', async () => {
    const site = connect('n1');
    for (let beat = 0; beat < 4; beat++) {
      await pass(BEAT_EVERY);
      site.beat('here');
    }
    expect([site.isOpen, stateAt(near), stateAt(far)]).toEqual([true, 'offline', 'offline']);
  });

  test('the sites of a server that has died go offline, and its notes go a week later', async () => {
    connect('n1');
    await pass(MINUTE);
    await pass(3 * MINUTE, [far]);
    expect(stateAt(far)).toBe('offline');
    await pass(7 * DAY, [far]);
    expect(await store.list('servers/')).toEqual([expect.stringContaining('servers/alive/')]);
  });

  test('either wakes a site, and only that one', async () => {
    const [site, other] = [connect('n1'), connect('n1', 'proxy')];
    far.wake('node/n1');
    while ((await store.list('servers/wake-ups/')).length === 0);
    await pass(SECOND);
    expect([site.orders, other.orders]).toEqual([['ok', 'poll'], ['ok']]);
    await pass(3 * MINUTE);
    expect(await store.list('servers/wake-ups/')).toEqual([]);
  });

  test.each(['near', 'far'])(
    'sites whose check-ins the %s server cannot find are asked for one in turn, and none is made to poll',
    async (asker) => {
      const sites = Array.from({ length: 30 }, (_, index) => connect(`n${index}`));
      await pass(SECOND);
      for (const index of sites.keys()) ({ near, far })[asker].askForReport(identityOf(`n${index}`));
      while ((await store.list('servers/')).filter((key) => key.includes('/node/')).length < 30);
      await pass(0);
      await pass(SECOND);
      expect(sites.filter(({ orders }) => orders.length > 1).length).toBeLessThanOrEqual(20);
      await pass(SECOND);
      expect(new Set(sites.map(({ orders }) => orders.join()))).toEqual(new Set(['ok,check-in']));
      await pass(3 * MINUTE);
      expect(await store.list('servers/check-ins/')).toEqual([]);
    },
  );

  test('a list that misses a check-in again writes no second note', async () => {
    connect('n1');
    await pass(SECOND);
    far.askForReport(identityOf('n1'));
    while ((await store.list('servers/check-ins/')).length === 0);
    await pass(SECOND);
    const write = jest.spyOn(store, 'write');
    far.askForReport(identityOf('n1'));
    expect(write).not.toHaveBeenCalled();
  });

  test('a wake-up that went into a dead connection is given again on the next', async () => {
    const dead = connect('n1');
    near.wake('node/n1');
    expect([connect('n1').orders, dead.isOpen]).toEqual([['poll', 'ok'], false]);
  });

  test('a revocation shuts its site out, and has each other node check in once for the list', async () => {
    const sites = [connect('n1'), connect('n2'), connect('p', 'proxy')];
    await fleet.revocations.add(identityOf('n1'), 'stolen');
    await pass(SECOND);
    await pass(SECOND);
    expect(sites.map(({ isOpen, orders }) => isOpen && orders.join())).toEqual([false, 'ok,check-in', 'ok']);
  });

  test('sites that return together are online at once, and are asked to check in twenty a second when all are back', async () => {
    jest.advanceTimersByTime(DAY);
    const sites = Array.from({ length: 50 }, (_, index) => connect(`n${index}`, 'node', 'back'));
    const asked = () => sites.filter(({ orders }) => orders.includes('check-in')).length;
    expect([stateAt(near), asked()]).toEqual(['ready', 0]);
    // A server that is falling behind accepts only one connection for each turn of its timers.
    for (let turn = 0; turn < 40; turn++) {
      jest.advanceTimersByTime(50);
      connect(`late${turn}`);
    }
    jest.advanceTimersByTime(500);
    expect(asked()).toBe(0);
    await pass(SECOND);
    expect(asked()).toBe(20);
    await pass(10 * SECOND);
    expect(new Set(sites.map(({ orders }) => orders.join()))).toEqual(new Set(['ok,check-in']));
  });
});

test('a large fleet returns over a time that grows with it, and before any site is offline', () => {
  const longest = (downFor: number, sites: number) => reconnectDelay(downFor, returnSpread(sites), 0);
  expect([longest(SECOND, 10), longest(SECOND, 5000)]).toEqual([1000, 50_000]);
  expect(longest(DAY, 1e6)).toBeLessThan(SILENT_AFTER);
});

test.each([
  [
    'a little less free space, and a clock that is slewed',
    { disk: { freeBytes: 40, totalBytes: 100 }, clockBase: 900 },
    false,
  ],
  ['a disk that has become nearly full', { disk: { freeBytes: 9, totalBytes: 100 } }, true],
  ['a clock that was set', { clockBase: -MINUTE }, true],
  ['another image', { image: 'node:3' }, true],
  ['a proxy that is new', { observations: { proxies: [{ fqdn: 'a.example.com', incarnations: [] }] } }, true],
])('whether %s is news', (_, change, isNews) => {
  const last = {
    observations: { proxies: [] },
    image: 'node:2',
    disk: { freeBytes: 50, totalBytes: 100 },
    clockBase: 0,
  };
  expect(differsFrom(last, { ...last, ...change })).toBe(isNews);
});
