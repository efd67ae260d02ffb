import { viewOfCluster } from '../../model/clusters/views';
import { systemOfProxy } from '../../model/fleet/systems';
import { healthOfCluster } from '../../model/health/clusters';
import { healthOfNode } from '../../model/health/nodes';
import { healthOfProxy } from '../../model/health/proxies';
import { healthOfServer } from '../../model/health/server';
import { statusOf } from '../../model/health/status';
import { stuckAmong } from '../../model/health/stuck';
import { watchedProxies } from '../../model/nodes/contact';
import { afterReply, describeRefusals } from '../../model/proxies/cache/refusals';
import { faultsOf } from '../../model/proxies/status';
import { DAY, HOUR, MINUTE } from '../../model/values/quantities';
import { byNode, cluster, holding, leading, member } from '../support/clusters';

const NOW = Date.parse('2026-06-01T12:00:00Z');
const GIB = 1024 ** 3;
const ago = (time) => new Date(NOW - time).toISOString();
const valid = (days) => ({ notBefore: NOW + (days - 120) * DAY, notAfter: NOW + days * DAY });

/** The health, and then the codes. One in brackets needs no person. */
const outline = ({ health, problems }) =>
  [health, ...problems.map(({ code, command }) => (command ? code : `(${code})`))].join(' ');

describe('a node', () => {
  const view = { name: 'n1', state: 'ready', lastContact: ago(0), image: 'node:2' };
  const judged = (changes) =>
    healthOfNode({ view, contact: {}, certificate: valid(60), currentImage: 'node:2', ...changes }, NOW);
  const being = (changes) => ({ view: { ...view, ...changes } });
  const disk = (free, total) => ({ contact: { disk: { freeBytes: free * GIB, totalBytes: total * GIB } } });

  test.each([
    ['that checks in', {}, 'ok'],
    ['that has not joined', being({ state: 'joining' }), 'unknown (joining)'],
    ['that has joined and not checked in', { contact: undefined }, 'unknown (never-reported)'],
    ['whose join failed', being({ state: 'failed' }), 'down join-failed'],
    ['that is revoked', { ...being({ state: 'revoked' }), certificate: valid(-1) }, 'unknown (revoked)'],
    ['that is silent', being({ state: 'offline' }), 'down offline'],
    ['whose engine hangs', { contact: { engineHangs: true } }, 'down engine-not-answering'],
    ['with a twentieth of a small disk free', disk(1, 20), 'degraded disk-nearly-full'],
    ['with what a full cache leaves of a small disk', disk(4, 20), 'ok'],
    ['with what a full cache leaves of a large disk', disk(20, 4000), 'ok'],
    ['whose clock is a minute behind', { contact: { clockOffset: -MINUTE } }, 'degraded clock-adrift'],
    ['whose renewal is late', { certificate: valid(10) }, 'degraded certificate-overdue'],
    [
      'with five of six minutes left, and an hour of backdating',
      { certificate: { notBefore: NOW - 61 * MINUTE, notAfter: NOW + 5 * MINUTE } },
      'ok',
    ],
    ['whose renewal failed', { renewalFailed: true }, 'degraded certificate-overdue'],
    ['on an older image', { currentImage: 'node:3' }, 'degraded image-behind'],
    ['that works by a fallback', { fallback: 'Its HTTP proxy failed.' }, 'degraded on-fallback'],
    ['with a stuck operation', { stuck: { operation: 'a', reason: 'b' } }, 'degraded operation-stuck'],
    [
      'with everything wrong at once',
      {
        ...being({ state: 'offline' }),
        contact: { clockOffset: HOUR, ...disk(0, 9).contact },
        certificate: valid(-1),
      },
      'down offline certificate-overdue disk-nearly-full clock-adrift',
    ],
  ])('%s', (_, changes, expected) => expect(outline(judged(changes))).toBe(expected));

  test('has the age of its problem, from the facts or else from when the watcher first saw it', () => {
    expect(judged(being({ state: 'offline', lastContact: ago(HOUR) }))).toMatchObject({
      healthSince: ago(HOUR),
      healthSeenAt: ago(HOUR),
    });
    expect(judged({ ...disk(0, 9), firstSeen: { 'disk-nearly-full': ago(DAY) } })).toMatchObject({
      healthReason: 'Its disk is nearly full: 0 bytes of 9 GiB is free.',
      healthSince: ago(DAY),
      healthSeenAt: ago(0),
    });
  });
});

