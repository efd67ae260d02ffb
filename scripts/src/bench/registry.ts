/** Hits on an image's blobs beside hits on packages of the same sizes, from one proxy in one run. */
import { spawn } from 'node:child_process';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { sha256 } from '../../../adapters/pki/digest';
import { say } from '../../../adapters/system/progress';
import { up } from '../lab';
import { Host, hub } from '../lab/host';
import { PARENT_FOLDER } from '../lab/hub';
import { joinHost } from '../lab/operating';
import { randomFile } from '../sample-parent';
import { ensurePrograms } from '../tools';
import { hitRates } from './cache';
import { median, MiB, type Figure } from './figures';

const FQDN = 'proxy.n1.lab.test';
const REGISTRY = `http://${hub.fqdn}:5000`;
const SMALL_SIZE = 64 * 1024;

async function startRegistry(): Promise<void> {
  const folder = join(hub.folder, 'registry');
  const settings = {
    version: '0.1',
    storage: { filesystem: { rootdirectory: folder } },
    http: { addr: ':5000' },
  };
  await mkdir(folder);
  await writeFile(join(folder, 'config.yml'), JSON.stringify(settings));
  const [program = '', ...words] = hub.command(['docker-registry', 'serve', join(folder, 'config.yml')]);
  spawn(program, words, { stdio: 'ignore' }).unref();
  await hub.waitFor('its registry', () =>
    hub.run(['curl', '-fsS', `${REGISTRY}/v2/`]).catch(() => undefined),
  );
}

/** Publishes the same bytes as a package and as a blob. */
async function publish(size: number): Promise<Record<'package' | 'blob', string>> {
  const name = `${size}.rpm`;
  const file = join(PARENT_FOLDER, 'www', name);
  const bytes = randomFile(name, size);
  const digest = `sha256:${sha256(bytes)}`;
  await writeFile(file, bytes);
  const curl = ['curl', '-fsS', '-w', '%header{location}'];
  const place = await hub.run([...curl, '-X', 'POST', `${REGISTRY}/v2/bench/blobs/uploads/`]);
  await hub.run([...curl, '-T', file, `${place}&digest=${digest}`]);
  return { package: `https://${FQDN}/${name}`, blob: `https://${FQDN}/v2/corp/bench/blobs/${digest}` };
}

export async function measureRegistry(): Promise<Figure[]> {
  await ensurePrograms(['wrk', 'docker-registry']);
  await up(1);
  await startRegistry();
  const urls = { small: await publish(SMALL_SIZE), large: await publish(16 * MiB) };
  await joinHost(new Host('n1'));
  await hub.run(['beachhead', 'proxy', 'add', FQDN, '--node', 'n1', '--registry', `corp=${REGISTRY}`]);

  // With a query of its own, each request is one for which nginx has no cached answer from the cache process.
  const script = join(hub.folder, 'first.lua');
  await writeFile(
    script,
    "n = os.time() * 1e6\nfunction request() n = n + 1; return wrk.format(nil, wrk.path .. string.format('?%.0f', n)) end\n",
  );
  const withFirst = (both: typeof urls.small): Record<'package' | 'blob' | 'first', string | string[]> => ({
    ...both,
    first: [both.blob, '--script', script],
  });
  say('Measuring hits on blobs');
  const small = await hitRates(withFirst(urls.small), 32);
  const large = await hitRates(withFirst(urls.large), 4);
  const target: Figure['target'] = ['at least', 0.9];
  return [
    { what: '64 KiB blob hits a second', value: median(small.blob) * (MiB / SMALL_SIZE) },
    { what: '  to package hits', value: median(small.blob, small.package), target },
    { what: '  first hits, to package hits', value: median(small.first, small.package) },
    { what: '16 MiB blob hits, MiB a second', value: median(large.blob) },
    { what: '  to package hits', value: median(large.blob, large.package), target },
    { what: '  first hits, to package hits', value: median(large.first, large.package), target },
  ];
}
