/** Release 1, built from this repository's history by its own scripts, and kept in the cache. */
import { mkdir, readFile, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { cacheDirectory } from '../../adapters/system/files';
import { ROOT } from '../../adapters/system/installation';
import { runProgram } from '../../adapters/system/programs';
import { say } from '../../adapters/system/progress';
import { prepared } from '../../scripts/src/tools';

const COMMIT = '4d2535112dee2ab751e692fa0481c6a85e1891a2';

/** Returns the paths of its CLI and of its images' archives. */
export async function buildRelease1() {
  const folder = await prepared(`release-${COMMIT.slice(0, 7)}`, async (folder) => {
    await runProgram(['git', '-C', ROOT, 'cat-file', '-e', `${COMMIT}^{commit}`]).catch((cause) => {
      throw new Error(
        `This test builds release 1 from commit ${COMMIT}, which ${ROOT} does not have. ` +
          'Use a clone with history; in a shallow one, run "git fetch --unshallow".',
        { cause },
      );
    });
    say(`Building release 1 in ${folder}`);
    const script = 'git -C "$0" archive "$1" | tar -x; scripts/bootstrap';
    await runProgram(['env', '--chdir', folder, 'bash', '-eo', 'pipefail', '-c', script, ROOT, COMMIT]);
    await writeFile(join(folder, 'archives'), await buildImages(folder));
  });
  const archives = (await readFile(join(folder, 'archives'), 'utf8')).trim().split('\n');
  return { cli: join(folder, 'dist/cli/main.js'), archives };
}

/** In a cache of their own, or they and today's would replace each other. The tools and the base image are shared. */
async function buildImages(folder: string) {
  const cache = join(folder, 'cache');
  await mkdir(join(cache, 'beachhead'), { recursive: true });
  for (const shared of ['tools', 'builder']) {
    await mkdir(join(cacheDirectory(), shared), { recursive: true });
    await symlink(join(cacheDirectory(), shared), join(cache, 'beachhead', shared));
  }
  const program = join(folder, 'dist/scripts/src/print-images.js');
  return runProgram(['env', `XDG_CACHE_HOME=${cache}`, process.execPath, program]);
}
