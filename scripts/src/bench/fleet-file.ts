/** What fleet files cost a server: those of a large fleet, and those that are past a limit. */
import { setTimeout } from 'node:timers/promises';
import { packTarball } from '../../../adapters/formats/archive';
import { say } from '../../../adapters/system/progress';
import { messageOf } from '../../../model/errors';
import { readFleetFile } from '../../../services/fleet/file/read';
import { forEachOf, median, secondsFor, type Figure } from './figures';
import { recordMaker } from './large-fleet';
import { OwnServer } from './own-server';

const ROUNDS = 5;
const SITES = 5000;

const times = (count: number, line: (index: number) => string, between = '\n'): string =>
  Array.from({ length: count }, (_, index) => line(index)).join(between);

const USUAL = [
  'server: up.example.com',
  'maxCacheMb: 50GB',
  'tftp: true',
  'labels: { region: north, tier: shop }',
];
const PLAIN = USUAL.join('\n    ');

const proxies = (count: number, settings: string): string =>
  `proxies:\n${times(count, (i) => `  - fqdn: p${i}.example.com\n    ${settings}`)}\n`;

/** Each is made only when it is sent, and must be refused with a message that matches. */
const PAST_A_LIMIT: Record<string, [make: () => string, refusal: RegExp]> = {
  '800,000 entries': [() => `nodes:\n${times(800_000, (i) => `  - name: n${i}`)}`, /30000 entries/],
  '150,000 entries': [() => `nodes:\n${times(150_000, (i) => `  - name: n${i}`)}`, /30000 entries/],
  '30,001 entries of five fields': [() => proxies(30_001, PLAIN), /30000 entries/],
  '150,000 entries in one line': [() => `nodes: [${times(150_000, (i) => `n${i}`, ', ')}]`, /30000 entries/],
  '150,000 entries of JSON': [
    () => `{"nodes":[${times(150_000, (i) => `{"name":"n${i}"}`, ',')}]}`,
    /30000 entries/,
  ],
  '700,000 rows of CSV': [() => `fqdn\n${times(700_000, (i) => `p${i}.example.com`)}`, /30000 entries/],
  'a mapping of 400,000 keys': [() => `x-map:\n${times(400_000, (i) => `  k${i}: v`)}`, /30000 entries/],
  'a value of 15 MB': [() => `nodes: ["${'n'.repeat(15e6)}"]`, /256 KiB/],
  '15 million empty lines': [() => '\n'.repeat(15e6), /1000000 lines/],
  '15 million empty cells': [() => `fqdn,node\n${','.repeat(15e6)}`, /1000000 cells/],
  '500,000 levels of nesting': [() => `nodes: ${'['.repeat(500_000)}`, /64 levels/],
  'an alias bomb': [
    () => `x-0: &a0 [a]\n${times(40, (i) => `x-${i + 1}: &a${i + 1} [*a${i}, *a${i}]`)}`,
    /aliases/,
  ],
};

interface Cost {
  seconds: number;
  /** The longest that a request to /healthz had to wait meanwhile, in milliseconds. */
  stall: number;
}

export async function measureFleetFiles(): Promise<Figure[]> {
  return [...(await measureAnchors()), ...(await OwnServer.during(measureServer))];
}

/** Reading alone is timed, since a server's other work is the same for both files and would hide a difference. */
async function measureAnchors(): Promise<Figure[]> {
  const secondsToRead = (text: string): Promise<number> =>
    secondsFor(() => {
      if (readFleetFile(text).file.proxies?.length !== 2500) throw new Error('The file was misread.');
      return Promise.resolve();
    });
  const plain: number[] = [];
  const anchored: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    plain.push(await secondsToRead(proxies(2500, PLAIN)));
    anchored.push(await secondsToRead(`x-usual: &usual\n    ${PLAIN}\n${proxies(2500, '<<: *usual')}`));
  }
  return [
    { what: 'Reading 2,500 plain entries, seconds', value: median(plain) },
    { what: '  with an anchor, to that', value: median(anchored, plain), target: ['below', 3] },
  ];
}

