import { architectureOf, planPush } from '../../model/fleet/image-push';
import { blobsFor } from '../../model/fleet/images';
import { needsWholeArchives, obstacleToRemoteJoin, obstacleToSwarm } from '../../model/nodes/engines';
import { describeRules, planFirewall } from '../../model/nodes/firewall';
import { fitWorkflowId } from '../../model/operations/ids';

describe("a proxy's firewall rules", () => {
  const rule = (port, changes = {}) => ({ tool: 'firewalld', zone: 'public', port, fqdn: 'a', ...changes });
  const plan = (ports, saved, added, live = saved) =>
    planFirewall({ fqdn: 'a', ports }, { tool: 'firewalld', zone: 'public', saved, live }, added);
  const [http, https] = [rule('80/tcp'), rule('443/tcp')];

  test.each([
    ['are added for closed ports', plan(['80/tcp'], ['80/udp'], []), [http], [], [http]],
    ['are not added twice', plan(['80/tcp'], ['80/tcp'], [http]), [], [], [http]],
    ["leave the operator's port theirs", plan(['80/tcp'], ['80/tcp'], []), [], [], []],
    ["leave the operator's range whole", plan(['80/tcp'], ['1-1024/tcp'], []), [], [], []],
    [
      'are saved if the port is open only until a reboot',
      plan(['80/tcp'], [], [], ['80/tcp']),
      [http],
      [],
      [http],
    ],
    ['follow a change of port', plan(['443/tcp'], ['80/tcp'], [http]), [https], [http], [https]],
    [
      'follow a change of zone',
      plan(['80/tcp'], [], [rule('80/tcp', { zone: 'home' })]),
      [http],
      [rule('80/tcp', { zone: 'home' })],
      [http],
    ],
    [
      "take over an earlier proxy's",
      plan(['80/tcp'], ['80/tcp'], [rule('80/tcp', { fqdn: 'b' })]),
      [],
      [],
      [http],
    ],
    [
      "leave another proxy's",
      plan([], ['80/tcp'], [rule('80/tcp', { fqdn: 'b' })]),
      [],
      [],
      [rule('80/tcp', { fqdn: 'b' })],
    ],
    [
      'stay while the firewall is stopped',
      planFirewall({ fqdn: 'a', ports: ['80/tcp'] }, undefined, [http, https]),
      [],
      [https],
      [http],
    ],
  ])('%s', (_, planned, open, close, added) => expect(planned).toEqual({ open, close, added }));

  test('are named by place', () =>
    expect(describeRules([http, rule('69/udp', { tool: 'ufw', zone: undefined }), https])).toBe(
      "80/tcp, 443/tcp in firewalld's zone public and 69/udp in ufw",
    ));
});

test.each([
  [{}, undefined, undefined, false],
  [{ containerdStore: true }, undefined, undefined, true],
  [{ rootless: true }, 'rootless', undefined, false],
  [{ remapsUsers: true }, 'userns-remap', undefined, false],
  [{ nftables: true }, undefined, 'nftables', false],
  [{ kind: 'podman' }, 'Paste the join line', 'Podman', true],
])('an engine with %j is refused by name for what it cannot do', (changes, join, swarm, whole) => {
  const facts = { kind: 'docker', containerdStore: false, ...changes };
  const saying = (text) => text && expect.stringContaining(text);
  expect([obstacleToRemoteJoin(facts), obstacleToSwarm(facts), needsWholeArchives(facts)]).toEqual([
    saying(join),
    saying(swarm),
    whole,
  ]);
});

describe('image push', () => {
  const holding = (reference, ...platforms) => [
    { role: 'node', source: 'store', reference, platforms: platforms.map((each) => `linux/${each}`) },
  ];

  test.each([
    ['builds for this machine on a new server', [], {}, ['amd64 new']],
    ['builds only what is named on a new server', [], { architectures: ['arm64'] }, ['arm64 new']],
    ['builds nothing that the server has', holding('new', 'amd64'), {}, []],
    ['does not undo a rebuild', holding('new.7', 'amd64'), {}, []],
    [
      "adds a platform under the server's tag",
      holding('new.7', 'amd64'),
      { architectures: ['arm64'] },
      ['arm64 new.7'],
    ],
    [
      'leaves no platform behind',
      holding('old', 'amd64', 'arm64'),
      { architectures: ['arm64'] },
      ['amd64 new', 'arm64 new'],
    ],
    ["keeps to the server's platform", holding('old', 'arm64'), {}, ['arm64 new']],
    ['gives a rebuild a tag of its own', holding('new', 'amd64'), { rebuild: true }, ['amd64 new.9']],
  ])('%s', (_, held, request, builds) => {
    const sources = { role: 'node', tag: 'new', native: 'amd64', rebuilt: '9' };
    const planned = planPush({ architectures: [], rebuild: false, ...request }, sources, held);
    expect(planned.map(({ architecture, tag }) => `${architecture} ${tag}`)).toEqual(builds);
  });

  test('reads platforms as people write them', () => {
    expect(['linux/amd64', 'Linux/ARM64', 'linux/arm64/v8', 'aarch64', 'x86_64'].map(architectureOf)).toEqual(
      ['amd64', 'arm64', 'arm64', 'arm64', 'amd64'],
    );
    for (const text of ['linux/arm/v7', 'windows/amd64', 'constructor'])
      expect(() => architectureOf(text)).toThrow('linux/amd64 or linux/arm64');
  });
});

test('a node downloads its own platform, and any platform of an image that release 1 recorded', () => {
  const image = {
    reference: 'r',
    architecture: 'amd64',
    archive: 1,
    others: [{ architecture: 'arm64', archive: 2 }],
  };
  expect(['amd64', 'arm64'].map((each) => blobsFor(image, each).archive)).toEqual([1, 2]);
  expect(() => blobsFor({ ...image, others: [] }, 'arm64')).toThrow('image push --platform linux/arm64');
  expect(blobsFor({ reference: 'r', archive: 1 }, 'arm64').archive).toBe(1);
});

test('workflow ids of the longest FQDN fit in 255 characters and differ, and others are unchanged', () => {
  const prefixes = ['proxy', 'boot-files', 'renewal/proxy', 'renewal/proxy-identity'];
  const ids = prefixes.map((prefix) => fitWorkflowId(`${prefix}/${'a'.repeat(253)}`));
  expect([new Set(ids).size, Math.max(...ids.map(({ length }) => length))]).toEqual([4, 255]);
  expect(fitWorkflowId(`proxy/${'a'.repeat(249)}`)).toMatch(/^proxy\//);
});
