import { spawn } from 'node:child_process';
import { createWriteStream } from 'node:fs';
import { mkdir, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { createGzip } from 'node:zlib';
import { endOf } from '../../../adapters/system/programs';

/** Saves images to `archive`. Its folder is emptied first, so that old archives do not pile up. */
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
  if (save.exitCode !== 0) throw new Error(`Saving ${tags.join(' and ')} ended with ${how}`);
  await rename(`${archive}.part`, archive);
}
