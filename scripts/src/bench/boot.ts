/** `cobbler sync` beside rsync. The tree is on n1, the server and S3 on the hub, and the proxies on n2 to n4. */
import { randomBytes } from 'node:crypto';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { runProgram } from '../../../adapters/system/programs';
import { say } from '../../../adapters/system/progress';
import type { ResultOf } from '../../../model/operations/table';
import { shellQuote } from '../../../model/values/text';
import type { ProxyView } from '../../../model/views';
import { up } from '../lab';
import { Host, hub } from '../lab/host';
import { FORWARDED, SERVER_DATA } from '../lab/hub';
import { processOfService, trafficOf } from '../lab/inspection';
import { beachhead, joinHost } from '../lab/operating';
import { ensurePrograms } from '../tools';
import { peakMemoryOf, processorSecondsOf } from '../usage';
import { median, MiB, secondsFor, type Figure } from './figures';

const ROUNDS = 3;
const cobbler = new Host('n1');
const site = new Host('n2');
const otherSites = [new Host('n3'), new Host('n4')];
const TREE = join(cobbler.folder, 'tftpboot');
const COPY = join(site.folder, 'copy');
const SSH_KEY = join(cobbler.folder, 'key');
const CA_FILE = join(cobbler.folder, 'ca.crt');
const USAGE_FILE = join(cobbler.folder, 'usage');

type Peaks = Record<'command' | 'server' | 'proxy', number>;

async function setUp(): Promise<void> {
  await ensurePrograms(['rsync', 'ssh', 'sshd']);
  await up(4, { settings: { listen: `0.0.0.0:${FORWARDED.api}` } });
  await writeFile(CA_FILE, await hub.run(['beachhead', 'cert', 'root', 'fleet']));
  for (const host of [site, ...otherSites]) await joinHost(host);

  await site.run(
    ['sh', '-e'],
    `ssh-keygen -qt ed25519 -N '' -f ${SSH_KEY}
    mkdir -p /run/sshd
    /usr/sbin/sshd -f /dev/null -h ${SSH_KEY} -o AuthorizedKeysFile=${SSH_KEY}.pub -o StrictModes=no -o UsePAM=yes
    printf '[copy]\\npath=${COPY}\\nread only=no\\nuid=0\\ngid=0\\n' >/etc/rsyncd.conf
    rsync --daemon </dev/null`,
  );
}

/** 10,000 files: 8,000 that name the server, 1,990 small binaries, and ten images that bring it to its size. */
function generateTree(mebibytes: number): number {
  rmSync(TREE, { recursive: true, force: true });
  for (const folder of ['pxelinux.cfg', 'grub/modules', 'images'])
    mkdirSync(join(TREE, folder), { recursive: true });
  let written = 0;
  const write = (path: string, content: Buffer | string): void => {
    writeFileSync(join(TREE, path), content);
    written += content.length;
  };

  for (let count = 0; count < 8000; count++) {
    const name = randomBytes(6).toString('hex');
    const append = `append initrd=/images/1 inst.ks=http://${hub.fqdn}/cblr/svc/op/autoinstall/system/${name}`;
    write(
      `pxelinux.cfg/01${name.replace(/../g, '-$&')}`,
      `default ${name}\nlabel ${name}\n  kernel /images/0\n  ${append}\n`,
    );
  }
  for (let count = 0; count < 1990; count++) write(`grub/modules/${count}.mod`, randomBytes(12_000));
  const imageSize = Math.ceil((mebibytes * MiB - written) / 10);
  for (let count = 0; count < 10; count++) write(`images/${count}`, randomBytes(imageSize));
  return written;
}

async function sync(): Promise<ResultOf<'cobblerSync'>> {
  const settings = {
    BEACHHEAD_URL: `https://${hub.fqdn}:${FORWARDED.api}`,
    BEACHHEAD_TOKEN: (await readFile(join(SERVER_DATA, 'api-token'), 'utf8')).trim(),
    BEACHHEAD_CA: CA_FILE,
    NODE_OPTIONS: `--require ${join(__dirname, 'usage-probe.js')}`,
    USAGE_FILE,
  };
  const exports = Object.entries(settings).map(([name, value]) => `export ${name}=${shellQuote(value)}\n`);
  const result = JSON.parse(
    await cobbler.run(['sh'], `${exports.join('')}beachhead cobbler sync --json --tree ${TREE}`),
  ) as ResultOf<'cobblerSync'>;
  if (result.proxies.some(({ state }) => state !== 'current')) throw new Error(JSON.stringify(result));
  return result;
}

function rsync(destination: string): Promise<string> {
  const ssh = `ssh -F /dev/null -i ${SSH_KEY} -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null`;
  return cobbler.run([
    'rsync',
    '-a',
    ...(destination.includes('::') ? [] : ['-e', ssh]),
    `${TREE}/`,
    destination,
  ]);
}

/** Flushes earlier writes first, so that they do not count towards this run's time. */
async function timed(work: () => Promise<unknown>): Promise<number> {
  await runProgram(['sync', '--file-system', TREE]);
  return secondsFor(work);
}

