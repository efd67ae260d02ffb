/** The bytes on a site's link for its first join and proxy, and for an upgrade of our code, on each kind of engine. */
import { readdirSync, readFileSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ensureImages } from '../../../adapters/engine/image-build';
import type { PackedFile } from '../../../adapters/formats/archive';
import { assembleImage, describeImageArchive, extractFiles } from '../../../adapters/formats/image-archive';
import { ROOT } from '../../../adapters/system/installation';
import { say } from '../../../adapters/system/progress';
import { up } from '../lab';
import { Host, hub } from '../lab/host';
import { bytesFor } from '../lab/inspection';
import { nextRelease } from '../lab/next-release';
import { beachhead, joinHost, upgradeHost } from '../lab/operating';
import { MiB, type Figure } from './figures';

const EDIT_EVERY = 20;
const NEW_CODE_LENGTH = 40_000;

const SITES = {
  "Docker's classic store": new Host('n1'),
  'the containerd store': new Host('n2'),
  'Podman, with no xz on the host': new Host('n3'),
};
const baselineSite = new Host('n4');

function joinWithProxy(host: Host): Promise<number> {
  return bytesFor(host, async () => {
    await joinHost(host);
    await beachhead('proxy', 'add', `proxy.${host.fqdn}`, '--node', host.name);
  });
}

/** Every bundle gets an edit at each twentieth declaration, and 40 kB of source that it did not have. */
function withEditedCode(files: PackedFile[]): PackedFile[] {
  const folder = join(ROOT, 'api', 'operator');
  const source = readdirSync(folder)
    .filter((name) => name.endsWith('.ts'))
    .map((name) => readFileSync(join(folder, name), 'utf8'));
  const addition = `\n${JSON.stringify(source.join('').slice(0, NEW_CODE_LENGTH))};\n`;
  let count = 0;
  const edit = (found: string): string => (count++ % EDIT_EVERY === 0 ? `; ${found.slice(1)}` : found);
  return files.map((file) =>
    file.name.endsWith('.js')
      ? { ...file, content: String(file.content).replace(/;(let|const|var) /g, edit) + addition }
      : file,
  );
}

/** The image with gzipped layers alone, as a registry has it. */
async function withoutXz(archive: string, folder: string): Promise<string> {
  const { image, configuration, layers } = await describeImageArchive(archive);
  const found = await extractFiles(archive, layers, folder);
  const files = layers.flatMap((name) => found.get(name) ?? []);
  const path = join(folder, `${image.role}-gzip.tar`);
  await writeFile(
    path,
    assembleImage({ reference: `${image.reference}-gzip`, configuration, held: 0, files }),
  );
  return path;
}

export async function measureLink(): Promise<Figure[]> {
  await up(4, { kinds: { n2: 'docker', n3: 'podman' } });
  const folder = join(hub.folder, 'images');
  await mkdir(folder);
  const built = Object.values(await ensureImages());
  const hosts = Object.values(SITES);

  say('Joining');
  const joins = await Promise.all(hosts.map(joinWithProxy));
  say('Upgrading');
  for (const { archive } of built)
    await beachhead('image', 'push', await nextRelease(archive, folder, withEditedCode));
  const upgrades = await Promise.all(hosts.map((host) => bytesFor(host, () => upgradeHost(host))));
  say('Joining with gzipped layers');
  for (const { archive } of built) await beachhead('image', 'push', await withoutXz(archive, folder));
  const baseline = await joinWithProxy(baselineSite);

  return [
    { what: 'MiB for a join and a proxy, with gzipped layers', value: baseline / MiB },
    ...Object.keys(SITES).flatMap((engine, index): Figure[] => [
      { what: `MiB for a join and a proxy on ${engine}`, value: (joins[index] ?? NaN) / MiB },
      { what: '  to gzipped layers', value: (joins[index] ?? NaN) / baseline, target: ['below', 0.667] },
      {
        what: '  KiB for an upgrade of our code',
        value: (upgrades[index] ?? NaN) / 1024,
        target: ['below', 400],
      },
    ]),
  ];
}
