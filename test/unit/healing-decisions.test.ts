import {
  afterChange,
  afterLook,
  afterRepair,
  backOff,
  containerStateOf,
  firstHistory,
  LOOK_EVERY,
  NO_BACK_OFF,
  planProxyRepair,
  planRoleRepair,
  planUpkeep,
  PROBE_TIMEOUT,
} from '../../model/nodes/healing';
import { filesToKeep, isAmong, specIn } from '../../model/nodes/kept-proxy';
import { hasNews, summaryOf, takeToken } from '../../model/nodes/prompt-check-ins';

const WORKING = { at: 0, answered: true, container: 'running', changing: false, setAside: false };
const SERVING = afterLook(firstHistory(0), WORKING, 0);

/** Looks at a silent proxy as a node does. Gives the second of each change of condition, and of each repair. */
function watch(seconds: number, fault, { from = SERVING, outcome = undefined, probeTakes = 0 } = {}) {
  const happened = [];
  let history = from;
  for (let at = 0; at <= seconds * 1000; at += Math.max(LOOK_EVERY, probeTakes)) {
    const now = at + probeTakes;
    const sample = {
      ...WORKING,
      at,
      answered: false,
      ...(typeof fault === 'function' ? fault(at / 1000) : fault),
    };
    const before = history.condition;
    history = afterLook(history, sample, now);
    if (history.condition !== before) happened.push(`${now / 1000} ${history.condition}`);
    const repair = planProxyRepair(history, sample, now);
    if (!repair) continue;
    happened.push(`${now / 1000} ${repair.action}!`);
    if (!outcome) break;
    history = afterChange(afterRepair(history, outcome, now), now);
  }
  return happened;
}

describe('a proxy that has served', () => {
  test.each([
    ['is created again if it is missing', { container: 'missing' }, ['4 missing', '4 recreate!']],
    ['is started if it is stopped', { container: 'stopped' }, ['4 stopped', '4 start!']],
    ['is resumed if it is paused', { container: 'paused' }, ['4 stopped', '4 unpause!']],
    ['is reported well before it is restarted if it is silent', {}, ['8 not-serving', '28 restart!']],
    [
      'is created again if Docker keeps restarting it',
      { container: 'restarting' },
      ['4 crash-loop', '4 recreate!'],
    ],
    [
      'is created again if Podman, which never says "restarting", does',
      (second) => ({ restartCount: 7 + second }),
      ['4 crash-loop', '4 recreate!'],
    ],
    ['is in no crash loop for its earlier crashes', { restartCount: 7 }, ['8 not-serving', '28 restart!']],
    [
      'is reported and left alone while the engine is silent too',
      { container: 'unknown' },
      ['8 not-serving'],
    ],
    ['still serves while only the engine is silent', { container: 'unknown', answered: true }, []],
    [
      'is down though another program answers on its port',
      { container: 'stopped', answered: true },
      ['4 stopped', '4 start!'],
    ],
    ['is not troubled by one lost probe', (second) => ({ answered: second !== 8 }), []],
    [
      'is not troubled by a restart by hand',
      (second) => (second === 8 ? { container: 'stopped' } : { answered: second !== 12 }),
      [],
    ],
    [
      'is left to an operation, and not called serving',
      { container: 'missing', changing: true },
      ['8 starting'],
    ],
    [
      'gets its old container back after an interrupted change',
      { container: 'missing', setAside: true },
      ['4 missing', '4 roll-back!'],
    ],
    ['is left alone after an interrupted change if it serves', { answered: true, setAside: true }, []],
  ])('%s', (_, fault, expected) => expect(watch(120, fault)).toEqual(expected));

  test('is reported and restarted in time though each probe runs out', () => {
    expect(watch(120, {}, { probeTakes: PROBE_TIMEOUT })).toEqual(['10 not-serving', '30 restart!']);
  });

  test("does not pay for the new container's silence and crashes when a change is rolled back", () => {
    const failed = { ...SERVING, condition: 'starting', silentSince: -45_000, crashes: 5, restartCount: 5 };
    expect(watch(4, { restartCount: 0 }, { from: afterChange(failed, 0) })).toEqual([]);
  });
});

