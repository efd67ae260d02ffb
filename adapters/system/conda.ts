import { existsSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { BeachheadError } from '../../model/errors';
import { cacheDirectory } from './files';
import { findOnPath, runProgram } from './programs';

export const CONDA_CLIENTS = ['micromamba', 'mamba', 'conda'];

/** Installs one conda-forge package, given as NAME=VERSION, into the cache once. Returns its prefix. */
export async function condaPackage(spec: string, announce: (message: string) => void): Promise<string> {
  const prefix = join(cacheDirectory(), 'tools', spec.replace('=', '-'));
  const finished = join(prefix, '.installed');
  if (existsSync(finished)) return prefix;

  const client = CONDA_CLIENTS.map(findOnPath).find(Boolean);
  if (client === undefined) {
    throw new BeachheadError(
      'Misconfigured',
      `None of ${CONDA_CLIENTS.join(', ')} is on PATH to install ${spec}.`,
    );
  }
  announce(`Installing ${spec} from conda-forge into ${prefix}`);
  await rm(prefix, { recursive: true, force: true });
  await runProgram([client, 'create', '-qy', '-p', prefix, '--override-channels', '-c', 'conda-forge', spec]);
  await writeFile(finished, '');
  return prefix;
}

export function hasCondaClient(): boolean {
  return CONDA_CLIENTS.some((client) => findOnPath(client));
}
