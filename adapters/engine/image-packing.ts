/** Makes the archive of a built image. Engines load it, and it has each layer as xz too, which the server gives to sites. */
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, rename, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { DAY } from '../../model/values/quantities';
import { gunzipFile, gzipFile, isGzipped } from '../formats/gzip';
import { assembleImage, describeImageArchive, diffIdsOf, extractFiles } from '../formats/image-archive';
import { hasXz, packXz } from '../formats/xz';
import { cacheDirectory } from '../system/files';
import { runProgram } from '../system/programs';
import { say } from '../system/progress';

const KEEP_UNUSED_FOR = 7 * DAY;

/** The archive's folder is emptied, so that old archives do not pile up. */
export async function packImage(docker: string[], tag: string, archive: string): Promise<void> {
  // Packing the base takes minutes, so packed layers are kept under their digests.
  const cache = join(cacheDirectory(), 'images', 'layers');
  await mkdir(cache, { recursive: true });
  const scratch = await mkdtemp(join(cache, 'saved-'));
  try {
    const saved = join(scratch, 'saved.tar');
    await runProgram([...docker, 'save', '--output', saved, tag]);
    const { image, configuration, layers: names } = await describeImageArchive(saved);
    const layers = diffIdsOf(configuration).map((id, index) => ({
      name: names[index] ?? '',
      path: join(cache, id),
    }));
    const endings = hasXz() ? ['.gz', '.xz'] : ['.gz'];
    if (!hasXz()) say('This machine has no xz, so sites will download half as much again. Install xz-utils.');

    const unpacked = layers.filter(({ path }) => endings.some((ending) => !existsSync(path + ending)));
    const files = await extractFiles(
      saved,
      unpacked.map(({ name }) => name),
      scratch,
    );
    for (const { name, path } of unpacked) {
      const file = files.get(name);
      if (file === undefined) throw new Error(`The engine saved ${tag} without its layer ${name}.`);
      // Newer engines save their layers gzipped.
      const tar = (await isGzipped(file)) ? await gunzipFile(file) : file;
      await Promise.all([gzipFile(tar), hasXz() && packXz(tar, image.architecture)]);
      for (const ending of endings) await rename(tar + ending, path + ending);
    }

    const packed = (ending: string): string[] => layers.map(({ path }) => path + ending);
    const parts = { reference: tag, configuration, held: 0, files: packed('.gz') };
    await rm(dirname(archive), { recursive: true, force: true });
    await mkdir(dirname(archive), { recursive: true });
    await writeFile(`${archive}.part`, assembleImage({ ...parts, xzFiles: hasXz() ? packed('.xz') : [] }));
    await rename(`${archive}.part`, archive);
    await dropUnused(cache, endings.flatMap(packed));
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}

async function dropUnused(cache: string, used: string[]): Promise<void> {
  for (const path of used) await utimes(path, new Date(), new Date());
  for (const path of (await readdir(cache)).map((name) => join(cache, name)))
    if ((await stat(path)).mtimeMs < Date.now() - KEEP_UNUSED_FOR) await rm(path, { recursive: true });
}