describe('after a boot', () => {
  test.each([
    ['a running container has time to start', {}, ['48 not-serving', '48 restart!']],
    ['a missing one is restored at the second look', { container: 'missing' }, ['4 missing', '4 recreate!']],
  ])('%s', (_, fault, expected) => expect(watch(120, fault, { from: firstHistory(0) })).toEqual(expected));
});

describe('repairs', () => {
  const repairsIn = (happened) => happened.filter((each) => each.endsWith('!'));

  test('that fail are tried ever more rarely, and with a new container', () => {
    expect(repairsIn(watch(1000, { container: 'stopped' }, { outcome: 'failed' }))).toEqual([
      '4 start!',
      ...[16, 36, 76, 156, 316, 616, 916].map((second) => `${second} recreate!`),
    ]);
  });

  test('that do not help give each container time to start, and call only the first "starting"', () => {
    expect(watch(130, {}, { outcome: 'done' })).toEqual([
      '8 not-serving',
      '28 restart!',
      '76 not-serving',
      '76 recreate!',
      '124 recreate!',
    ]);
  });

  test('that find a port taken are tried at a steady pace, and stay gentle', () => {
    expect(repairsIn(watch(45, { container: 'stopped' }, { outcome: 'blocked' }))).toEqual(
      [4, 16, 28, 40].map((second) => `${second} start!`),
    );
  });

  test('are prompt again once the proxy has served', () => {
    const recovered = afterLook({ ...SERVING, attempts: 9, notBefore: 300_000 }, WORKING, 0);
    expect(watch(60, { container: 'stopped' }, { from: recovered })).toEqual(['4 stopped', '4 start!']);
  });

  test('are never more than five minutes apart', () => {
    expect(backOff({ attempts: 5000, notBefore: 0 }, 0).notBefore).toBe(300_000);
  });
});

test.each([
  [undefined, 'missing'],
  ...['running', 'restarting', 'paused'].map((state) => [{ state }, state]),
  ...['created', 'exited', 'dead', 'stopping'].map((state) => [{ state }, 'stopped']),
])('the container %j is %s', (container, state) => expect(containerStateOf(container)).toBe(state));

test.each([
  ['takes an unknown container into care, though it is silent', { isKept: false, answered: false }, 'copy'],
  ['looks for a certificate that was placed by hand', {}, 'copy'],
  ['does not copy at every look', { sinceLast: 20_000 }, undefined],
  ['replaces a lost holder sooner', { sinceLast: 20_000, isHeld: false }, 'copy'],
  ['never replaces the copy from a silent container', { answered: false }, undefined],
  ['holds the cache of a silent container', { answered: false, isHeld: false }, 'hold'],
])('upkeep %s', (_, facts, upkeep) => {
  expect(planUpkeep({ isKept: true, isHeld: true, answered: true, sinceLast: 30_000, ...facts })).toBe(
    upkeep,
  );
});

describe("a container of the node's role", () => {
  const down = { ...NO_BACK_OFF, downSince: 0 };

  test.each([
    ['is left alone at the first look', NO_BACK_OFF, 'stopped', undefined],
    ['is started at the second', down, 'stopped', 'start'],
    ['is resumed', down, 'paused', 'unpause'],
    ['is created again', down, 'missing', 'recreate'],
    ['is left to an engine that restarts it', down, 'restarting', undefined],
    ['waits after a failed repair', { ...down, attempts: 1, notBefore: 10_000 }, 'stopped', undefined],
    ['is then created again', { ...down, attempts: 1, notBefore: 4000 }, 'stopped', 'recreate'],
  ])('%s', (_, history, state, action) => {
    expect(planRoleRepair('c', history, state, 4000).repair?.action).toBe(action);
  });

  test('that runs starts afresh', () => {
    expect(planRoleRepair('c', { ...down, attempts: 3 }, 'running', 0)).toEqual({ history: NO_BACK_OFF });
  });
});

