import { decideEntry } from '../../model/clusters/entry';
import { reconcileTasksOf } from '../../model/clusters/reconcile-tasks';
import { planRecovery } from '../../model/clusters/recovery';
import { viewOfCluster } from '../../model/clusters/views';
import { byNode, cluster, EMPTY, holding, leading, member, newcomer } from '../support/clusters';

const [OLD, NEW] = ['192.0.2.1', '192.0.2.50'];
const moved = (report: object, changes = {}) => ({
  ...report,
  moved: { from: OLD, to: NEW, lasting: true, ...changes },
});
const managers = (...names: string[]) => names.map((name) => member(name));
const pinnedTo = (advertise: string, changes = {}) =>
  member('a', 'manager', { settings: { role: 'manager', advertise }, ...changes });

const WITHOUT_A = { a: 'unreachable', b: 'leader', c: 'reachable' };
const a = moved(holding('a'));
const b = leading('b', WITHOUT_A);
const others = managers('b', 'c');
const three = [member('a'), ...others];

describe('a member that has a new address', () => {
  const outcome = (members, reports) => {
    const [record, [first]] = [cluster(members), members];
    return {
      view: viewOfCluster(record, byNode(reports)),
      tasks: reconcileTasksOf(record, first, reports.a, byNode(reports)).map(({ id }) => id),
      entry: decideEntry(record, { member: first, incarnation: 'x' }, byNode(reports)),
    };
  };

  test.each([
    ['a manager, while the rest keep quorum', three, { a, b }],
    ['one that Swarm still reaches', three, { a, b: leading('b', { ...WITHOUT_A, a: 'reachable' }) }],
    [
      'an agent',
      [member('a', 'agent'), ...others],
      { a: moved(holding('a', 'agent')), b: leading('b', { ...WITHOUT_A, a: undefined }) },
    ],
    ['one whose --advertise has been changed', [pinnedTo(NEW, { state: 'pending' }), ...others], { a, b }],
    [
      'an agent that knows only the managers of before a recovery',
      [member('a', 'agent', { state: 'stale' }), ...others],
      {
        a: moved(holding('a', 'agent'), { unreachable: '192.0.2.2:2377' }),
        b: leading('b', { b: 'leader' }),
      },
    ],
  ])('joins again by itself: %s', (_, members, reports) => {
    const { view, tasks, entry } = outcome(members, reports);
    expect(view.state).toBe('degraded');
    expect(view.members[0].moved).toEqual({
      from: OLD,
      to: NEW,
      rejoins: true,
      advice: `a has moved from ${OLD} to ${NEW}. It is joining again by itself.`,
    });
    expect([tasks, entry]).toEqual([['settle/a'], { action: 'join', through: 'b' }]);
  });

  test.each([
    ['the only manager', managers('a'), { a: moved(leading('a', { a: 'leader' })) }, 'recover shop'],
    ['one of two managers', managers('a', 'b'), { a, b: holding('b') }, 'recover shop'],
    [
      'one of a quorum that has all moved',
      managers('a', 'b'),
      { a, b: moved(leading('b', { a: 'reachable', b: 'leader' })) },
      'recover shop',
    ],
    [
      'a manager whose vote the quorum needs',
      three,
      { a, b: leading('b', { a: 'reachable', b: 'leader', c: 'unreachable' }) },
      'status shop',
    ],
    [
      'a manager with quorum whose peers do not answer',
      three,
      { a: moved(leading('a', { ...WITHOUT_A, a: 'reachable' })) },
      'status shop',
    ],
    [
      'an agent whose only manager has moved too',
      [member('a', 'agent'), member('b')],
      { a: moved(holding('a', 'agent')), b: moved(leading('b', { b: 'leader' })) },
      'status shop',
    ],
    [
      'one whose address the operator chose',
      [pinnedTo(OLD), ...others],
      { a, b },
      `join shop a --advertise ${NEW}`,
    ],
    ['one that reaches no manager', three, { a: moved(a, { unreachable: 'api:6443' }), b }, 'join shop a'],
    [
      'one that was rejected',
      [member('a', 'manager', { refusal: 'no' }), ...others],
      { a, b },
      'join shop a',
    ],
  ])('stays, and names both addresses and a command: %s', (_, members, reports, words) => {
    const { view, tasks, entry } = outcome(members, reports);
    const command = `beachhead cluster ${words}`;
    expect(view.members[0]).toMatchObject({ state: 'down', moved: { rejoins: false, command } });
    expect(view.warnings[0]).toMatch(new RegExp(`^a has moved from ${OLD} to ${NEW}\\. .* "${command}"\\.$`));
    expect([tasks, entry.action]).toEqual([[], 'wait']);
  });

  test('is left alone until the new address has lasted', () =>
    expect(outcome(three, { a: moved(a, { lasting: false }), b }).tasks).toEqual([]));

  test('admits no other node', () => {
    const guest = newcomer('b', 'agent');
    const reports = byNode({ a: moved(leading('a', { a: 'leader' })), b: EMPTY });
    expect(decideEntry(cluster([member('a'), guest]), { member: guest, incarnation: 'x' }, reports)).toEqual({
      action: 'wait',
      reason: 'the address of a has changed; see "beachhead cluster status shop"',
    });
  });
});