/** Leaves the store with none of the last tree, and each host with a new proxy that has no files. */
async function startAfresh(hosts: Host[]): Promise<void> {
  const proxies = await beachhead<ProxyView[]>('proxy', 'list');
  for (const { fqdn } of proxies) await beachhead('proxy', 'remove', fqdn);
  const placeholder = join(hub.folder, 'placeholder');
  mkdirSync(placeholder, { recursive: true });
  for (const content of ['one', 'two']) {
    writeFileSync(join(placeholder, 'grub.cfg'), content);
    await beachhead('cobbler', 'sync', '--force', '--tree', placeholder);
  }
  for (const { name, fqdn } of hosts) {
    await beachhead('proxy', 'add', `proxy.${fqdn}`, '--node', name, '--tftp');
    await beachhead('proxy', 'show', `proxy.${fqdn}`);
  }
}

async function numberIn(path: string, field: string): Promise<number> {
  return Number(new RegExp(`^${field}:\\s+(\\d+)`, 'm').exec(await readFile(path, 'utf8'))?.[1]);
}

async function proxyWorker(): Promise<number> {
  const listed = await site.run([
    'docker',
    'top',
    `beachhead-proxy-proxy.${site.fqdn}`,
    '-o',
    'pid,comm,args',
  ]);
  return Number(/^(\d+) +(?!sh ).*worker\.js/m.exec(listed)?.[1]);
}

/** The most memory that each of the three processes held during `work`, in MiB. */
async function peaksDuring(work: () => Promise<unknown>): Promise<Peaks> {
  const pids = [await processOfService(hub, 'server'), await proxyWorker()];
  for (const pid of pids) await writeFile(`/proc/${pid}/clear_refs`, '5');
  await work();
  const [server = NaN, proxy = NaN] = await Promise.all(pids.map(peakMemoryOf));
  return { command: (await numberIn(USAGE_FILE, 'VmHWM')) / 1024, server, proxy };
}

/** The processor time that each program spends during `work`. */
async function profileOf(work: () => Promise<unknown>): Promise<Figure[]> {
  const pids = {
    server: await processOfService(hub, 'server'),
    store: await processOfService(hub, 's3'),
    "proxy's worker": await proxyWorker(),
  };
  const counts = (): Promise<number[]> => Promise.all(Object.values(pids).map(processorSecondsOf));
  const before = await counts();
  await work();
  const used = (await counts()).map((seconds, index) => seconds - (before[index] ?? NaN));
  used.push((await numberIn(USAGE_FILE, 'Microseconds')) / 1e6);
  return [...Object.keys(pids), 'command'].map((name, index) => ({
    what: `  seconds of processor time in the ${name}`,
    value: used[index] ?? NaN,
  }));
}

async function measureOneChange(): Promise<Figure[]> {
  writeFileSync(join(TREE, 'grub/modules/7.mod'), randomBytes(MiB / 2));
  const before = (await trafficOf(site)).received;
  await sync();
  const moved = (await trafficOf(site)).received - before;
  const manifest = Number(
    await site.run([
      'docker',
      'exec',
      `beachhead-proxy-proxy.${site.fqdn}`,
      'stat',
      '-c%s',
      '/srv/tftpboot/../manifest',
    ]),
  );
  return [
    { what: 'KiB on the link for one changed file of 512 KiB', value: moved / 1024 },
    { what: '  to that file and the manifest', value: moved / (MiB / 2 + manifest), target: ['below', 1.1] },
  ];
}

export async function measureBootFiles(): Promise<Figure[]> {
  await setUp();
  const seconds = { ours: [] as number[], ssh: [] as number[], daemon: [] as number[] };
  let profile: Figure[] = [];
  const firstSync = async (
    mebibytes: number,
    hosts: Host[],
  ): Promise<Peaks & { took: number; reads: number }> => {
    say(`Syncing ${mebibytes} MiB to ${hosts.map(({ name }) => name).join(', ')}`);
    const size = generateTree(mebibytes);
    await startAfresh(hosts);
    let took = NaN;
    const peaks = await peaksDuring(async () => {
      profile = await profileOf(async () => (took = await timed(sync)));
    });
    return { ...peaks, took, reads: (await numberIn(USAGE_FILE, 'rchar')) / size };
  };

  const toThree = await firstSync(1024, [site, ...otherSites]);
  const doubled = await firstSync(2048, [site]);
  let toOne = toThree;
  for (let round = 0; round < ROUNDS; round++) {
    toOne = await firstSync(1024, [site]);
    seconds.ours.push(toOne.took);
    for (const [way, destination] of [
      ['ssh', `${site.fqdn}:${COPY}`],
      ['daemon', `${site.fqdn}::copy`],
    ] as const) {
      rmSync(COPY, { recursive: true, force: true });
      mkdirSync(COPY);
      seconds[way].push(await timed(() => rsync(destination)));
    }
  }

  return [
    { what: 'Seconds for a first sync of 1 GiB', value: median(seconds.ours) },
    { what: '  to rsync over SSH', value: median(seconds.ours, seconds.ssh), target: ['below', 2.5] },
    { what: '  to rsync unencrypted', value: median(seconds.ours, seconds.daemon) },
    ...profile,
    ...(await measureOneChange()),
    { what: 'Times that the tree is read for one proxy', value: toOne.reads, target: ['below', 1.05] },
    { what: '  for three', value: toThree.reads, target: ['below', 1.05] },
    ...(['command', 'server', 'proxy'] as const).flatMap((part): Figure[] => [
      { what: `Peak memory of the ${part} for 1 GiB, MiB`, value: toOne[part] },
      { what: '  for 2 GiB, to that', value: doubled[part] / toOne[part], target: ['below', 1.2] },
    ]),
  ];
}