describe('a proxy', () => {
  const view = {
    fqdn: 'p',
    node: 'n1',
    state: 'ready',
    tls: 'generated',
    image: 'hub:5000/proxy:1.2@sha256:ff',
  };
  const own = (age = 0, changes = {}) => ({
    status: {
      lastContact: ago(age),
      reportedAt: ago(age),
      parent: { reachable: true },
      faults: {},
      ...changes,
    },
  });
  const seen = (condition, age = 0, changes = {}) => ({
    host: {
      at: ago(age),
      reportedAt: ago(age),
      seen: condition && { condition, since: ago(DAY), ...changes },
    },
  });
  const being = (changes) => ({ view: { ...view, ...changes } });
  const selfRun = { ...being({ node: undefined }), host: undefined };
  const away = { parent: { reachable: false, problem: 'It answers 407.' } };
  const synced = (age) => ({
    ...being({ tftp: true, tftpFrom: 'sync' }),
    newestBootFiles: { snapshot: 'new', at: ago(age) },
  });
  const factsWith = (changes) => ({
    view,
    ...own(),
    ...seen('serving'),
    certificate: valid(25),
    warnBefore: 30 * DAY,
    ...changes,
  });

  test.each([
    ['that serves', {}, 'ok'],
    ['that is being onboarded', being({ state: 'onboarding' }), 'unknown (onboarding)'],
    ['that is revoked', { revoked: true, certificate: valid(-1) }, 'unknown (revoked)'],
    ['whose container is gone', seen('missing'), 'down container-missing'],
    ['whose container has stopped', seen('stopped'), 'down container-stopped'],
    ['that keeps crashing', seen('crash-loop'), 'down crash-loop'],
    ['that does not answer', seen('not-serving'), 'down not-serving'],
    ['that is starting', seen('starting'), 'unknown (starting)'],
    ['that its node lacks', { ...being({ state: 'pending' }), ...seen(undefined) }, 'down not-deployed'],
    [
      'whose site went silent four minutes ago',
      { ...seen('serving', 4 * MINUTE), ...own(6 * MINUTE) },
      'unknown offline',
    ],
    [
      'that was down when its site went silent',
      { ...seen('stopped', HOUR), ...own(HOUR) },
      'down container-stopped offline',
    ],
    ["that reports though its node's worker is gone", seen('starting', HOUR), 'ok'],
    ['that serves and has stopped reporting', own(HOUR), 'degraded not-reporting'],
    ['under an old worker', seen(undefined), 'ok'],
    ['under an old worker, and silent', { ...seen(undefined), ...own(HOUR) }, 'unknown offline'],
    [
      'under an old worker, that never reported',
      { ...seen(undefined), status: undefined },
      'unknown never-reported',
    ],
    [
      'that has only just begun to serve',
      { ...seen('serving', 0, { since: ago(5000) }), status: undefined },
      'ok',
    ],
    [
      'with a wrong password for its HTTP proxy',
      { ...seen('serving', 0, { links: away }), status: undefined },
      'degraded never-reported parent-away',
    ],
    ['that you run', selfRun, 'ok'],
    ['that you run, and that is silent', { ...selfRun, ...own(HOUR) }, 'unknown offline'],
    ['that you run, and that never reported', { ...selfRun, status: undefined }, 'unknown never-reported'],
    ['whose parent is away', own(0, away), 'degraded parent-away'],
    [
      'whose node has since seen its parent back',
      { ...own(MINUTE, away), ...seen('serving', 0, { links: { parent: { reachable: true } } }) },
      'ok',
    ],
    ['that has seen its parent back before its node', seen('serving', MINUTE, { links: away }), 'ok'],
    [
      'whose parent refuses',
      own(0, { parent: { reachable: true, problem: '429' } }),
      'degraded parent-refusing',
    ],
    ['that cannot carry Salt SSH', own(0, { faults: { ssh: 'In use.' } }), 'degraded salt-ssh-down'],
    ['whose registry is away', own(0, { faults: { registry: 'Gone.' } }), 'degraded registry-failing'],
    ['whose Salt master is away', own(0, { faults: { salt: 'Gone.' } }), 'degraded salt-master-away'],
    ['whose certificate has expired', { certificate: valid(-1) }, 'down certificate-overdue'],
    ['whose own certificate expires in 25 days', being({ tls: 'own' }), 'degraded certificate-overdue'],
    ['that is fetching new boot files', synced(MINUTE), 'degraded (boot-files-behind)'],
    ['that lacks them after hours', synced(2 * HOUR), 'degraded boot-files-behind'],
    [
      'that waits for its window',
      { ...synced(DAY), ...being({ tftp: true, tftpFrom: 'sync', window: 'Sun' }) },
      'degraded (boot-files-behind)',
    ],
    ["that takes its parent's", { ...synced(DAY), ...being({ tftp: true, tftpFrom: 'parent' }) }, 'ok'],
    ['that has them', { ...synced(DAY), ...own(0, { bootFiles: { snapshot: 'new' } }) }, 'ok'],
    ['on an older image', { currentImage: 'proxy:2' }, 'degraded image-behind'],
    [
      'with everything wrong at once',
      {
        ...seen('stopped'),
        ...own(0, { ...away, faults: { salt: 'a', disk: 'b', uyuni: 'c' } }),
        currentImage: 'x',
      },
      'down container-stopped parent-away uyuni-refusing salt-master-away disk-nearly-full image-behind',
    ],
  ])('%s', (_, changes, expected) => expect(outline(healthOfProxy(factsWith(changes), NOW))).toBe(expected));

  test.each([
    [{}, { state: 'ready', health: 'ok', version: '1.2', attention: undefined }],
    [{ revoked: true }, { state: 'revoked', attention: undefined }],
    [
      { ...selfRun, ...own(HOUR) },
      { state: 'offline', health: 'unknown' },
    ],
    [
      { certificate: valid(10), ...own(0, away) },
      {
        attention:
          'Its certificate expires on 2026-06-11 12:00 UTC. It cannot reach its parent. It answers 407.',
      },
    ],
  ])('is listed with the same verdict: %#', (changes, row) => {
    const facts = factsWith(changes);
    expect(systemOfProxy(facts, NOW)).toMatchObject(row);
  });

  test('of release 1 is not faulted for a Salt master, since it cannot say whether there ever was one', () => {
    expect(faultsOf({ problems: ['Salt: no master answers at hub.'] })).toEqual({ other: undefined });
    expect(faultsOf({ problems: ['Salt: no master answers at hub.', 'No room.'] })).toEqual({
      other: 'No room.',
    });
  });

  test('keeps the time at which its condition began', () => {
    const before = {
      proxies: { a: { condition: 'stopped', since: 'then' }, b: { condition: 'stopped', since: 'then' } },
    };
    const found = [
      { fqdn: 'a', seen: { condition: 'stopped' } },
      { fqdn: 'b', seen: { condition: 'serving' } },
    ];
    expect(watchedProxies(found, before, 'now')).toMatchObject({ a: { since: 'then' }, b: { since: 'now' } });
  });
});