describe('a recovery', () => {
  const examined = (report: object, address = NEW, changes = {}) => ({
    ...report,
    progress: { commit: 9, term: 1, index: 9 },
    addresses: [address],
    defaultAddress: address,
    ...changes,
  });
  const blank = (address: string, changes = {}) =>
    examined(EMPTY, address, { progress: undefined, ...changes });
  const backup = { id: 'b1', clusterId: 'swarm', address: OLD, takenAt: '2026-03-01T10:00:00Z' };
  const kubeadm = (controlPlaneEndpoint: string) =>
    cluster(three, {
      driver: 'kubeadm',
      configuration: {
        ...cluster([]).configuration,
        kubeadm: [{ kind: 'ClusterConfiguration', controlPlaneEndpoint }],
      },
    });
  const plan = (examinations, more = {}) =>
    planRecovery({ record: cluster(three), examinations: byNode(examinations), named: [], ...more });
  const leadingTo = (...endpointAddresses: string[]) => ({ a: examined(a, NEW, { endpointAddresses }) });

  test.each([
    ['a survivor that has moved', { a: examined(a) }, {}],
    ['one that moved before its worker could notice', { a: examined(holding('a')) }, {}],
    ['the only manager, though it has quorum', { a: examined(moved(leading('a', { a: 'leader' }))) }, {}],
    ['a backup from another address', { a: blank(NEW) }, { backup }],
    [
      'to the address that the operator has named',
      { a: examined(moved(a, { to: '192.0.2.99' })) },
      { record: cluster([pinnedTo(NEW), ...others]) },
    ],
    ['a control plane whose endpoint has followed', leadingTo(NEW), { record: kubeadm('api.example.com') }],
    ['one behind a load balancer', leadingTo('192.0.2.200'), { record: kubeadm('api.example.com') }],
  ])('moves %s', (_, examinations, more) =>
    expect(plan(examinations, more)).toMatchObject({ survivor: 'a', move: { from: OLD, to: NEW } }),
  );

  test.each([
    ['a survivor at its address', { a: examined(holding('a'), OLD) }, {}, 'a'],
    ['one behind NAT', { a: examined(holding('a')) }, { record: cluster([pinnedTo(OLD), ...others]) }, 'a'],
    [
      'an adopted one that may be',
      { a: examined(holding('a')) },
      { record: cluster(three, { adopted: true }) },
      'a',
    ],
    ['when an equal survivor has stayed', { a: examined(a), b: examined(holding('b'), OLD) }, {}, 'b'],
    ["when a manager has the backup's address", { a: blank(NEW), b: blank(OLD) }, { backup }, 'b'],
    ["kubeadm's backup, which holds no address", { a: blank(NEW) }, { backup, record: kubeadm('api') }, 'a'],
  ])('does not move %s', (_, examinations, more, survivor) =>
    expect(plan(examinations, more)).toMatchObject({ survivor, move: undefined }),
  );

  test.each([
    [
      'while a manager that has not moved is in the quorum',
      { a: examined(moved(leading('a', { ...WITHOUT_A, a: 'reachable' }))) },
      {},
      /has quorum/,
    ],
    [
      'to overrule --advertise',
      { a: examined(a) },
      { record: cluster([pinnedTo(OLD), ...others]) },
      /does not have the address 192.0.2.1.*cluster join shop a --advertise 192.0.2.50/,
    ],
    [
      'to guess the address of a host without a default route',
      { a: blank(NEW, { defaultAddress: undefined }) },
      { backup },
      /does not have the address 192.0.2.1.*--advertise ADDRESS/,
    ],
    [
      'an endpoint that leads to the old address',
      leadingTo(OLD),
      { record: kubeadm('api.example.com') },
      /api.example.com does not lead there. Repoint it to 192.0.2.50/,
    ],
    [
      'an endpoint that is the old address',
      leadingTo(OLD),
      { record: kubeadm(OLD) },
      /Give a the address 192.0.2.1/,
    ],
  ])('refuses %s', (_, examinations, more, message) =>
    expect(() => plan(examinations, more)).toThrow(message),
  );
});
