import { createReadStream } from 'node:fs';
import { rename, rm, stat, writeFile } from 'node:fs/promises';
import { pipeline, type Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { createGunzip, createGzip } from 'node:zlib';
import { z } from 'zod';
import { BeachheadError } from '../../model/errors';
import { IMAGE_LABEL, imageRole, imageTag, type ImageRecord } from '../../model/fleet/images';
import { sha256 } from '../pki/digest';
import { entriesOf, streamTar, visitTar, type StreamedFile } from './archive';

const manifest = z.tuple([
  z.object({
    Config: z.string(),
    RepoTags: z.tuple([imageTag], z.string()),
    Layers: z.array(z.string()).default([]),
  }),
]);

const savedManifest = z.tuple([z.object({ Layers: z.array(z.string()) })], z.unknown());

const configuration = z.object({
  architecture: z.string(),
  config: z.object({ Labels: z.object({ [IMAGE_LABEL]: imageRole }) }),
});

export interface ImageArchive {
  image: Pick<ImageRecord, 'role' | 'reference' | 'id' | 'architecture'>;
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

interface ImageParts {
  reference: string;
  configuration: string;
  /** How many of the lowest layers the engine has. */
  held: number;
  /** The files of the other layers. */
  files: string[];
  /** The archive of an image that has the held layers. Without it, they are left out. */
  saved?: Readable;
}

/** Makes an archive that "docker load" takes. Nothing is written to disk on the way. */
export function assembleImage(parts: ImageParts): Readable {
  return streamTar(filesOf(parts));
}

async function* filesOf({
  reference,
  configuration,
  held,
  files,
  saved,
}: ImageParts): AsyncGenerator<StreamedFile> {
  const small = (name: string, text: string): StreamedFile => ({
    name,
    size: Buffer.byteLength(text),
    content: Buffer.from(text),
  });
  const lower = saved
    ? yield* layersIn(saved)
    : Array.from({ length: held }, (_, index) => `absent-${index}`);
  for (const [index, path] of files.entries())
    yield { name: `new-${index}`, size: (await stat(path)).size, content: createReadStream(path) };
  const Layers = [...lower.slice(0, held), ...files.map((_, index) => `new-${index}`)];
  yield small('config.json', configuration);
  yield small('manifest.json', JSON.stringify([{ Config: 'config.json', RepoTags: [reference], Layers }]));
}

/** Yields every file under a new name, since the manifest may come last, and returns the layers' names. */
async function* layersIn(saved: Readable): AsyncGenerator<StreamedFile, string[]> {
  const renamed = (name: string): string => `held-${name.replaceAll('/', '-')}`;
  let layers: string[] = [];
  for await (const { name, type, size, content, read } of entriesOf(saved)) {
    if (name === 'manifest.json') layers = savedManifest.parse(JSON.parse(String(await read())))[0].Layers;
    else if (type === 'file') yield { name: renamed(name), size, content };
  }
  return layers.map(renamed);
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
