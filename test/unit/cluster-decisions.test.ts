import { checkRoleChange, decideEntry, decideExit } from '../../model/clusters/entry';
import { quorumOf, isInOldCluster } from '../../model/clusters/quorum';
import { namesFor, reconcileTasksOf } from '../../model/clusters/reconcile-tasks';
import { enrolled, identified } from '../../model/clusters/record';
import { isOutdated } from '../../model/clusters/reports';
import { claimed, refused, withConfirmedRole } from '../../model/clusters/stages';
import { byNode, cluster, EMPTY, holding, leading, member, newcomer, peers } from '../support/clusters';

const WELL = { a: 'leader', b: 'reachable', c: 'reachable' };
const [a, b, c] = ['a', 'b', 'c'].map((name) => member(name));
const unstarted = (members, changes = {}) => cluster(members, { id: undefined, ...changes });
const foreign = (changes = {}) => ({
  held: { clusterId: 'other', id: 'x', role: 'manager' },
  followed: 1,
  ...changes,
});

/** The decision for the record's first member, in a few words. */
function entry(record, reports) {
  const decision = decideEntry(record, { member: record.members[0], incarnation: 'host1' }, byNode(reports));
  return [decision.action, decision.through ?? decision.reason ?? decision.error?.message]
    .filter(Boolean)
    .join(': ');
}

describe('the init decision', () => {
  test.each([
    ['an empty init node starts the cluster', unstarted([newcomer('a')]), { a: EMPTY }, /^init$/],
    [
      'it does once its peers have said that they are empty',
      unstarted([newcomer('a'), newcomer('b')]),
      { a: EMPTY, b: EMPTY },
      /^init$/,
    ],
    [
      'silence from a peer proves nothing',
      unstarted([newcomer('a'), newcomer('b')]),
      { a: EMPTY },
      /^wait: b must answer/,
    ],
    [
      'a peer that has the cluster outweighs a record that has none',
      unstarted([newcomer('a'), newcomer('b')]),
      { a: EMPTY, b: holding('b') },
      /^wait: b has the cluster/,
    ],
    ['no other node starts it', unstarted([newcomer('b')]), { b: EMPTY }, /^wait: a, the init node/],
    [
      'an init whose reply was lost is resumed',
      unstarted([newcomer('a')], { founder: 'host1' }),
      { a: holding('a') },
      /^resume: a$/,
    ],
    [
      'an init that never happened is tried again by the same host',
      unstarted([newcomer('a')], { founder: 'host1' }),
      { a: EMPTY },
      /^init$/,
    ],
    [
      'but not by a wiped one',
      unstarted([newcomer('a')], { founder: 'host0' }),
      { a: EMPTY },
      /^refuse: An earlier host/,
    ],
    [
      'a rebooted init node resumes',
      cluster([a, b]),
      { a: holding('a'), b: leading('b', WELL) },
      /^resume: b$/,
    ],
    [
      'a wiped init node joins',
      cluster([a, b]),
      { a: EMPTY, b: leading('b', { a: 'unreachable', b: 'leader', c: 'reachable' }) },
      /^join: b$/,
    ],
    ['a wiped init node whose peers are silent waits', cluster([a, b]), { a: EMPTY }, /^wait: no manager/],
    ['so does one that was the only manager', cluster([a]), { a: EMPTY }, /^wait: no manager/],
    [
      'a node that does not answer waits',
      cluster([a, b]),
      { b: leading('b', WELL) },
      /^wait: a does not answer/,
    ],
    [
      'nobody joins during a recovery',
      cluster([newcomer('d'), b], { recovering: true }),
      { d: EMPTY, b: leading('b', WELL) },
      /^wait: a recovery/,
    ],
    [
      'nobody joins the quorum of an older generation',
      cluster([newcomer('d'), b], { generation: 2 }),
      { d: EMPTY, b: leading('b', WELL) },
      /^wait: no manager/,
    ],
    [
      'a swarm that we did not make is left alone',
      cluster([newcomer('d'), b]),
      { d: foreign(), b: leading('b', WELL) },
      /^refuse: .*did not make/,
    ],
    ['even on the init node', unstarted([newcomer('a')]), { a: foreign() }, /^refuse: .*did not make/],
    [
      'unless the operator says so',
      cluster([newcomer('d', 'agent', { leaveOtherCluster: true }), b]),
      { d: foreign(), b: leading('b', WELL) },
      /^join: b$/,
    ],
    [
      'one that we made needs no word',
      cluster([newcomer('d'), b]),
      { d: foreign({ madeFor: 'bbbbbbbb' }), b: leading('b', WELL) },
      /^join: b$/,
    ],
    [
      'a node that the list has dropped joins afresh',
      cluster([member('d', 'agent'), b]),
      { d: holding('d', 'agent'), b: leading('b', WELL) },
      /^join: b$/,
    ],
    [
      'a lost manager first leaves the old cluster',
      cluster([{ ...a, state: 'stale' }, b], { generation: 2 }),
      { a: leading('a', WELL), b: leading('b', { a: undefined, b: 'leader' }, 2) },
      /^wait: a has not left/,
    ],
    [
      'one that Swarm has taken back by itself stays',
      cluster([{ ...a, state: 'stale' }, b], { generation: 2 }),
      { a: leading('a', WELL, 2), b: leading('b', WELL, 2) },
      /^resume: b$/,
    ],
    [
      'a demotion that would lose quorum is refused',
      cluster([{ ...a, settings: { role: 'agent' } }, b]),
      { a: holding('a'), b: leading('b', { ...WELL, c: 'unreachable' }) },
      /^refuse: Without a, 1 of 2/,
    ],
    [
      'an address cannot change in place',
      cluster([{ ...a, settings: { role: 'manager', advertise: '192.0.2.9' } }, b]),
      { a: holding('a'), b: leading('b', WELL) },
      /^refuse: a advertises 192.0.2.1/,
    ],
  ])('%s', (_, record, reports, expected) => expect(entry(record, reports)).toMatch(expected));
});

