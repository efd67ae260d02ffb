import { stringify } from 'yaml';
import { packTarball } from '../../adapters/formats/archive';
import { readClusterFile } from '../../adapters/formats/cluster-file';
import { writeFleetYaml } from '../../adapters/formats/fleet-writer';
import { readUyuniTarball } from '../../adapters/formats/proxy-tarball';
import { runIsolated } from '../../adapters/system/isolated';
import { DIST } from '../../adapters/system/installation';
import { readIsolated } from '../../services/fleet/file/isolated';
import { readFleetFile, refusalFor } from '../../services/fleet/file/read';
import { saved } from '../support/certificates';

const times = (count: number, line: (index: number) => string, between = '\n') =>
  Array.from({ length: count }, (_, index) => line(index)).join(between);

const ALIAS_BOMB = `x-0: &a0 [a, b]\n${times(30, (i) => `x-${i + 1}: &a${i + 1} [*a${i}, *a${i}]`)}\n`;
const NESTED = `x-deep: ${'['.repeat(1000)}`;

describe('a fleet file past a limit is refused, and told which', () => {
  test.each([
    ['a long list', `nodes:\n${times(30_001, (i) => `- n${i}`)}`, /limit of 30000 entries/],
    ['a long list in brackets', `nodes: [${times(30_005, (i) => `n${i}`, ',')}]`, /line 1 .* 30000 entries/],
    ['long JSON', JSON.stringify({ nodes: Array(30_001).fill('n') }), /limit of 30000 entries/],
    ['a long CSV', `fqdn\n${times(30_001, (i) => `p${i}.test`)}`, /limit of 30000 entries/],
    ['one huge mapping', `x-map:\n${times(30_005, (i) => ` k${i}:`)}`, /line 2 .* 30000 entries/],
    ['empty lines', '\n'.repeat(1_000_001), /limit of 1000000 lines/],
    ['commas', `x: [${','.repeat(1_000_000)}]`, /limit of 1000000 words/],
    ['empty cells', `fqdn,node\n${','.repeat(1_000_000)}`, /limit of 1000000 cells/],
    ['one huge value', `nodes:\n- "${'n'.repeat(300_000)}"`, /line 2 has a value of more than 256 KiB/],
    ['one huge row', `fqdn\n${'n'.repeat(300_000)}`, /a line of more than 256 KiB/],
    ['deep nesting', NESTED, /nested more than 64 levels/],
    [
      'deep nesting by aliases',
      `x-0: &a0 a\n${times(70, (i) => `x-${i + 1}: &a${i + 1} [*a${i}]`)}`,
      /64 levels/,
    ],
    ['an alias bomb', ALIAS_BOMB, /2000000 values and 64 MiB, with aliases written out/],
    [
      'aliases of a long text',
      `x-a: &a ${'n'.repeat(200_000)}\nx-b: [${'*a,'.repeat(400)}]`,
      /aliases written out/,
    ],
  ])('%s', (_, text, message) => expect(() => readFleetFile(text)).toThrow(message));
});

describe('aliases', () => {
  const entries = (text: string, section = 'proxies') =>
    readFleetFile(text).file[section].map(({ entry }) => entry);

  test('mean the latest anchor of their name, however often they are used', () => {
    const some = (from: number) => times(150, (i) => `- { <<: *a, fqdn: p${from + i}.test }`);
    const text = `x-a: &a { node: one }\nproxies:\n${some(0)}\n- { <<: &a { node: two }, fqdn: q.test }\n${some(150)}`;
    expect(entries(text).map(({ node }) => node)).toEqual([
      ...Array(150).fill('one'),
      ...Array(151).fill('two'),
    ]);
  });

  test("keep the types in kubeadm's documents", () => {
    const text = `x-k: &k
  kubeadm:
    - { apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, controlPlaneEndpoint: api.test }
    - { apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, maxPods: 42 }
clusters: [{ name: k, driver: kubeadm, initNode: a, configuration: *k }]`;
    expect(entries(text, 'clusters')[0].configuration.kubeadm[1].maxPods).toBe(42);
  });
});

