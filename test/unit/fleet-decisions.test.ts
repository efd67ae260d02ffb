import { reconcileTasksOf } from '../../model/clusters/reconcile-tasks';
import { checkOfBackup, checkOfClocks, checkOfSize } from '../../model/fleet/diagnosis';
import { layersInCommon } from '../../model/fleet/images';
import { pageOf, systemsQuery } from '../../model/fleet/systems';
import { isChosen, nextWave, nodesToUpgrade, siteOf } from '../../model/fleet/upgrade';
import { withReport } from '../../model/proxies/status';
import { DAY } from '../../model/values/quantities';
import { redacted } from '../../model/values/redaction';
import { cluster, holding, leading, member } from '../support/clusters';

const NOW = Date.parse('2026-06-01T12:00:00Z');

describe('the next wave of an upgrade', () => {
  const site = (node, changes = {}) => ({ node, worker: true, proxies: [], online: true, ...changes });
  const [offline, closed] = [{ online: false }, { window: 'later' }];
  const spanOf = () => ({ from: NOW + 1000, until: NOW + 2000 });

  test.each([
    ['is one canary at first', [site('a'), site('b')], false, {}, { action: 'canary', nodes: ['a'] }],
    [
      'that tries both images',
      [site('a'), site('b', { proxies: ['p'] })],
      false,
      {},
      { action: 'canary', nodes: ['b'] },
    ],
    [
      'and can go now',
      [site('a', offline), site('b', closed), site('c')],
      false,
      {},
      { action: 'canary', nodes: ['c'] },
    ],
    [
      'waits for a canary that was named',
      [site('a'), site('b', closed)],
      false,
      { canary: 'b' },
      { action: 'wait', until: NOW + 1000 },
    ],
    [
      'is then as large as was asked',
      [site('a'), site('b'), site('c')],
      true,
      {},
      { action: 'wave', nodes: ['a', 'b'] },
    ],
    [
      'waits for a window, so that its sites still go in waves',
      [site('a', closed), site('b', offline)],
      true,
      {},
      { action: 'wait', until: NOW + 1000 },
    ],
    [
      'leaves offline sites to catch up',
      [site('a', offline)],
      true,
      {},
      { action: 'leave to catch up', nodes: ['a'] },
    ],
    [
      'but not on an image that nothing has run',
      [site('a', offline)],
      false,
      {},
      { action: 'wait', until: NOW + 300_000 },
    ],
    ['is none when all are through', [], true, {}, { action: 'end' }],
  ])('%s', (_, sites, proved, form, wave) => {
    expect(nextWave(sites, { wave: 2, ...form }, { proved, now: NOW, spanOf })).toEqual(wave);
  });

  const many = (count) => Array.from({ length: count }, (_, index) => site(`n${index}`));

  test.each([
    ['no site is chosen', {}, [], /none that has joined/],
    ['the canary is up to date', { canary: 'a' }, [site('a', { worker: false }), site('b')], /^canary: a/],
    ['too many are behind', {}, many(5001), /5001 are behind, and one upgrade takes 5000/],
  ])('is refused if %s', (_, form, sites, message) =>
    expect(() => nodesToUpgrade(form, sites)).toThrow(message),
  );

  test('counts only those that are behind against its limit', () =>
    expect(nodesToUpgrade({}, [site('a', { worker: false }), ...many(5000)])).toHaveLength(5000));

  const node = { name: 'a', state: 'ready', image: 'n:1', labels: { tier: 'test' }, bandwidth: '1Mbit' };
  const proxies = [
    {
      fqdn: 'old',
      state: 'ready',
      image: 'p:1',
      labels: { region: 'north' },
      window: 'night',
      bandwidth: '9Mbit',
    },
    { fqdn: 'new', state: 'ready', image: 'p:2', labels: {} },
  ];

  test("has what is behind on a site, and the node's limits before its proxies'", () => {
    expect(siteOf(node, proxies, { node: { reference: 'n:1' }, proxy: { reference: 'p:2' } })).toEqual({
      node: 'a',
      online: true,
      worker: false,
      proxies: ['old'],
      bandwidth: '1Mbit',
      window: 'night',
    });
  });

  test.each([
    [{ selector: 'tier=test,region=north' }, true],
    [{ selector: 'region=south' }, false],
    [{ nodes: ['b'] }, false],
  ])('chooses by %j', (form, chosen) => expect(isChosen(form, node, proxies)).toBe(chosen));
});

