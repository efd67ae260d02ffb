/** Builds the two images into archives that `beachhead image push` takes. They are cached by content. */
import { existsSync } from 'node:fs';
import { cp, mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { BeachheadError, messageOf } from '../../model/errors';
import { planPush, type ImageBuild, type PushRequest } from '../../model/fleet/image-push';
import { imageRole, type ImageRole } from '../../model/fleet/images';
import type { ImageView } from '../../model/views';
import { cacheDirectory, unlessMissing, writeAtomically } from '../system/files';
import { runProgram } from '../system/programs';
import { say } from '../system/progress';
import { NATIVE, withBuilder, type Builder } from './image-builder';
import { contextOf, tagOf } from './image-context';
import { packImage } from './image-packing';

export interface BuiltImage extends ImageBuild {
  archive: string;
}

/** Both images, for this machine's platform. */
export async function ensureImages(): Promise<Record<ImageRole, BuiltImage>> {
  const [node, proxy] = await buildMissing([], { architectures: [], rebuild: false });
  return { node, proxy } as Record<ImageRole, BuiltImage>;
}

/** Builds what a server with the `held` images lacks. */
export async function buildMissing(held: ImageView[], request: PushRequest): Promise<BuiltImage[]> {
  // Later builds use the last rebuild's time too, or the builder's cache would give them the older packages again.
  const timeFile = join(cacheDirectory(), 'images', 'rebuilt');
  if (request.rebuild)
    await writeAtomically(timeFile, new Date().toISOString().replace(/\D/g, '').slice(0, 14));
  const rebuilt = (await unlessMissing(readFile(timeFile, 'utf8'))) ?? '';

  const tags = { node: await tagOf('node'), proxy: await tagOf('proxy') };
  const images = imageRole.options
    .flatMap((role) => planPush(request, { role, tag: tags[role], native: NATIVE, rebuilt }, held))
    .map((image) => ({ ...image, archive: archiveOf(image) }));

  for (const architecture of new Set(images.map((image) => image.architecture))) {
    const missing = images.filter(
      (image) => image.architecture === architecture && !existsSync(image.archive),
    );
    if (missing.length === 0) continue;
    await withBuilder(
      async (builder) => {
        say(`Building the ${missing.map(({ role }) => role).join(' and ')} image for linux/${architecture}`);
        // One after the other, so that the second takes their common layers from the builder's cache.
        for (const image of missing) await build(image, builder, rebuilt);
        for (const { tag, archive } of missing) await packImage(builder.docker, tag, archive);
      },
      { architecture, pull: request.rebuild },
    );
  }
  return images;
}

function archiveOf({ role, architecture, tag }: ImageBuild): string {
  const folder = architecture === NATIVE ? role : `${role}-${architecture}`;
  return join(cacheDirectory(), 'images', folder, `beachhead-${role}-${tag.replace(/.*:/, '')}.tar`);
}

async function build(
  { role, architecture, tag }: ImageBuild,
  builder: Builder,
  rebuilt: string,
): Promise<void> {
  const context = await mkdtemp(join(tmpdir(), 'beachhead-image-'));
  try {
    // The classic builder makes every stage before its target, so the proxy's needs the node's files too.
    const files = new Map([
      ...(await contextOf('node', architecture)),
      ...(await contextOf(role, architecture)),
    ]);
    for (const [name, path] of files) await cp(path, join(context, name));
    const options = [...builder.options, '--build-arg', `REBUILT=${rebuilt}`, '--target', role, '--tag', tag];
    await runProgram([...builder.docker, 'build', ...options, context]);
  } catch (error) {
    if (architecture === NATIVE) throw error;
    throw new BeachheadError(
      'Misconfigured',
      `${messageOf(error)}\nA build for linux/${architecture} on this machine needs an emulator, such as the package qemu-user-static.`,
    );
  } finally {
    await rm(context, { recursive: true });
  }
}
