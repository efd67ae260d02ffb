import { viewFromStoredReports } from '../../model/clusters/stored-reports';
import { byNode, cluster, holding, leading, member } from '../support/clusters';

const NOW = 1_000_000;
const ALL = { a: 'reachable', b: 'leader', c: 'reachable' };
const WITHOUT_A = { ...ALL, a: 'unreachable' };
const record = cluster(['a', 'b', 'c'].map((name) => member(name)));

const sent = (secondsAgo: number, report: object) => ({ at: NOW - secondsAgo * 1000, enrolledAt: 1, report });
const quorate = (name: string, secondsAgo: number, votes = ALL) => sent(secondsAgo, leading(name, votes));
const leaderless = (name: string, secondsAgo: number, lostSecondsAgo = secondsAgo) =>
  sent(secondsAgo, holding(name, 'manager', { leaderlessFor: (lostSecondsAgo - secondsAgo) * 1000 }));

describe('a cluster, by its stored reports', () => {
  test.each([
    [
      'is healthy while all agree',
      { a: quorate('a', 5), b: quorate('b', 30), c: quorate('c', 59) },
      'healthy',
    ],
    [
      'has no quorum once the one manager that is connected has lost it',
      { a: leaderless('a', 11), b: quorate('b', 15), c: quorate('c', 50) },
      'no-quorum',
    ],
    [
      'has none when that manager was the leader, and still calls itself so',
      {
        a: quorate('a', 15),
        b: sent(11, {
          ...leading('b', { a: 'unreachable', b: 'leader', c: 'unreachable' }),
          leaderlessFor: 0,
        }),
        c: quorate('c', 50),
      },
      'no-quorum',
    ],
    ['is not alarmed by a short election', { a: leaderless('a', 4), b: quorate('b', 15) }, 'healthy'],
    [
      'keeps quorum when the others said first that they go on without that manager',
      { a: leaderless('a', 20), b: quorate('b', 25, WITHOUT_A) },
      'degraded',
    ],
    [
      'keeps quorum when another manager has confirmed it since the loss',
      { a: leaderless('a', 1, 300), b: quorate('b', 50) },
      'healthy',
    ],
    [
      'has no quorum when that confirmation is overdue',
      { a: leaderless('a', 1, 300), b: quorate('b', 80) },
      'no-quorum',
    ],
    ['has quorum again by a newer report', { a: leaderless('a', 40), b: quorate('b', 2) }, 'healthy'],
    [
      'shows a manager as down, whatever that one said before it was cut off',
      { a: quorate('a', 20), b: quorate('b', 5, WITHOUT_A) },
      'degraded',
    ],
    ['is unreachable when every report has expired', { a: quorate('a', 180) }, 'unreachable'],
    [
      'ignores an earlier membership',
      { a: { ...quorate('a', 1), enrolledAt: 0 }, b: undefined },
      'unreachable',
    ],
    ["ignores another cluster's node", { a: quorate('a', 30), z: leaderless('z', 20) }, 'healthy'],
  ])('%s', (_, stored, state) =>
    expect(viewFromStoredReports(record, byNode(stored), NOW).state).toBe(state),
  );

  test('shows the managers whose claims are outdated as down', () => {
    const stored = byNode({ a: leaderless('a', 11), b: quorate('b', 15), c: quorate('c', 50) });
    expect(viewFromStoredReports(record, stored, NOW)).toMatchObject({
      quorum: false,
      members: [{ state: 'member' }, { state: 'down', online: false }, { state: 'down', online: false }],
    });
  });
});
