import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { createGunzip } from 'node:zlib';
import { z } from 'zod';
import { BeachheadError } from '../model/errors';
import { IMAGE_LABEL, imageRole, imageTag, type ImageRecord } from '../model/image';
import { visitTar } from './archive';
import { sha256 } from './digest';

const manifest = z.tuple([z.object({ Config: z.string(), RepoTags: z.tuple([imageTag], z.string()) })]);

const configuration = z.object({
  architecture: z.string(),
  config: z.object({ Labels: z.object({ [IMAGE_LABEL]: imageRole }) }),
});

/** Finds out which of our images a `docker save` archive, gzipped or not, holds. */
export async function describeImageArchive(path: string): Promise<Omit<ImageRecord, 'format' | 'archive'>> {
  try {
    // The manifest usually comes last, so keep whatever is small enough to be the file that it names.
    const smallFiles = new Map<string, Buffer>();
    await visitTar(await openTar(path), async ({ name, type, size, read }) => {
      if (type === 'file' && size < 128 * 1024 && smallFiles.size < 1000) smallFiles.set(name, await read());
    });
    const [{ Config, RepoTags }] = manifest.parse(JSON.parse(String(smallFiles.get('manifest.json'))));
    const text = String(smallFiles.get(Config));
    const { architecture, config } = configuration.parse(JSON.parse(text));
    return { role: config.Labels[IMAGE_LABEL], reference: RepoTags[0], id: sha256(text), architecture };
  } catch {
    throw new BeachheadError(
      'InvalidInput',
      'archive: must be what "docker save" writes for one tagged Beachhead image. "npm run images" makes both.',
    );
  }
}

async function openTar(path: string): Promise<AsyncIterable<unknown>> {
  const magic = await buffer(createReadStream(path, { end: 1 }));
  const file = createReadStream(path);
  // A failure reaches whoever reads the returned stream.
  return magic.toString('hex') === '1f8b' ? pipeline(file, createGunzip(), () => undefined) : file;
}