async function measureServer(server: OwnServer): Promise<Figure[]> {
  const costOf = async (path: string, body: object, expected: RegExp): Promise<Cost> => {
    // Encoded beforehand, or this process would itself delay the requests that measure the stall.
    const encoded = Buffer.from(JSON.stringify(body));
    const answered = new AbortController();
    const watching = longestStall(server, answered.signal);
    const seconds = await secondsFor(async () => {
      const answer = await server.api.call('POST', path, encoded).then(() => 'accepted', messageOf);
      if (!expected.test(answer))
        throw new Error(`Expected ${String(expected)}, and got: ${answer.slice(0, 300)}`);
    }).finally(() => {
      answered.abort();
    });
    return { seconds, stall: await watching };
  };
  const plan = (file: string, expected: RegExp): Promise<Cost> => costOf('/fleet/plan', { file }, expected);

  const typical = async (what: string, measure: () => Promise<Cost>): Promise<Cost> => {
    const costs = [await measure(), await measure(), await measure()];
    const cost = {
      seconds: median(costs.map(({ seconds }) => seconds)),
      stall: median(costs.map(({ stall }) => stall)),
    };
    say(`${what}: ${cost.seconds.toFixed(2)} s, with a stall of ${cost.stall.toFixed(0)} ms`);
    return cost;
  };

  const small = await typical('One entry', () => plan('nodes: [a]', /accepted/));
  const refusals = new Map<string, Cost>();
  const refuse = async (what: string, path: string, body: object, refusal: RegExp): Promise<void> => {
    refusals.set(what, await typical(what, () => costOf(path, body, refusal)));
  };
  for (const [what, [make, refusal]] of Object.entries(PAST_A_LIMIT))
    await refuse(what, '/fleet/plan', { file: make() }, refusal);
  const content = times(200_000, (i) => `key-number-${i}: v`);
  const tarball = (await packTarball([{ name: 'config.yaml', mode: 0o644, content }])).toString('base64');
  await refuse('a tarball with 4 MB of keys', '/proxy-imports', { tarball }, /past the limit/);
  await refuse('JSON of 5 million values', '/fleet/plan', { file: Array(5e6).fill({}) }, /must be JSON/);

  const large = await plan(await largeFleet(server), /accepted/);
  const stalls = [large, ...refusals.values()].map(({ stall }) => stall);
  return [
    { what: 'A plan of one entry, seconds', value: small.seconds },
    { what: `A plan of ${SITES} nodes and ${2 * SITES} proxies, seconds`, value: large.seconds },
    { what: '  longest stall, ms', value: large.stall },
    ...[...refusals].flatMap(([what, { seconds, stall }]): Figure[] => [
      { what: `Refusing ${what}, seconds`, value: seconds, target: ['below', 1] },
      { what: '  longest stall, ms', value: stall },
    ]),
    { what: 'The longest stall of all, ms', value: Math.max(...stalls), target: ['below', 500] },
  ];
}

/** Puts the fleet in the store, and returns a file that lists it and changes 2,500 of its proxies. */
async function largeFleet(server: OwnServer): Promise<string> {
  const addRecord = await recordMaker(server, ['node', 'proxy', 'proxy']);
  await server.restart(() => forEachOf(3 * SITES, (index) => addRecord(index + 1)));
  const numbers = Array.from({ length: 3 * SITES }, (_, index) => index + 1);
  const proxy = (number: number, index: number): string =>
    `  - fqdn: p${number}.example.com\n    server: up.example.com\n    tftp: ${String(index < 2500)}\n    httpPort: 80\n    httpsPort: 443`;
  return [
    'nodes:',
    ...numbers.filter((number) => number % 3 === 0).map((number) => `  - name: n${number}`),
    'proxies:',
    ...numbers.filter((number) => number % 3 !== 0).map(proxy),
  ].join('\n');
}

async function longestStall({ api }: OwnServer, until: AbortSignal): Promise<number> {
  let longest = 0;
  while (!until.aborted) {
    longest = Math.max(longest, await secondsFor(async () => (await fetch(`${api.url}/healthz`)).text()));
    await setTimeout(10);
  }
  return 1000 * longest;
}
