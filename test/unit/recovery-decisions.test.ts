import { Writer } from 'protobufjs/minimal';
import { progressIn } from '../../adapters/formats/raft-log';
import { expiredBackups } from '../../model/clusters/backups';
import { checkStillApproved, planRecovery, recovered } from '../../model/clusters/recovery';
import { byNode, cluster, EMPTY, holding, leading, member } from '../support/clusters';

const FIVE = ['a', 'b', 'c', 'd', 'e'].map((name) => member(name));
const BACKUP = {
  id: 'b1',
  clusterId: 'swarm',
  address: '192.0.2.2',
  takenAt: '2026-03-01T10:00:00Z',
  memberIds: ['a-id', 'b-id', 'old-id'],
};

const stranded = (name, [commit, term, index], changes = {}) =>
  holding(name, 'manager', {
    leaderlessFor: 90_000,
    progress: { commit, term, index },
    addresses: ['192.0.2.1'],
    ...changes,
  });
const wiped = (address) => ({ ...EMPTY, addresses: [address] });
const plan = (
  examinations,
  { record = cluster(FIVE), named = [], backup = undefined, approved = undefined } = {},
) => planRecovery({ record, examinations: byNode(examinations), named, backup, approved });

describe('a recovery plan', () => {
  test.each([
    ['the one that has committed more', { a: stranded('a', [40, 2, 40]), b: stranded('b', [41, 2, 41]) }],
    [
      'not an old leader with a long tail that nobody accepted',
      { a: stranded('a', [40, 2, 90]), b: stranded('b', [45, 3, 45]) },
    ],
    [
      'of equals, the one with the later term',
      { a: stranded('a', [40, 2, 50]), b: stranded('b', [40, 3, 41]) },
    ],
    ['and then the longer log', { a: stranded('a', [40, 2, 40]), b: stranded('b', [40, 2, 41]) }],
    [
      'not one from before an earlier recovery, however far it got',
      { a: stranded('a', [99, 9, 99]), b: stranded('b', [5, 2, 5], { followed: 2 }) },
    ],
    [
      'not one that holds another cluster',
      { a: stranded('a', [99, 9, 99], { held: { clusterId: 'other' } }), b: stranded('b', [5, 2, 5]) },
    ],
  ])('picks %s', (_, examinations) =>
    expect(plan(examinations)).toMatchObject({ survivor: 'b', others: ['a'], generation: 2 }),
  );

  test('says who is lost, who is still to be named, and what may be lost', () => {
    const record = cluster([
      ...FIVE.slice(0, 4),
      member('e', 'manager', { state: 'stale' }),
      member('x', 'agent'),
      member('y', 'agent'),
    ]);
    expect(
      plan({ a: stranded('a', [40, 2, 41]), x: holding('x', 'agent') }, { record, named: ['b'] }),
    ).toMatchObject({
      lost: ['b', 'c', 'd', 'e'],
      unnamed: ['c', 'd'],
      agents: ['x'],
      risks: [
        expect.stringContaining('after entry 40'),
        expect.stringContaining('b, c, d, e may have a quorum of their own'),
        expect.any(String),
      ],
    });
  });

  test.each([
    [
      'a cluster that has quorum',
      { a: { ...leading('a', { a: 'leader' }), addresses: ['192.0.2.1'] } },
      {},
      /has quorum, as a shows/,
    ],
    [
      'one that has only just lost it',
      { a: stranded('a', [1, 1, 1]), b: stranded('b', [1, 1, 1], { leaderlessFor: 20_000 }) },
      {},
      /only 20s.*again in 41s/,
    ],
    ['one that never started', {}, { record: cluster([], { id: undefined }) }, /has not been started/],
    ['a lost manager that answers', { a: stranded('a', [1, 1, 1]) }, { named: ['a'] }, /a answers/],
    [
      'a name that is no manager',
      { a: stranded('a', [1, 1, 1]) },
      { named: ['z'] },
      /lost: z is not a manager/,
    ],
    ['no survivor', { a: wiped('192.0.2.2') }, {}, /--from-backup/],
    [
      'a backup while a manager survives',
      { a: stranded('a', [1, 1, 1]) },
      { backup: BACKUP },
      /a has survived/,
    ],
    [
      "another cluster's backup",
      { a: wiped('192.0.2.2') },
      { backup: { ...BACKUP, clusterId: 'other' } },
      /is of the cluster other/,
    ],
  ])('refuses %s', (_, examinations, more, message) =>
    expect(() => plan(examinations, more)).toThrow(message),
  );

  test('goes on from a recovery that was stopped, though its survivor has a quorum of one', () => {
    const forced = {
      ...leading('a', { a: 'leader' }, 2),
      addresses: ['192.0.2.1'],
      progress: { commit: 9, term: 3, index: 9 },
    };
    expect(plan({ a: forced }, { record: cluster(FIVE, { generation: 2, recovering: true }) })).toMatchObject(
      { survivor: 'a', generation: 3 },
    );
  });

  test('is not carried out if it has changed since its approval', () => {
    const named = ['c', 'd', 'e'];
    const approved = plan({ a: stranded('a', [2, 1, 2]), b: stranded('b', [1, 1, 1]) }, { named });
    expect(() =>
      checkStillApproved(
        approved,
        plan({ a: stranded('a', [2, 1, 2]), b: stranded('b', [3, 1, 3]) }, { named }),
      ),
    ).toThrow(/has changed/);
    expect(() => checkStillApproved(approved, plan({ a: stranded('a', [2, 1, 2]) }, { named }))).toThrow(
      /No answer comes from b/,
    );
  });

  test.each([
    ['stays with its survivor when another has only a longer log', [40, 2, 41], 'a'],
    ['leaves it for one that has committed more', [41, 2, 41], 'b'],
  ])('that has been approved %s', (_, log, survivor) => {
    const examinations = { a: stranded('a', [40, 2, 40]), b: stranded('b', log) };
    expect(plan(examinations, { approved: 'a' }).survivor).toBe(survivor);
  });

  test("restores on whichever manager has the backup's address, which takes that node's id", () => {
    const record = cluster(FIVE.slice(0, 2));
    expect(plan({ a: wiped('192.0.2.2'), b: wiped('192.0.2.1') }, { record, backup: BACKUP }).survivor).toBe(
      'a',
    );
    expect(recovered(record, 'a', 'b-id', BACKUP)).toMatchObject({
      members: [
        { id: 'b-id', formerId: 'a-id', state: 'pending' },
        { id: undefined, state: 'stale' },
      ],
      departed: ['old-id'],
    });
  });
});