describe('quorum', () => {
  test.each([
    [{ a: 'leader' }, true, 0],
    [{ a: 'leader', b: 'reachable', x: undefined }, true, 0],
    [WELL, true, 1],
    [{ ...WELL, c: 'unreachable' }, true, 0],
    [{ ...WELL, d: 'reachable' }, true, 1],
    [{ ...WELL, d: 'reachable', e: 'reachable' }, true, 2],
    [{ a: 'leader', b: 'unreachable', c: 'unreachable' }, false, 0],
    [{ a: 'reachable', b: 'reachable' }, false, 0],
  ])('%j has it: %s, with %d to spare', (votes, quorum, spareManagers) =>
    expect(quorumOf(peers(votes))).toMatchObject({ quorum, spareManagers }),
  );

  const exit =
    (leaver, reports, destroyed = false) =>
    () =>
      decideExit(cluster([leaver, b]), leaver, byNode(reports), destroyed);
  const lost = { ...a, state: 'stale' };
  const afterRecovery = leading('b', { a: undefined, b: 'leader' });

  test.each([
    ['one of three managers may go', exit(a, { b: leading('b', WELL) }), 'b'],
    [
      'so may a dead one',
      exit(a, { b: leading('b', { a: 'unreachable', b: 'leader', c: 'reachable' }) }),
      'b',
    ],
    ['an agent may go with no manager to tell', exit(member('d', 'agent'), {}), undefined],
    ['a lost manager may go once it has left', exit(lost, { a: EMPTY, b: afterRecovery }), 'b'],
    ['or once it is declared destroyed', exit(lost, { b: afterRecovery }, true), 'b'],
  ])('%s', (_, decide, through) => expect(decide()).toBe(through));

  test.each([
    ['the last manager stays', exit(a, { a: leading('a', { a: 'leader' }) }), /last manager/],
    [
      'so does one that quorum needs',
      exit(a, { b: leading('b', { ...WELL, c: 'unreachable' }) }),
      /Bring back or remove c/,
    ],
    ['and any while there is no quorum', exit(a, { a: holding('a') }), /Recover the cluster first/],
    ['a lost manager that is silent stays on the list', exit(lost, { b: afterRecovery }), /--destroyed/],
    [
      'so does one that is still in the old cluster',
      exit(lost, { a: holding('a'), b: afterRecovery }),
      /--destroyed/,
    ],
    [
      'a node that is away is not promoted',
      () =>
        checkRoleChange(
          cluster([b]),
          member('d', 'agent'),
          byNode({ b: leading('b', { b: 'leader', d: undefined }) }),
        ),
      /does not answer/,
    ],
  ])('%s', (_, decide, message) => expect(decide).toThrow(message));

  test.each([
    ['has a quorum of the old generation', leading('a', WELL), true],
    ['has long had no leader', holding('a', 'manager', { leaderlessFor: 60_000 }), true],
    [
      'may have just been given a seat in the new cluster',
      holding('a', 'manager', { leaderlessFor: 500 }),
      false,
    ],
    ['has stepped down by itself', holding('a', 'agent'), false],
    [
      'has followed the new generation, and lost its leader since',
      holding('a', 'manager', { followed: 2, leaderlessFor: 60_000 }),
      false,
    ],
  ])('a lost manager that %s must leave: %#', (_, report, leaves) =>
    expect(isInOldCluster(report, 2)).toBe(leaves),
  );
});

