import { readClusterFile } from '../../adapters/formats/cluster-file';
import { checkFitsDriver } from '../../model/clusters/configuration';
import { decideEntry } from '../../model/clusters/entry';
import { endpointOfCluster, initFile, joinFile, upgradeFile } from '../../model/clusters/kubeadm-file';
import { healthProblemOf, isDue, upgradeOrder } from '../../model/clusters/maintenance';
import { planRecovery } from '../../model/clusters/recovery';
import { byNode, cluster, holding, leading, member } from '../support/clusters';

const INIT = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{ token: abcdef.0123456789abcdef }]
certificateKey: hush
localAPIEndpoint: { advertiseAddress: 192.0.2.1, bindPort: 8443 }
nodeRegistration:
  name: a
  taints: [{ key: mine, effect: NoSchedule }]
  kubeletExtraArgs: [{ name: node-ip, value: 192.0.2.1 }, { name: v, value: "2" }]
patches: { directory: /etc/patches }
skipPhases: [addon/kube-proxy, mark-control-plane]
`;
const clusterAt = (endpoint) =>
  `apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\ncontrolPlaneEndpoint: ${endpoint}\n`;
const CLUSTER = clusterAt('api.example.com');
const KUBELET = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
failSwapOn: no
fromTheFuture: { since: 2026-01-01, at: 12:30 }
`;
const FILE = [INIT, CLUSTER, KUBELET].join('---\n');

const read = (text) => readClusterFile(Buffer.from(text), 'file');
const { kubeadm } = read(FILE);
const node = (changes = {}) => ({
  name: 'b',
  manager: true,
  address: '192.0.2.2',
  pinned: false,
  ...changes,
});

