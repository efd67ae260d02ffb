/** A boot tree, an image and a backup, each over a slow link that keeps dropping, beside curl on one that holds. */
import { randomBytes } from 'node:crypto';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ensureImages } from '../../../adapters/engine/image-build';
import { say } from '../../../adapters/system/progress';
import { pause } from '../../../adapters/system/waiting';
import type { ResultOf } from '../../../model/operations/table';
import { SECOND } from '../../../model/values/quantities';
import { up } from '../lab';
import { Host, hub } from '../lab/host';
import { PARENT_FOLDER } from '../lab/hub';
import { bytesFor } from '../lab/inspection';
import { nextRelease } from '../lab/next-release';
import { beachhead, joinHost, upgradeHost } from '../lab/operating';
import { MiB, secondsFor, type Figure } from './figures';

const SIZE = 4 * MiB;
const SLOW = 'root tbf rate 256kbit burst 16kb latency 400ms';
const UP_FOR = 27 * SECOND;
const DOWN_FOR = 3 * SECOND;

const [booting, upgrading, manager, steady] = ['n1', 'n2', 'n3', 'n4'].map((name) => new Host(name)) as [
  Host,
  Host,
  Host,
  Host,
];

/** Moves something across a host's link, and returns its size. */
type Transfer = () => Promise<number>;

async function prepareBootTree(): Promise<Transfer> {
  await joinHost(booting);
  await beachhead('proxy', 'add', `proxy.${booting.fqdn}`, '--node', booting.name, '--tftp');
  const tree = join(hub.folder, 'tftpboot');
  await mkdir(tree);
  const files = { kernel: SIZE / 4, initrd: SIZE / 2 };
  for (const [name, size] of Object.entries(files)) await writeFile(join(tree, name), randomBytes(size));
  for (let count = 0; count < 64; count++)
    await writeFile(join(tree, `${count}.mod`), randomBytes(SIZE / 256));
  return async () => {
    const { proxies } = await beachhead<ResultOf<'cobblerSync'>>(
      'cobbler',
      'sync',
      '--force',
      '--tree',
      tree,
    );
    if (proxies[0]?.state !== 'current')
      throw new Error(`The tree did not arrive: ${JSON.stringify(proxies)}`);
    return SIZE;
  };
}

async function prepareImage(): Promise<Transfer> {
  await joinHost(upgrading);
  return async () => {
    await upgradeHost(upgrading);
    return SIZE;
  };
}

async function prepareBackup(): Promise<Transfer> {
  await beachhead('cluster', 'create', 'shop', '--driver', 'swarm', '--init-node', manager.name);
  await joinHost(manager, '--cluster', 'shop', '--role', 'manager');
  for (let count = 0; count < 16; count++)
    await manager.run(['docker', 'config', 'create', `config-${count}`, '-'], randomBytes(SIZE / 16));
  return async () => (await beachhead<ResultOf<'backUpCluster'>>('cluster', 'backup', 'shop')).size;
}

async function prepareCurl(): Promise<Transfer> {
  await writeFile(join(PARENT_FOLDER, 'www', 'sample'), randomBytes(SIZE));
  return async () => {
    await steady.run(['curl', '-fsSk', '-o', '/dev/null', `https://${hub.fqdn}/sample`]);
    return SIZE;
  };
}

/** Ends every connection across the link while it is down, so that TCP cannot hide the drop by sending again. */
async function keepDropping(host: Host, stop: AbortSignal): Promise<void> {
  for (;;) {
    await pause(UP_FOR, stop);
    if (stop.aborted) return;
    await host.cut();
    await host.run(['ss', '--kill', '--tcp', 'dst', hub.address]);
    await hub.run(['ss', '--kill', '--tcp', 'dst', host.address]);
    await pause(DOWN_FOR);
    await host.heal();
  }
}

/** What a transfer costs for each byte that it moves. */
async function costOf(host: Host, transfer: Transfer): Promise<Record<'bytes' | 'seconds', number>> {
  await hub.run(['sh', '-c', `tc qdisc add dev ${host.name} ${SLOW}`]);
  await host.run(['sh', '-c', `tc qdisc add dev eth0 ${SLOW}`]);
  const done = new AbortController();
  const dropping = host === steady ? undefined : keepDropping(host, done.signal);
  let size = NaN;
  let seconds = NaN;
  try {
    const bytes = await bytesFor(host, async () => {
      seconds = await secondsFor(async () => (size = await transfer()));
    });
    say(`${host.name} took ${seconds.toFixed(0)} s, and ${bytes} bytes for ${size}`);
    return { bytes: bytes / size, seconds: seconds / size };
  } finally {
    done.abort();
    await dropping;
  }
}

export async function measureDrops(): Promise<Figure[]> {
  await up(4);
  const [curl, bootTree, image, backup] = await Promise.all([
    prepareCurl(),
    prepareBootTree(),
    prepareImage(),
    prepareBackup(),
  ]);
  const next = await nextRelease((await ensureImages()).node.archive, hub.folder, (files) => [
    ...files,
    { name: 'opt/beachhead/sample', mode: 0o644, content: randomBytes(SIZE) },
  ]);
  await beachhead('image', 'push', next);

  const [baseline, ...costs] = await Promise.all([
    costOf(steady, curl),
    costOf(booting, bootTree),
    costOf(upgrading, image),
    costOf(manager, backup),
  ]);
  return [
    { what: "Bytes on the link for each byte of curl's file", value: baseline.bytes },
    ...['A boot tree', 'An image', 'A backup'].flatMap((what, index): Figure[] => {
      const { bytes = NaN, seconds = NaN } = costs[index] ?? {};
      return [
        { what: `${what}: bytes, to curl`, value: bytes / baseline.bytes, target: ['below', 1.2] },
        { what: '  time, to curl', value: seconds / baseline.seconds },
      ];
    }),
  ];
}
