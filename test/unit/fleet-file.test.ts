import Ajv from 'ajv';
import { parse } from 'yaml';
import { fleetFileSchema } from '../../model/fleet/file/entries';
import { readFleetFile, refusalFor } from '../../services/fleet/file/read';

const YAML = `proxies:
  - fqdn: a.example.com
    node: '0042'
    tftp: true
    cnames: [x.example.com, y.example.com]
    labels: { region: north }
  - fqdn: b.example.com
    maxCacheMb: 2048
`;
const CSV = `fqdn,node,tftp,cnames,maxCacheMb,labels
a.example.com,0042,true,"x.example.com, y.example.com",,region=north
b.example.com,,,,2048,
`;
const MEANT = [
  {
    fqdn: 'a.example.com',
    node: '0042',
    tftp: true,
    cnames: ['x.example.com', 'y.example.com'],
    labels: { region: 'north' },
  },
  { fqdn: 'b.example.com', maxCacheMb: 2048 },
];

function read(text) {
  const { file, findings } = readFleetFile(text);
  if (findings.length > 0) throw refusalFor(findings);
  return Object.fromEntries(
    Object.entries(file).map(([section, entries]) => [section, entries?.map(({ entry }) => entry)]),
  );
}

const faults = (text) => refusalFor(readFleetFile(text).findings).message.split('\n').slice(1);

describe.each([
  ['YAML', YAML],
  ['CSV', CSV],
])('%s reads the same', (_, text) => {
  test.each([
    ['as it is', text],
    ['with a byte-order mark and CRLF', `\uFEFF${text.replaceAll('\n', '\r\n')}`],
    ['with CR', text.replaceAll('\n', '\r')],
    ['in capitals', text.toUpperCase().replace('REGION', 'region')],
    ['with empty rows', `\n${text.replaceAll('\n', '\n\n')}`],
    ['under a title', `Our proxies, by FQDN\n\n${text}`],
    ['with no last line end', text.trimEnd()],
  ])('%s', (_, variant) => expect(read(variant)).toEqual({ proxies: MEANT }));
});

test.each([
  ['semicolons', `sep=;\n${CSV.replaceAll(',', ';')}`],
  ['tabs', CSV.replace(/,(?! )/g, '\t')],
  ['rows and columns of empty cells', `Proxies,,,,,,\n${CSV.replace(/^(?=.)/gm, ',')},,,,,,\n`],
  [
    "people's own words",
    'Proxy FQDN;Node;TFTP;CNAME;Max cache;Label: region;Notes\na.example.com ;0042;Yes;x.example.com y.example.com;;North;"two\nlines"\nb.example.com;;;;2 GB\n',
  ],
])('a CSV may have %s', (_, text) => expect(read(text)).toEqual({ proxies: MEANT }));

test.each([
  ['the names of the fields', 'name,labels,bandwidth\n0042,region=north,2Mbit\nb,,\n'],
  ["people's own words", 'Node;Label: region;Bandwidth;Notes\n0042;North;2Mbit;new\nB\n'],
  ['a title', 'Nodes:\nName\n\nHost\tLabel\tBandwidth\n0042\tregion=north\t2Mbit\nb\n'],
])('a CSV of nodes may have %s', (_, text) =>
  expect(read(text)).toEqual({
    nodes: [{ name: '0042', labels: { region: 'north' }, bandwidth: '2Mbit' }, { name: 'b' }],
  }),
);

test.each(['nodes: [a, host, b]\n', '{\n  "nodes": [\n    "a",\n    "host",\n    "b"\n  ]\n}'])(
  'a node called "host" does not make a CSV of %j',
  (text) => expect(read(text).nodes.map(({ name }) => name)).toEqual(['a', 'host', 'b']),
);

test('a letter whose accent is a character of its own, as macOS may save it, is one letter', () =>
  expect(read('node,labels\na,region=su\u0308d\n').nodes[0].labels).toEqual({ region: 's\u00fcd' }));

