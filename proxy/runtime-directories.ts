/** What root does at each start so that no service needs to be root. */
import { chmod, chown, lchown, lstat, mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { unlessMissing, writeAtomically } from '../adapters/system/files';
import { runProgram } from '../adapters/system/programs';
import { BeachheadError, messageOf } from '../model/errors';
import { PROXY_CACHE_DIRECTORY, PROXY_LOG_DIRECTORY } from '../model/proxies/files';
import { BOOT_DIRECTORY, CACHE, FILES, RUN, RUN_DIRECTORY, USERS } from './layout';

export async function prepareRuntimeDirectories(): Promise<void> {
  if (process.getuid?.() !== 0) {
    throw new BeachheadError(
      'Misconfigured',
      'The container must start as root, to make its volumes its own. Its services then run as other users.',
    );
  }
  await mkdir(RUN_DIRECTORY, { recursive: true, mode: 0o755 });
  await freshFolder(RUN.web, 0o700, USERS.web);
  await freshFolder(RUN.salt, 0o700, USERS.salt);
  await freshFolder(RUN.ssh, 0o700, USERS.ssh);
  await freshFolder(RUN.worker, 0o700, USERS.worker);
  await freshFolder(RUN.control, 0o750, USERS.web, USERS.worker);
  await freshFolder(RUN.notes, 0o755, 0);
  for (const note of [FILES.saltNote, FILES.saltFault]) {
    await writeFile(note, '');
    await chown(note, USERS.salt, USERS.salt);
  }

  // Earlier versions had nginx's own cache here, which nothing reads now.
  await rm(join(PROXY_CACHE_DIRECTORY, 'packages'), { recursive: true, force: true });
  await takeOver(PROXY_CACHE_DIRECTORY, 0, 0o755, ['-maxdepth', '0']);
  for (const folder of [...Object.values(CACHE), PROXY_LOG_DIRECTORY])
    await takeOver(folder, USERS.web, 0o700);
  await takeOver(BOOT_DIRECTORY, USERS.worker, 0o755);
  await takeOver(dirname(FILES.tlsKept), USERS.worker, 0o700);
  await takeOver(dirname(FILES.lastSaltMaster), USERS.salt, 0o700);
}

export async function handOver(path: string, content: string, user: number): Promise<void> {
  // Change the owner before the rename, since the service may read the file as soon as it appears.
  const next = `${path}.next`;
  await writeAtomically(next, content);
  await lchown(next, user, user);
  await rename(next, path);
}

async function freshFolder(path: string, mode: number, user: number, group = user): Promise<void> {
  await rm(path, { recursive: true, force: true });
  await mkdir(path);
  await chmod(path, mode);
  await chown(path, user, group);
}

/** Makes `user` the owner, since a volume may be new, restored or copied from another host. Never follows symlinks. */
async function takeOver(volume: string, user: number, mode: number, reach: string[] = []): Promise<void> {
  try {
    if ((await unlessMissing(lstat(volume)))?.isDirectory() === false) await rm(volume);
    await mkdir(volume, { recursive: true });
    const chown = ['chown', '-h', `${user}:${user}`];
    await runProgram(['find', volume, ...reach, '!', '-uid', String(user), '-exec', ...chown, '{}', '+']);
    await chmod(volume, mode);
  } catch (error) {
    throw new BeachheadError(
      'Misconfigured',
      `Cannot take over ${volume}, which must be a writable volume: ${messageOf(error)}`,
    );
  }
}