describe('the record', () => {
  test('keeps the settings that a later request does not give', () => {
    const first = enrolled(cluster([]), 'b', { role: 'manager', sans: ['x.test'] }, 5);
    expect(enrolled(first, 'b', { drain: true, role: undefined }, 9).members).toMatchObject([
      { enrolledAt: 5, settings: { role: 'manager', sans: ['x.test'], drain: true } },
    ]);
  });

  test('counts a manager as one until its demotion is seen, and forgets one that was refused', () => {
    const wished = enrolled(cluster([a]), 'a', { role: 'agent' }, 5);
    expect(wished.members[0].role).toBe('manager');
    expect(withConfirmedRole(wished, 'a', peers({ a: undefined })[0]).members[0]).toMatchObject({
      role: 'agent',
      rootReplica: false,
    });
    expect(refused(wished, 'a', 'no').members[0].settings.role).toBe('manager');
  });

  test("gives up a node's old id only once its new one has a seat", () => {
    const twice = identified(
      identified(cluster([a]), 'a', 'second', undefined),
      'a',
      'third',
      'not an address',
    );
    expect(twice).toMatchObject({
      members: [{ id: 'third', formerId: 'a-id', address: undefined }],
      departed: ['second'],
    });
    expect(withConfirmedRole(twice, 'a', peers(WELL)[0]).departed).toEqual(['second', 'a-id']);
  });

  test("does not take a node's word that it is another", () => {
    expect(() => claimed(cluster([newcomer('d', 'agent'), a]), 'd', holding('a').held)).toThrow(
      /has the id of a/,
    );
  });
});

test.each([
  ['the first order', { enrolledAt: 5, generation: 1 }, undefined, false],
  ['the same again', { enrolledAt: 5, generation: 2 }, { enrolledAt: 5, generation: 2 }, false],
  ['an older generation', { enrolledAt: 5, generation: 1 }, { enrolledAt: 5, generation: 2 }, true],
  ['an older membership', { enrolledAt: 4, generation: 9 }, { enrolledAt: 5, generation: 1 }, true],
  [
    'a membership that has ended',
    { enrolledAt: 5, generation: 1 },
    { enrolledAt: 5, generation: 1, dismissed: true },
    true,
  ],
  [
    'a new membership of a younger cluster',
    { enrolledAt: 6, generation: 1 },
    { enrolledAt: 5, generation: 7, dismissed: true },
    false,
  ],
])('a node given %s', (_, given, held, refuses) => expect(isOutdated(given, held)).toBe(refuses));

describe('a check-in', () => {
  const chores = (record, report) => reconcileTasksOf(record, record.members[0], report).map(({ id }) => id);

  test.each([
    ['starts nothing when all is well', cluster([a, b, c]), leading('a', WELL), []],
    ['brings back a lost manager', cluster([{ ...a, state: 'stale' }]), holding('a'), ['settle/a']],
    ['brings back a node that somebody took out by hand', cluster([a]), EMPTY, ['settle/a']],
    ['leaves a refused node to the operator', cluster([{ ...a, refusal: 'no' }]), EMPTY, []],
    ['welcomes a stranger', cluster([a]), leading('a', { a: 'leader', x: undefined }), ['welcome/shop/x-id']],
    [
      'but not one that was removed',
      cluster([a], { departed: ['x-id'] }),
      leading('a', { a: 'leader', x: undefined }),
      ['settle/a'],
    ],
    [
      "nor on an agent's word",
      cluster([member('d', 'agent')]),
      leading('d', { d: 'leader', x: undefined }),
      [],
    ],
  ])('%s', (_, record, report, expected) => expect(chores(record, report)).toEqual(expected));

  test('finds a name for any host name', () => {
    expect(namesFor('shop', { hostname: 'Till-1', id: 'abc' })).toEqual([
      'till-1',
      'shop-till-1',
      'shop-abc',
    ]);
    expect(namesFor('shop', { hostname: '../x y', id: 'abc' })).toEqual(['shop-abc']);
  });
});