test.each([
  ['three packages', {}, [403, 403, 403], true],
  ['three packages, with a missing one between', {}, [403, 404, 403, 403], true],
  ['two packages', {}, [403, 403], false],
  ['three packages, and then sends one', {}, [403, 403, 403, 200], false],
  ["a client's token", { credential: { query: 'old' } }, [403, 403, 403], false],
  ['a channel to a client with no token', { channel: 'c' }, [403, 403, 403], false],
  ['metadata that a bucket lacks', { kind: 'metadata' }, [403, 403, 403], false],
  ['anybody, for load', { credential: { query: 'good' } }, [429, 500, 429], true],
])('whether a parent that refuses %s is a problem', (_, wanted, statuses, isProblem) => {
  const refusals = statuses.reduce(
    (before, status) => afterReply(before, { kind: 'package', ...wanted }, status),
    undefined,
  );
  expect(describeRefusals('hub', refusals) !== undefined).toBe(isProblem);
});

describe('a cluster', () => {
  const judged = (votes, backups = {}) => {
    const names = Object.keys(votes);
    const record = cluster(
      names.map((name) => member(name, votes[name] === undefined ? 'agent' : 'manager')),
    );
    const view = viewOfCluster(record, byNode({ a: leading('a', votes) }));
    return healthOfCluster({ view, backups: { every: HOUR, dueFrom: NOW, any: true, ...backups } }, NOW);
  };
  const [a, up, off] = ['leader', 'reachable', 'unreachable'];

  test.each([
    ['of three managers', { a, b: up, c: up }, {}, 'ok'],
    ['of one manager, which never has one to spare', { a, b: undefined }, {}, 'ok'],
    ['with one of three away', { a, b: up, c: off }, {}, 'degraded quorum-at-risk member-away'],
    ['with one of five away', { a, b: up, c: up, d: up, e: off }, {}, 'degraded member-away'],
    ['with two of three away', { a, b: off, c: off }, {}, 'down quorum-lost'],
    ['that has missed four backups', { a }, { dueFrom: NOW - 4 * HOUR }, 'degraded backup-stale'],
    ['whose backups are off', { a }, { dueFrom: 0, every: 0 }, 'ok'],
    [
      'without quorum or a backup',
      { a, b: off, c: off },
      { dueFrom: 0, any: false },
      'down quorum-lost backup-stale',
    ],
  ])('%s', (_, votes, backups, expected) => expect(outline(judged(votes, backups))).toBe(expected));

  test('of which only an agent is heard is unknown, not down', () => {
    const view = viewOfCluster(
      cluster([member('a'), member('b', 'agent')]),
      byNode({ b: holding('b', 'agent') }),
    );
    expect(outline(healthOfCluster({ view, backups: { every: 0 } }, NOW))).toBe('unknown offline');
  });
});

