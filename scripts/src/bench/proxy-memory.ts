/** A proxy's memory while it sleeps, and while it fetches and serves large files. */
import { truncate, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pause } from '../../../adapters/system/waiting';
import { WORKER_CONTAINER } from '../../../model/sites/engine';
import { up } from '../lab';
import { Host } from '../lab/host';
import { PARENT_FOLDER } from '../lab/hub';
import { processesIn } from '../lab/inspection';
import { beachhead, joinHost } from '../lab/operating';
import { randomFile } from '../sample-parent';
import { memoryOf, programOf } from '../usage';
import { median, MiB, type Figure } from './figures';
import { untilAsleep } from './sleep';

const ROUNDS = 3;
const site = new Host('n1');
const FQDN = `proxy.${site.fqdn}`;
const CONTAINER = `beachhead-proxy-${FQDN}`;

/** The proxy runs as it does at a site: on a node, with its worker, its Salt broker, TFTP and its logs. */
export async function measureProxyMemory(): Promise<Figure[]> {
  await up(1);
  await joinHost(site);
  await beachhead('proxy', 'add', FQDN, '--node', site.name, '--tftp-from', 'parent');
  await beachhead('proxy', 'show', FQDN);
  await untilAsleep(site, WORKER_CONTAINER, CONTAINER);
  const processes = await processesIn(site, CONTAINER);
  const idle = await memoryOf(...processes);
  const shares = await Promise.all(
    processes.map(async (pid) => ({ what: `  in ${await programOf(pid)}`, value: await memoryOf(pid) })),
  );

  const modest: number[] = [];
  const huge: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    modest.push(await peakFor(`/modest-${round}.rpm`, 256 * MiB, processes));
    huge.push(await peakFor(`/huge-${round}.rpm`, 2048 * MiB, processes));
  }
  const worst = Math.max(...huge.map((peak, round) => peak / (modest[round] ?? NaN)));
  return [
    { what: "An idle proxy's memory, MiB", value: idle, target: ['below', 130] },
    ...shares,
    { what: 'Its peak for a 2 GiB file, MiB', value: median(huge) },
    { what: '  to that for 256 MiB, in the worst round', value: worst, target: ['below', 1.15] },
  ];
}

async function peakFor(path: string, size: number, processes: number[]): Promise<number> {
  const file = join(PARENT_FOLDER, 'www', path);
  await writeFile(file, randomFile(path, 64 * 1024));
  await truncate(file, size);
  const download = (): Promise<string> =>
    site.run(['curl', '-fsSk', '-o', '/dev/null', `https://${FQDN}${path}`]);
  const done = new AbortController();
  const missThenHit = download()
    .then(download)
    .finally(() => {
      done.abort();
    });
  let peak = 0;
  while (!done.signal.aborted) {
    peak = Math.max(peak, await memoryOf(...processes));
    await pause(20);
  }
  await missThenHit;
  return peak;
}
