/** The proxy beside bare nginx and beside Apache with Squid, in one run on one lab host. */
import { randomBytes } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { Authority } from '../../../adapters/pki/authority';
import { say } from '../../../adapters/system/progress';
import { up } from '../lab';
import { Host, hub } from '../lab/host';
import { joinHost } from '../lab/operating';
import { ensurePrograms } from '../tools';
import { baselineImage, PORTS, startBaselines } from './baselines';
import { median, MiB, secondsFor, type Figure } from './figures';
import { randomFile } from '../sample-parent';

const SMALL_SIZE = 64 * 1024;
const ROUNDS = 15;
const HANDSHAKE_ROUNDS = 5;
const FQDN = 'proxy.n1.lab.test';
const SMALL = '/rhn/manager/download/base/getPackage/small.rpm';

const site = new Host('n1');

/** The proxy runs as it does at a site: on a node, with its worker, its Salt broker, TFTP and its logs. */
async function setUp(): Promise<void> {
  await ensurePrograms(['wrk', 'openssl']);
  const archive = await baselineImage();
  await up(1);
  const ca = await Authority.create('Benchmark');
  const www = await startBaselines(
    site,
    archive,
    await new Authority(ca.certificate, ca.key).issueServer([FQDN]),
  );
  await mkdir(dirname(join(www, SMALL)), { recursive: true });
  const sizes = {
    [SMALL]: SMALL_SIZE,
    '/small.rpm': SMALL_SIZE,
    '/large.rpm': 64 * MiB,
  };
  for (const [path, size] of Object.entries(sizes)) await writeFile(join(www, path), randomFile(path, size));

  await joinHost(site);
  await hub.run([
    'beachhead',
    'proxy',
    'add',
    FQDN,
    '--node',
    'n1',
    '--server',
    `http://127.0.0.1:${PORTS.origin}`,
    '--tftp-from',
    'parent',
  ]);
  await hub.run(['beachhead', 'proxy', 'show', FQDN]);
}

function download(url: string): Promise<string> {
  return site.run(['curl', '-fsSk', '-o', '/dev/null', '-D', '-', url]);
}

/**
 * Each stack's MiB a second of cache hits, in each round. The stacks take turns, so that noise hits all of them. A URL may
 * be followed by options for wrk.
 */
export async function hitRates<Name extends string>(
  urls: Record<Name, string | string[]>,
  connections: number,
): Promise<Record<Name, number[]>> {
  const stacks = Object.entries<string | string[]>(urls).map(([name, given]) => {
    const [url = '', ...options] = [given].flat();
    return { name, url, options, rates: [] as number[] };
  });
  for (const { name, url } of stacks) {
    const isHit = async (): Promise<true | undefined> =>
      /^(X-Cache.*: HIT|Cache-Status: .*;hit)/im.test(await download(url)) || undefined;
    await site.waitFor(`hits from ${name}`, () => isHit().catch(() => undefined));
  }
  for (let round = 0; round < ROUNDS; round++) {
    for (const { name, url, options, rates } of stacks) {
      const report = await site.run([
        'wrk',
        '-t1',
        `-c${connections}`,
        '-d2s',
        '--timeout',
        '10s',
        ...options,
        url,
      ]);
      if (report.includes('Non-2xx')) throw new Error(`${name} answered with errors:\n${report}`);
      // By bytes, since a slow stack may not finish one large file in a round.
      const [, count, unit = ''] = /Transfer\/sec: +([\d.]+)([KMG])B/.exec(report) ?? [];
      rates.push(Number(count) * 1024 ** ('KMG'.indexOf(unit) - 1));
    }
  }
  return Object.fromEntries(stacks.map(({ name, rates }) => [name, rates])) as Record<Name, number[]>;
}

/** Full handshakes with no resumption, one at a time, in each round of about two seconds. */
async function handshakes(): Promise<Record<'proxy' | 'nginx', number[]>> {
  const counts = { proxy: [] as number[], nginx: [] as number[] };
  for (let round = 0; round < HANDSHAKE_ROUNDS; round++) {
    for (const [name, port] of [
      ['proxy', 443],
      ['nginx', PORTS.nginx],
    ] as const) {
      let report = '';
      const seconds = await secondsFor(async () => {
        report = await site.run(['openssl', 's_time', '-connect', `${FQDN}:${port}`, '-new', '-time', '2']);
      });
      counts[name].push(Number(/(\d+) connections in/.exec(report)?.[1]) / seconds);
    }
  }
  return counts;
}

export async function measureCache(): Promise<Figure[]> {
  await setUp();
  const urlsFor = (path: string): Record<'proxy' | 'nginx' | 'apache', string> => ({
    proxy: `https://${FQDN}${path}`,
    nginx: `https://${FQDN}:${PORTS.nginx}${path}`,
    apache: `https://${FQDN}:${PORTS.apache}${path}`,
  });
  say('Measuring cache hits');
  const token = randomBytes(300).toString('base64url');
  const small = await hitRates(
    { ...urlsFor('/small.rpm'), withToken: `https://${FQDN}${SMALL}?${token}` },
    32,
  );
  const large = await hitRates(urlsFor('/large.rpm'), 4);
  const fresh = await handshakes();

  return [
    { what: '64 KiB hits a second', value: median(small.proxy) * (MiB / SMALL_SIZE) },
    { what: '  to bare nginx', value: median(small.proxy, small.nginx), target: ['at least', 0.95] },
    { what: '  to Apache with Squid', value: median(small.proxy, small.apache), target: ['at least', 3] },
    { what: '64 KiB hits a second, with a token', value: median(small.withToken) * (MiB / SMALL_SIZE) },
    { what: '  to bare nginx', value: median(small.withToken, small.nginx), target: ['at least', 0.95] },
    { what: '  to Apache with Squid', value: median(small.withToken, small.apache), target: ['at least', 3] },
    { what: '64 MiB hits, MiB a second', value: median(large.proxy) },
    { what: '  to bare nginx', value: median(large.proxy, large.nginx) },
    { what: '  to Apache with Squid', value: median(large.proxy, large.apache) },
    { what: 'New TLS connections a second', value: median(fresh.proxy) },
    { what: '  to bare nginx', value: median(fresh.proxy, fresh.nginx), target: ['at least', 0.95] },
  ];
}