test.each([
  ['nodes: &a [*a]', /^is not valid YAML: The alias "a" is inside its own anchor/],
  ['nodes: [*a]', /The alias "a" names no anchor/],
  ['nodes: [{ name: a, name: b }]', /Map keys must be unique at line 1, column 20/],
  ['nodes: [{ <<: a }]', /"<<" must be given a mapping/],
  ['nodes: [a]\n---\nnodes: [b]', /A second document begins at line 2/],
  [
    `x-a: &a ${'n'.repeat(200_000)}\nnodes: [{ name: a, sans: [*a, *a] }]`,
    /this entry is past the limit of 256 KiB/,
  ],
])('fault %# has its line', (text, message) =>
  expect(readFleetFile(text).findings).toEqual([
    { line: expect.any(Number), message: expect.stringMatching(message) },
  ]),
);

test('only the first faults are kept, and the rest are counted', () => {
  const { findings, omitted } = readFleetFile(`proxies:\n${times(500, () => '- short')}`);
  expect(refusalFor(findings, omitted).message).toMatch(/\nline 201: .*\n… and 300 more$/);
});

describe.each([
  ['an alias bomb', ALIAS_BOMB, /aliases written out/],
  ['deep nesting', NESTED, /nested more than 64 levels/],
  ['one huge mapping', `{${times(11_000, (i) => i.toString(36), ',')}}`, /past the limit/],
])('%s is refused', (_, content, message) => {
  test('in a cluster file', () =>
    expect(() => readClusterFile(Buffer.from(content), 'file')).toThrow(message));

  test('in a tarball', async () => {
    const tarball = await packTarball([{ name: 'config.yaml', mode: 0o644, content }]);
    await expect(readUyuniTarball(tarball)).rejects.toThrow(message);
  });
});

describe("the reader's own process", () => {
  test('gives what reading in place gives', async () => {
    const text = `clusters: []\nnodes:\n${times(120, (i) => `- name: n${i}`)}\nproxies: [short]`;
    const [isolated, inPlace] = [await readIsolated(text), readFleetFile(text)].map(
      (reading) =>
        JSON.stringify(reading.file.nodes.map(({ entry, lines }) => [entry, [...lines]])) +
        JSON.stringify([reading.file.clusters, reading.file.proxies, reading.findings, reading.incomplete]),
    );
    expect(isolated).toBe(inPlace);
  });

  test('passes on a refusal', () =>
    expect(readIsolated(NESTED)).rejects.toMatchObject({
      code: 'InvalidInput',
      message: expect.stringContaining('64 levels'),
    }));

  test('is given up by clients that go, whether they read or wait', async () => {
    const gone = new AbortController();
    const both = Promise.allSettled([1, 2].map(() => readIsolated('nodes: [a]', gone.signal)));
    setImmediate(() => gone.abort(new Error('gone')));
    expect((await both).map(({ reason }) => reason.message)).toEqual(['gone', 'gone']);
    expect((await readIsolated('nodes: [a]')).file.nodes).toHaveLength(1);
  });

  test.each([
    ['out of memory', 'for (const all = []; ; ) all.push({});', 60_000],
    ['out of time', 'for (;;);', 300],
  ])('ends alone when it is %s', async (outcome, job, within) => {
    const program = `require(${JSON.stringify(`${DIST}/adapters/system/isolated.js`)}).serveIsolated(() => { ${job} });`;
    expect(await runIsolated(saved(program, 'job.js'), '', { heapMiB: 32, within })).toBe(outcome);
  });
});

test('a fleet is written in parts as it would be whole', async () => {
  const fleet = {
    clusters: [],
    nodes: Array.from({ length: 250 }, (_, i) => ({ name: `n${i}`, note: 'a\nb\n' })),
  };
  expect(await writeFleetYaml(fleet)).toBe(stringify(fleet));
});
