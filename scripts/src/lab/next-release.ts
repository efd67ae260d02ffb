/** Images that differ from the built ones in the layer with our code alone, for measuring upgrades. */
import { createReadStream } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { packTar, visitTar, type PackedFile } from '../../../adapters/formats/archive';
import { gunzipFile, gzipFile } from '../../../adapters/formats/gzip';
import {
  assembleImage,
  describeImageArchive,
  diffIdsOf,
  extractFiles,
} from '../../../adapters/formats/image-archive';
import { packXz } from '../../../adapters/formats/xz';
import { sha256OfFile } from '../../../adapters/pki/digest';

/** Writes an archive into `folder`, and returns its path. `change` gives the files of the new top layer. */
export async function nextRelease(
  archive: string,
  folder: string,
  change: (files: PackedFile[]) => PackedFile[],
): Promise<string> {
  const { image, configuration, layers } = await describeImageArchive(archive);
  const scratch = await mkdtemp(join(folder, 'layers-'));
  const found = await extractFiles(archive, [...layers, ...layers.map((name) => `${name}.xz`)], scratch);
  const filesOf = (ending: string): string[] => layers.flatMap((name) => found.get(name + ending) ?? []);

  const top = join(scratch, 'top');
  await writeFile(top, await packTar(change(await filesIn(filesOf('').at(-1) ?? ''))));
  await Promise.all([gzipFile(top), packXz(top, image.architecture)]);
  const next = join(folder, `${image.role}-next.tar`);
  await writeFile(
    next,
    assembleImage({
      reference: `${image.reference}-next`,
      configuration: configuration.replace(diffIdsOf(configuration).at(-1) ?? '', await sha256OfFile(top)),
      held: 0,
      files: [...filesOf('').slice(0, -1), `${top}.gz`],
      xzFiles: [...filesOf('.xz').slice(0, -1), `${top}.xz`],
    }),
  );
  await rm(scratch, { recursive: true });
  return next;
}

async function filesIn(layer: string): Promise<PackedFile[]> {
  const files: PackedFile[] = [];
  await visitTar(createReadStream(await gunzipFile(layer)), async ({ name, type, mode, read }) => {
    if (type === 'file') files.push({ name, mode, content: await read() });
  });
  return files;
}
