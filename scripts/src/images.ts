/** Builds the two images into archives that `beachhead image push` takes. They are cached by content. */
import { spawn } from 'node:child_process';
import { createWriteStream, existsSync } from 'node:fs';
import { mkdir, readdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { sha256, sha256OfFile } from '../../adapters/digest';
import { cacheDirectory } from '../../adapters/files';
import { endOf, runProgram } from '../../adapters/programs';
import type { ImageRole } from '../../model/image';
import { VERSION } from '../../model/version';
import { withBuilder, type Builder } from './builder';
import { IMAGE_CONTEXT, say } from './checkout';

export interface BuiltImage {
  role: ImageRole;
  tag: string;
  archive: string;
}

export async function ensureImages(): Promise<Record<ImageRole, BuiltImage>> {
  const [node, proxy] = [await planImage('node'), await planImage('proxy')];
  const missing = [node, proxy].filter(({ archive }) => !existsSync(archive));
  if (missing.length > 0) {
    await withBuilder(async (builder) => {
      say(`Building the ${missing.map(({ role }) => role).join(' and ')} image`);
      await Promise.all(missing.map((image) => build(image, builder)));
    });
  }
  return { node, proxy };
}

async function planImage(role: ImageRole): Promise<BuiltImage> {
  const inputs = await readdir(IMAGE_CONTEXT, { recursive: true });
  const own = inputs.filter(
    (name) =>
      name === 'Dockerfile' ||
      (name.includes('.') && [role, 'releases'].some((part) => name.startsWith(part))),
  );
  const digests = await Promise.all(own.sort().map((name) => sha256OfFile(join(IMAGE_CONTEXT, name))));
  const version = `${VERSION}-${sha256(digests.join()).slice(0, 12)}`;
  return {
    role,
    // With "localhost/", no engine ever looks for this name in a public registry.
    tag: `localhost/beachhead-${role}:${version}`,
    archive: join(cacheDirectory(), 'images', role, `beachhead-${role}-${version}.tar.gz`),
  };
}

async function build({ role, tag, archive }: BuiltImage, { docker, options }: Builder): Promise<void> {
  await runProgram([...docker, 'build', ...options, '--target', role, '--tag', tag, IMAGE_CONTEXT]);
  await saveArchive(docker, [tag], archive);
}

/** The archive replaces all that its folder held, so only the newest is kept. */
export async function saveArchive(
  [program = '', ...words]: string[],
  tags: string[],
  archive: string,
): Promise<void> {
  await rm(join(archive, '..'), { recursive: true, force: true });
  await mkdir(join(archive, '..'), { recursive: true });
  const save = spawn(program, [...words, 'save', ...tags], { stdio: ['ignore', 'pipe', 'inherit'] });
  const [how] = await Promise.all([
    endOf(save),
    pipeline(save.stdout, createGzip(), createWriteStream(`${archive}.part`)),
  ]);
  if (save.exitCode !== 0) throw new Error(`docker save ended with ${how}`);
  await rename(`${archive}.part`, archive);
}