describe('what is kept', () => {
  const files = (text) =>
    text
      .split(' ')
      .filter(Boolean)
      .map((each) => ({ name: each.split('=')[0], mode: 0o600, content: each }));

  test.each([
    ['gains a placed certificate', 'config.yaml', 'config.yaml server.crt', 'config.yaml server.crt'],
    [
      'follows its renewal',
      'config.yaml server.crt=1',
      'config.yaml server.crt=2',
      'config.yaml server.crt=2',
    ],
    ['follows its removal', 'config.yaml server.crt', 'config.yaml', 'config.yaml'],
    ['outlives an emptied volume', 'config.yaml server.crt', '', 'config.yaml server.crt'],
    [
      'takes a newer certificate from a damaged volume',
      'config.yaml server.crt=1',
      'server.crt=2',
      'config.yaml server.crt=2',
    ],
    ["takes no edit of the tarball's files", 'config.yaml=1', 'config.yaml=2 notes', 'config.yaml=1'],
  ])('%s', (_, kept, found, expected) =>
    expect(filesToKeep(files(kept), files(found))).toEqual(files(expected)),
  );

  test('is read from the labels of release 1, and not from others', () => {
    const labels = {
      'io.beachhead.fleet': 'f1ee7000',
      'io.beachhead.fqdn': 'p.example.com',
      'io.beachhead.incarnation': 'abcdef01',
      'io.beachhead.tarball': 'a'.repeat(64),
      'io.beachhead.ports': '8080,443,4505,4506,69',
      'io.beachhead.source': 'localhost/beachhead-proxy:1',
      'io.beachhead.configuration': '',
    };
    expect(specIn(labels)).toMatchObject({ fqdn: 'p.example.com', ports: [8080, 443, 4505, 4506, 69] });
    expect(specIn({ ...labels, 'io.beachhead.fqdn': '../identity.json' })).toBeUndefined();
    expect(specIn({ 'io.beachhead.role': 'proxy' })).toBeUndefined();
  });

  test.each([
    ['goes if it is withdrawn', { incarnations: ['a'] }, true],
    ['stays if it was added again since the server answered', { incarnations: ['a', 'b'] }, false],
    ['stays if it is of another fleet than the one that must go', { fleet: 'g' }, false],
  ])('%s', (_, now, goes) => {
    const withdrawn = { fleet: 'f', fqdn: 'p.example.com', incarnations: ['a'] };
    expect(isAmong([withdrawn], { ...withdrawn, ...now })).toBe(goes);
  });
});

describe('a check-in ahead of its time', () => {
  const away = { parent: { reachable: false, problem: 'timed out' } };
  const report = (seen = {}, rest = {}) => ({
    proxies: [
      { fqdn: 'p.example.com', incarnations: [], seen: { condition: 'serving', links: away, ...seen } },
    ],
    ...rest,
  });

  test.each([
    ['is not made by an idle node', report(), false],
    [
      'is not made for a problem in other words',
      report({ links: { parent: { reachable: false, problem: 'refused' } } }),
      false,
    ],
    ['is made for another condition', report({ condition: 'stopped' }), true],
    ['is made when the parent is back', report({ links: { parent: { reachable: true } } }), true],
    ['is made when the Salt master goes', report({ links: { ...away, saltProblem: 'away' } }), true],
    ['is made when a cause is known', report({ detail: 'Port 80 is in use.' }), true],
    ['is made when the engine hangs', report({}, { engineHangs: true }), true],
    ['is made for a repair', report({}, { repairs: [{}] }), true],
  ])('%s', (_, now, expected) => expect(hasNews(now, summaryOf(report()))).toBe(expected));

  test('is allowed in a short burst, and then every ten seconds', () => {
    const allowed = [];
    for (let second = 0, fullAt = -Infinity; second <= 40; second++) {
      const next = takeToken(fullAt, second * 1000);
      if (next !== undefined) allowed.push(second);
      fullAt = next ?? fullAt;
    }
    expect(allowed).toEqual([0, 1, 2, 3, 4, 10, 20, 30, 40]);
  });
});
