import { createReadStream } from 'node:fs';
import { stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline, type Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { z } from 'zod';
import { BeachheadError } from '../../model/errors';
import { IMAGE_LABEL, imageRole, imageTag, type ImageRecord } from '../../model/fleet/images';
import { sha256 } from '../pki/digest';
import { entriesOf, streamTar, visitTar, type StreamedFile } from './archive';
import { isGzipped, plainOf } from './gzip';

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

const layered = z.object({ rootfs: z.object({ diff_ids: z.array(z.string()) }) });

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

/** The digests of an image's unpacked layers, lowest first. */
export function diffIdsOf(configuration: string): string[] {
  const ids = layered.safeParse(JSON.parse(configuration)).data?.rootfs.diff_ids ?? [];
  return ids.map((id) => id.replace('sha256:', ''));
}

/** Copies the named files of an archive into `folder`, and gives their paths by name. Links are skipped. */
export async function extractFiles(
  path: string,
  names: string[],
  folder: string,
): Promise<Map<string, string>> {
  const files = new Map<string, string>();
  await visitTar(await openTar(path), async ({ name, type, content }) => {
    if (type !== 'file' || !names.includes(name)) return;
    const file = join(folder, `file-${names.indexOf(name)}`);
    await writeFile(file, content);
    files.set(name, file);
  });
  return files;
}

/** Finds a layer in what "docker save" writes. It goes by content, since each engine names the files in its own way. */
export async function layerIn(
  saved: Readable,
  diffId: string,
  maxBytes: number,
): Promise<Buffer | undefined> {
  let found: Buffer | undefined;
  await visitTar(saved, async ({ type, size, read }) => {
    if (found || type !== 'file' || size > maxBytes) return;
    const content = await plainOf(await read(), maxBytes);
    if (content && sha256(content) === diffId) found = content;
  });
  return found;
}

interface ImageParts {
  reference: string;
  configuration: string;
  /** How many of the lowest layers the engine has. */
  held: number;
  /** The files of the other layers. */
  files: string[];
  /** The same layers as xz. Engines ignore them, and the server keeps them. */
  xzFiles?: string[];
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
  xzFiles = [],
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
  for (const [index, path] of xzFiles.entries())
    yield { name: `new-${index}.xz`, size: (await stat(path)).size, content: createReadStream(path) };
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

async function openTar(path: string): Promise<AsyncIterable<unknown>> {
  const gzipped = await isGzipped(path);
  const file = createReadStream(path);
  // A failure reaches whoever reads the returned stream.
  return gzipped ? pipeline(file, createGunzip(), () => undefined) : file;
}