test('YAML may share settings by an anchor, list a name alone, and take a setting away', () => {
  const text =
    'x-usual: &usual { tftp: yes }\nnodes: [shop1]\nclusters:\nproxies:\n  - { <<: *usual, fqdn: a.example.com, node: null }\n  - fqdn: b.example.com\n    node:\n';
  expect(read(text)).toEqual({
    nodes: [{ name: 'shop1' }],
    proxies: [{ fqdn: 'a.example.com', tftp: true, node: null }, { fqdn: 'b.example.com' }],
  });
});

test("kubeadm's documents keep their numbers and booleans", () => {
  const kubeadm = [
    {
      apiVersion: 'kubeadm.k8s.io/v1beta4',
      kind: 'ClusterConfiguration',
      controlPlaneEndpoint: 'api.example.com',
    },
    {
      apiVersion: 'kubelet.config.k8s.io/v1beta1',
      kind: 'KubeletConfiguration',
      maxPods: 42,
      failSwapOn: false,
    },
  ];
  const file = JSON.stringify({
    clusters: [{ name: 'k', driver: 'kubeadm', initNode: 'a', configuration: { kubeadm } }],
  });
  expect(read(file).clusters[0].configuration.kubeadm).toEqual(kubeadm);
});

describe('every fault is given at once, with its line and field', () => {
  test('in YAML', () => {
    expect(
      faults(
        'nodes:\n  - name: a\n    windw: x\n  - name: A\nproxies:\n  - fqdn: shop\n    httpPort: 0\nproxys: []\n',
      ),
    ).toEqual([
      expect.stringMatching(/^line 3: there is no field "windw"; the fields of nodes are name, /),
      'line 4: a is listed on line 2 too',
      expect.stringMatching(/^line 6: fqdn: "shop" is not fully qualified/),
      expect.stringMatching(/^line 7: httpPort: "0" must be a whole number/),
      expect.stringMatching(/^line 8: there is no section "proxys"/),
    ]);
  });

  test('in CSV', () => {
    expect(
      faults(
        'Title\n\nfqdn,tftp,owner,notes\n\na.example.com,maybe,x,"one\ntwo"\n,yes\nc.example.com,,,,stray\n',
      ),
    ).toEqual([
      expect.stringMatching(/^line 3: there is no field "owner".*"#" to have it ignored/),
      'line 5: tftp: must be true or false',
      'line 7: fqdn: is required',
      'line 8: column 5 has a value and no name',
    ]);
  });

  test.each([
    ['', /must be YAML with clusters, nodes, proxies/],
    ['fqdn,node\n,\n', /^line 1: there is no row under this header/],
    ['fqdn,labels\na.example.com,north\n', /^line 2: labels: must be NAME=VALUE/],
    ['shop,parent\na,b\n', /or CSV with a column named fqdn or node/],
    ['name,parent\na,b\n', /no field "parent".*For a list of proxies, add a column named fqdn/],
    ['proxies:\n  - fqdn: [\n', /^line \d: is not valid YAML/],
    ['fqdn\n"a.example.com\n', /a quoted cell is still open/],
    [
      'fqdn,max cache\na.example.com,"1,000"\n',
      /^line 2: maxCacheMb: "1,000" must be a whole number of megabytes/,
    ],
    ['fqdn,http proxy\na.example.com,http://u:hush@h:3128\n', /^line 2: httpProxy: (?!.*hush)/],
  ])('%j', (text, message) => expect(faults(text)).toEqual([expect.stringMatching(message)]));
});

test('the published schema takes a sound file, and no other', () => {
  const fits = new Ajv({ strict: false }).compile(fleetFileSchema());
  const cluster =
    'clusters: [{ name: c, driver: swarm, initNode: a, configuration: { backup: { keep: 3 } } }]';
  expect([
    fits(parse(YAML + cluster)),
    fits(parse(YAML.replace('tftp', 'tfpt'))),
    fits({ proxies: [{}] }),
  ]).toEqual([true, false, false]);
});