test('each occasion keeps its own newest backups', () => {
  const backups = ['request', 'schedule', 'schedule', 'schedule'].map((occasion, day) => ({
    id: String(day),
    generation: 1,
    occasion,
    takenAt: `2026-03-0${day + 1}`,
  }));
  expect(expiredBackups(backups, 2)).toEqual([backups[1]]);
});

describe("a manager's log", () => {
  const frame = (type, numbers) => {
    const data = numbers
      .reduce((writer, number, index) => writer.uint32((index + 1) << 3).uint64(number), Writer.create())
      .finish();
    const record = Writer.create()
      .uint32(8)
      .uint32(type)
      .uint32(16)
      .uint32(7)
      .uint32(26)
      .bytes(data)
      .finish();
    const padding = (8 - (record.length % 8)) % 8;
    const header = Buffer.alloc(8);
    header.writeUInt32LE(record.length);
    header[7] = padding && 0x80 | padding;
    return Buffer.concat([header, record, Buffer.alloc(padding)]);
  };
  const entry = (term, index) => frame(2, [0, term, index]);
  const state = (term, commit) => frame(3, [term, 1, commit]);

  test.each([
    [
      'ends at the last entry written, which may replace later ones',
      [entry(1, 1), entry(1, 2), entry(1, 3), state(1, 1), entry(2, 2)],
      { commit: 1, term: 2, index: 2 },
    ],
    [
      'takes no account of the terms of failed elections',
      [entry(1, 300), state(90, 300), Buffer.alloc(64)],
      { commit: 300, term: 1, index: 300 },
    ],
    [
      'passes over a torn last record',
      [entry(1, 1), entry(1, 2).subarray(0, 12)],
      { commit: 0, term: 1, index: 1 },
    ],
  ])('%s', (_, frames, progress) => expect(progressIn(Buffer.concat(frames))).toEqual(progress));
});
