import { createReadStream } from 'node:fs';
import { rename, rm, writeFile } from 'node:fs/promises';
import { pipeline } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { createGunzip, createGzip } from 'node:zlib';
import { z } from 'zod';
import { BeachheadError } from '../../model/errors';
import { IMAGE_LABEL, imageRole, imageTag, type ImageRecord } from '../../model/fleet/images';
import { sha256 } from '../pki/digest';
import { visitTar } from './archive';

const manifest = z.tuple([
  z.object({
    Config: z.string(),
    RepoTags: z.tuple([imageTag], z.string()),
    Layers: z.array(z.string()).default([]),
  }),
]);

const configuration = z.object({
  architecture: z.string(),
  config: z.object({ Labels: z.object({ [IMAGE_LABEL]: imageRole }) }),
});

export interface ImageArchive {
  image: Omit<ImageRecord, 'format' | 'archive'>;
  configuration: string;
  /** The names of the layers' files. */
  layers: string[];
}

/** Finds out which of our images a `docker save` archive, gzipped or not, holds. */
export async function describeImageArchive(path: string): Promise<ImageArchive> {
  try {
    // The manifest names the configuration file but usually comes after it, so every small file is kept until then.
    const smallFiles = new Map<string, Buffer>();
    await visitTar(await openTar(path), async ({ name, type, size, read }) => {
      if (type === 'file' && size < 128 * 1024 && smallFiles.size < 1000) smallFiles.set(name, await read());
    });
    const [{ Config, RepoTags, Layers }] = manifest.parse(
      JSON.parse(String(smallFiles.get('manifest.json'))),
    );
    const text = String(smallFiles.get(Config));
    const { architecture, config } = configuration.parse(JSON.parse(text));
    const image = {
      role: config.Labels[IMAGE_LABEL],
      reference: RepoTags[0],
      id: sha256(text),
      architecture,
    };
    return { image, configuration: text, layers: Layers };
  } catch {
    throw new BeachheadError(
      'InvalidInput',
      'archive: must be what "docker save" writes for one tagged Beachhead image. "npm run images" makes both.',
    );
  }
}

/**
 * Calls `visit` with each named layer as a temporary gzipped file. Layers that are only links in the archive are
 * skipped.
 */
export async function visitLayers(
  path: string,
  layers: string[],
  visit: (name: string, file: string) => Promise<void>,
): Promise<void> {
  const file = `${path}.layer`;
  await visitTar(await openTar(path), async ({ name, type, content }) => {
    if (type !== 'file' || !layers.includes(name)) return;
    await writeFile(file, content);
    // Newer engines save their layers gzipped.
    if (!(await isGzipped(file))) {
      await writeFile(
        `${file}.gz`,
        pipeline(createReadStream(file), createGzip(), () => undefined),
      );
      await rename(`${file}.gz`, file);
    }
    await visit(name, file);
  }).finally(() => Promise.all([file, `${file}.gz`].map((each) => rm(each, { force: true }))));
}

async function isGzipped(path: string): Promise<boolean> {
  return (await buffer(createReadStream(path, { end: 1 }))).toString('hex') === '1f8b';
}

async function openTar(path: string): Promise<AsyncIterable<unknown>> {
  const gzipped = await isGzipped(path);
  const file = createReadStream(path);
  // A failure reaches whoever reads the returned stream.
  return gzipped ? pipeline(file, createGunzip(), () => undefined) : file;
}
