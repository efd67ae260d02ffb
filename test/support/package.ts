import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../adapters/system/installation';
import { outcomeOf, scratch, succeeded } from './shell';

/**
 * A user's project with what `npm pack` makes of this build. Its dependencies are links to the checkout's, and not
 * bundled, which would take minutes. test/slow/installed.test.ts installs the whole package.
 */
export async function projectWithPackage(): Promise<string> {
  const [staged, project] = [scratch(), scratch()];
  const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  for (const folder of ['dist', 'docs', 'infra'])
    cpSync(join(ROOT, folder), join(staged, folder), { recursive: true });
  // npm would build it again.
  writeFileSync(
    join(staged, 'package.json'),
    JSON.stringify({ ...manifest, scripts: {}, bundleDependencies: [] }),
  );

  const modules = join(project, 'node_modules');
  mkdirSync(join(modules, 'beachhead'), { recursive: true });
  const script = 'cd "$0"; tar -xf "$(npm pack --silent --offline)" --strip-components 1 -C "$1"';
  succeeded(await outcomeOf(['sh', '-ec', script, staged, join(modules, 'beachhead')]));
  for (const name of [...Object.keys(manifest.dependencies), '@types/node']) {
    mkdirSync(join(modules, name, '..'), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules', name), join(modules, name));
  }
  return project;
}