test.each([
  ['that has only just begun', { firstJoin: ago(DAY) }, 'ok'],
  ['with no nodes', {}, 'ok'],
  ['that has never been backed up', { firstJoin: ago(8 * DAY) }, 'degraded backup-stale'],
  ['whose backup is old', { lastBackup: ago(8 * DAY) }, 'degraded backup-stale'],
  [
    'that has missed two scheduled backups',
    { schedule: { every: HOUR, since: ago(3 * HOUR) } },
    'degraded backup-stale',
  ],
  [
    'whose scheduled backup failed',
    { schedule: { every: DAY, since: ago(0), lastFailure: { reason: 'No room.' } } },
    'degraded backup-failing',
  ],
  ['with a damaged token', { damage: ['It is cut short.'] }, 'degraded damaged-record'],
  ['on hold', { hold: { nodes: 2, heard: 0 } }, 'down on-hold'],
  ['whose webhook fails', { webhookFailure: '500' }, 'degraded webhook-failing'],
])('a server %s', (_, facts, expected) => expect(outline(healthOfServer(facts, NOW))).toBe(expected));

describe('an operation', () => {
  const subjects = [
    { kind: 'node', name: 'on', problems: [] },
    { kind: 'node', name: 'off', problems: [{ code: 'offline' }] },
  ];
  const waiting = (kind, name, age = HOUR) => ({ waitingOn: { kind, name, since: ago(age) } });
  const failing = (attempts) => ({ failing: { attempts, message: 'No.' } });

  test.each([
    ['that has long waited for approval', waiting('approval', ''), ['server']],
    ['that has just begun to', waiting('approval', '', MINUTE), []],
    ['that waits for a node that checks in', { node: 'on', ...waiting('site', 'on') }, ['on']],
    ['that waits for a node that is offline', { node: 'off', ...waiting('site', 'off') }, []],
    ['that waits for a long command', { node: 'on', hasDeadline: true, ...waiting('site', 'on') }, []],
    ['that waits for a join', { node: 'on', ...waiting('join', 'on') }, []],
    ['that waits for a window', { node: 'on', ...waiting('window', 'on') }, []],
    [
      'whose step keeps failing, for a proxy with no record',
      { node: 'on', proxy: 'p', ...failing(40) },
      ['on'],
    ],
    ['whose step has failed twice', failing(2), []],
    ['that is only slow', {}, []],
  ])('%s is laid to %j', (_, changes, names) => {
    const operation = { id: 'x', summary: 'Do it', startedAt: ago(DAY), ...changes };
    expect(stuckAmong([operation], subjects, NOW).map(({ name }) => name)).toEqual(names);
  });
});

test('the status has every problem that needs a person, the worst first, and an old image last', () => {
  const node = (name, ...problems) => ({ kind: 'node', name, health: problems[0]?.health ?? 'ok', problems });
  const problem = (code, health, age, command = 'x') => ({ code, health, since: ago(age), command });
  const { counts, problems } = statusOf([
    node('a', problem('image-behind', 'degraded', DAY)),
    node('b', problem('offline', 'down', MINUTE), problem('clock-adrift', 'degraded', HOUR)),
    node('c', { code: 'joining', health: 'unknown' }),
    node('d', problem('offline', 'down', HOUR)),
    node('e'),
  ]);
  expect(problems.map(({ name, code }) => `${name} ${code}`)).toEqual([
    'd offline',
    'b offline',
    'b clock-adrift',
    'a image-behind',
  ]);
  expect(counts).toEqual({ down: 2, unknown: 1, degraded: 1, ok: 1 });
});