test.each([
  [[['a', 'b', 'x'], ['a']], 2],
  [[['x', 'b', 'c']], 0],
  [[['a', 'b', 'c']], 3],
  [[], 0],
])('of the layers a, b and c, an engine with %j has %d', (images, held) =>
  expect(Math.max(0, ...images.map((each) => layersInCommon(['a', 'b', 'c'], each)))).toBe(held),
);

describe('the systems list', () => {
  test('puts what needs attention first, among what was searched for', () => {
    const all = ['a', 'b', 'c', 'd'].map((name) => ({
      kind: 'node',
      name,
      state: 'ready',
      labels: name === 'a' ? {} : { tier: 'x' },
      attention: name === 'd' ? '!' : undefined,
      health: 'ok',
      problems: [],
    }));
    expect(pageOf(all, systemsQuery.parse({ search: ' Tier=X ready', limit: 2 }))).toMatchObject({
      total: 3,
      needingAttention: 1,
      systems: [{ name: 'd' }, { name: 'b' }],
    });
  });
});

test("a proxy's counts go to the day of their report, once, and thirty days are kept", () => {
  const report = (hits) => ({
    ledger: 'l',
    counters: { hits, misses: 0, servedBytes: 0, fetchedBytes: 0 },
    clients: [],
  });
  let record;
  for (let day = 1; day <= 40; day++)
    for (const hits of [10 * day - 3, 10 * day, 10 * day])
      record = withReport(record, report(hits), NOW + day * DAY);
  expect([record.days.map(({ hits }) => hits), record.days.at(-1).day]).toEqual([
    Array(30).fill(10),
    '2026-07-11',
  ]);
});

test.each([
  [checkOfClocks([['a', 29_000]]), 'ok', /All 2 agree/],
  [checkOfClocks([['a', -60_000]]), 'warning', /a is 1m behind/],
  [
    checkOfClocks([
      ['a', 60_000],
      ['b', 600_000],
    ]),
    'failed',
    /b is 10m ahead, a is 1m ahead/,
  ],
  [checkOfBackup('2026-05-20T00:00:00Z', NOW), 'warning', /2026-05-20.*server backup/],
  [checkOfSize(201, true), 'warning', /Past 200/],
  [checkOfSize(5000, false), 'ok', /an outside/],
])('doctor finds %#', (check, state, message) =>
  expect(check).toMatchObject({ state, message: expect.stringMatching(message) }),
);

test.each([
  'GET /rhn/manager/download/x.rpm?hush HTTP/1.1',
  'via http://user:hush@proxy:3128/',
  '{"authorization":"Bearer hush"}',
  '"DB_PASSWORD=hush"',
  '{\\"token\\": \\"hush\\"}',
  'echo bh1/hub:7443/n1/hush |',
  '-----BEGIN RSA PRIVATE KEY-----\nhush\n-----END RSA PRIVATE KEY-----',
])('a support bundle keeps nothing secret of %j', (text) => {
  expect(redacted(`before ${text} after`)).toMatch(/^before (?![^]*hush)[^]*\[removed\][^]* after$/);
});

test.each([
  ['a manager with quorum', leading('a', { a: 'leader' }, 3), true],
  ['one without', holding('a', 'manager', { followed: 3 }), true],
  ['an agent', leading('b', { b: 'leader' }, 3), false],
  [
    'one of another cluster',
    { ...leading('a', { a: 'leader' }, 3), held: { clusterId: 'other', id: 'a-id' } },
    false,
  ],
])('a higher generation is learnt, or not, from %s', (_, report, learnt) => {
  const members = [member('a'), member('b', 'agent')];
  const chores = reconcileTasksOf(
    cluster(members),
    members.find(({ id }) => id === report.held.id),
    report,
  );
  expect(chores.some(({ type }) => type === 'catchUpGeneration')).toBe(learnt);
});
