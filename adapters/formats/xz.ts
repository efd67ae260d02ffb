/** The xz program. Node has no codec that packs programs as tightly, and a joining host has no Node yet. */
import { rename } from 'node:fs/promises';
import { findOnPath, runProgram } from '../system/programs';

export function hasXz(): boolean {
  return findOnPath('xz') !== undefined;
}

/** Writes `${path}.xz`. Unpacking it takes 17 MiB of memory. */
export async function packXz(path: string, architecture: string): Promise<void> {
  // The filter for arm64's programs is newer than the xz of many hosts.
  const filter = architecture === 'amd64' ? ['--x86'] : [];
  await runProgram([
    'xz',
    '--keep',
    '--force',
    '--threads=0',
    ...filter,
    '--lzma2=preset=4,dict=16MiB',
    path,
  ]);
}

/** Replaces the packed file with `path`. */
export async function unpackXz(packed: string, path: string): Promise<void> {
  await rename(packed, `${path}.xz`);
  await runProgram(['xz', '--decompress', '--force', '--threads=1', `${path}.xz`]);
}