describe("kubeadm's file", () => {
  test('keeps unknown fields, reads them as Kubernetes does, and drops its secrets', () => {
    expect(kubeadm[2]).toMatchObject({
      failSwapOn: false,
      fromTheFuture: { since: '2026-01-01', at: '12:30' },
    });
    expect(JSON.stringify(kubeadm)).not.toMatch(/abcdef|hush/);
  });

  test.each([
    ['from Windows', Buffer.from(`\uFEFF${FILE.replaceAll('\n', '\r\n')}`)],
    ['from PowerShell', Buffer.from(`\uFEFF${FILE}`, 'utf16le')],
    ['with empty documents and comments', Buffer.from(`# Ours\n---\n${FILE}---\n# Nothing more\n---\n`)],
  ])('reads the same %s', (_, bytes) => expect(readClusterFile(bytes, 'file')).toEqual(read(FILE)));

  test('may have our own settings as one more document', () => {
    expect(read(`${FILE}---\nkind: BeachheadConfiguration\nrecoverAfter: 5m\n`)).toMatchObject({
      kubeadm,
      recoverAfter: '5m',
    });
  });

  test.each([
    ['no endpoint', INIT, /no controlPlaneEndpoint, and without one kubeadm lets no second manager join/],
    ['a URL as the endpoint', clusterAt('https://api.example.com:6443'), /must be HOST or HOST:PORT/],
    ['the old format', FILE.replaceAll('v1beta4', 'v1beta3'), /kubeadm config migrate/],
    ['a JoinConfiguration', `${FILE}---\n${INIT.replace('Init', 'Join')}`, /one is made for each node/],
    ['a kind twice', `${FILE}---\n${CLUSTER}`, /more than one ClusterConfiguration/],
    ['an unknown kind', `${FILE}---\napiVersion: v1\nkind: Pod\n`, /the kind "Pod"/],
    ['a document with no kind', `${FILE}---\nmaxPods: 1\n---\nmaxPods: 2\n`, /needs its "kind"/],
    ['an outside etcd', `${CLUSTER}etcd: { external: { endpoints: [x] } }`, /etcd.external is not supported/],
    ['a wrong type', FILE.replace('8443', 'high'), /InitConfiguration.localAPIEndpoint.bindPort/],
    ['broken YAML', `${FILE}  a: [`, /line \d+/],
  ])('is refused with %s', (_, text, message) => expect(() => read(text)).toThrow(message));

  test.each([
    ['kubeadm', 'a', '', /give kubeadm's file with --config/],
    ['kubeadm', 'b', FILE, /name is "a", and the init node is b/],
    ['swarm', 'a', FILE, /kubeadm: has no use with the swarm driver/],
  ])('must fit the driver and the init node: %#', (driver, initNode, text, message) => {
    expect(() => checkFitsDriver(driver, initNode, read(text))).toThrow(message);
  });

  test.each([
    ['api.example.com', { host: 'api.example.com', port: 8443 }],
    ['192.0.2.9:443', { host: '192.0.2.9', port: 443 }],
    ['"[2001:db8::1]:443"', { host: '2001:db8::1', port: 443 }],
    ['2001:db8::1', { host: '2001:db8::1', port: 8443 }],
  ])('may have the endpoint %s', (text, endpoint) => {
    expect(endpointOfCluster(read(`${INIT}---\n${clusterAt(text)}`).kubeadm)).toEqual(endpoint);
  });
});

describe('the file that a node gets', () => {
  const joining = (changes) => joinFile(kubeadm, node(changes), 'token', 'hash')[0];

  test("has a manager's own name and address, and nothing of the init node's", () => {
    expect(joining({})).toMatchObject({
      discovery: {
        bootstrapToken: {
          apiServerEndpoint: 'api.example.com:8443',
          token: 'token',
          caCertHashes: ['sha256:hash'],
        },
      },
      controlPlane: { localAPIEndpoint: { advertiseAddress: '192.0.2.2', bindPort: 8443 } },
      nodeRegistration: { name: 'b', taints: [{ key: 'mine' }], kubeletExtraArgs: [{ name: 'v' }] },
      patches: { directory: '/etc/patches' },
      skipPhases: [],
    });
  });

  test("gives an agent no control plane and none of the managers' taints", () => {
    const { controlPlane, nodeRegistration } = joining({ manager: false });
    expect([controlPlane, nodeRegistration.taints]).toEqual([undefined, undefined]);
  });

  test("puts an address that the operator chose before the file's", () => {
    expect(initFile(kubeadm, node())[0].localAPIEndpoint.advertiseAddress).toBe('192.0.2.1');
    expect(initFile(kubeadm, node({ pinned: true }))[0]).toMatchObject({
      localAPIEndpoint: { advertiseAddress: '192.0.2.2' },
      nodeRegistration: { kubeletExtraArgs: [{ name: 'v' }, { name: 'node-ip', value: '192.0.2.2' }] },
    });
  });

  test('keeps the patches and the skipped add-ons through an upgrade', () => {
    const kept = { patches: { directory: '/etc/patches' }, skipPhases: ['addon/kube-proxy'] };
    expect(upgradeFile(kubeadm, '1.34.3')).toMatchObject([
      { apply: { ...kept, kubernetesVersion: 'v1.34.3' }, node: kept },
    ]);
  });
});

const WELL = { a: 'leader', b: 'reachable', c: 'reachable', w: undefined };
const managers = ['a', 'b', 'c'].map((name, index) =>
  member(name, 'manager', { address: `192.0.2.${index + 1}` }),
);
const kube = (members = [member('w', 'agent'), ...managers], text = FILE) =>
  cluster(members, { driver: 'kubeadm', configuration: read(text) });
const running = (name, version = 'v1.33.4', healthy = true, votes = WELL) => ({
  ...leading(name, votes),
  components: [{ name: 'API server', version, healthy }],
});
const reportsWith = (changes = {}) =>
  new Map(
    [
      ...byNode({ a: running('a'), b: running('b'), c: running('c'), w: holding('w', 'agent'), ...changes }),
    ].filter(([, report]) => report),
  );

describe('the init decision', () => {
  test.each([
    ['a manager that etcd lists resumes', managers[1], WELL, 'resume'],
    ['one that etcd has dropped joins again', managers[1], { ...WELL, b: undefined }, 'join'],
    ['a demotion is a new join', member('b', 'manager', { settings: { role: 'agent' } }), WELL, 'join'],
  ])('%s', (_, candidate, votes, action) => {
    const reports = byNode({ a: leading('a', votes), b: holding('b') });
    const record = kube([managers[0], candidate, managers[2]]);
    expect(decideEntry(record, { member: candidate, incarnation: 'host1' }, reports).action).toBe(action);
  });
});

describe('an upgrade', () => {
  test.each([
    ['goes on while all is well', {}, undefined],
    ['stops for a silent node', { w: undefined }, 'w does not answer'],
    [
      'stops for a part that is down',
      { c: running('c', 'v1.33.4', false) },
      'c has trouble with its API server',
    ],
    [
      'stops for a manager that the others do not reach',
      { a: running('a', 'v1.33.4', true, { ...WELL, c: 'unreachable' }), b: holding('b'), c: holding('c') },
      'the cluster does not hear from c',
    ],
  ])('%s', (_, changes, problem) => expect(healthProblemOf(kube(), reportsWith(changes))).toBe(problem));

  test('takes the managers first, and can be run again when it is half done', () => {
    const order = upgradeOrder(kube(), reportsWith({ a: running('a', 'v1.34.3') }), '1.34.3');
    expect(order.map(({ name }) => name)).toEqual(['a', 'b', 'c', 'w']);
  });

  test.each([
    ['1.35.0', /one minor version at a time/],
    ['2.33.4', /one minor version at a time/],
    ['1.33.3', /which is newer/],
    ['1.32.10', /which is newer/],
  ])('from 1.33.4 to %s is refused', (version, message) => {
    expect(() => upgradeOrder(kube(), reportsWith(), version)).toThrow(message);
  });
});

test.each([
  [50, false],
  [70, true],
  [101, true],
])("kubeadm's certificates at %d%% of their life are due: %s", (percent, due) => {
  const certificate = { fingerprint: '0'.repeat(64), notBefore: 0, notAfter: 100e9 };
  expect(isDue({ certificate }, percent * 1e9)).toBe(due);
});

describe('a recovery plan', () => {
  const risksWith = (endpoint, endpointAddresses) => {
    const progress = { commit: 7, term: 0, index: 7 };
    const a = holding('a', 'manager', {
      leaderlessFor: 90_000,
      progress,
      addresses: ['192.0.2.1'],
      endpointAddresses,
    });
    const record = kube(managers, clusterAt(endpoint));
    return planRecovery({ record, examinations: byNode({ a }), named: [] }).risks.filter((risk) =>
      risk.includes('endpoint'),
    );
  };

  test.each([
    [
      'a name for a lost manager',
      'api.example.com',
      ['192.0.2.2'],
      ['The endpoint api.example.com leads to b. Repoint it to a (192.0.2.1), or no other node can follow.'],
    ],
    [
      "a lost manager's address",
      '192.0.2.3',
      ['192.0.2.3'],
      [expect.stringMatching(/leads to c. Give that address to a/)],
    ],
    [
      'a load balancer',
      'api.example.com',
      ['192.0.2.9'],
      [expect.stringMatching(/leads to a \(192.0.2.1\), and not to b, c until/)],
    ],
    ['the survivor', 'api.example.com', ['192.0.2.1'], []],
  ])('says what to do about an endpoint that is %s', (_, endpoint, addresses, advice) => {
    expect(risksWith(endpoint, addresses)).toEqual(advice);
  });
});
