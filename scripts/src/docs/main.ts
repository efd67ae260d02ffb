/** `npm run docs`, and the two checks of the manual that the unit tests run. */
import { Command } from 'commander';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ROOT } from '../../../adapters/system/installation';
import { say } from '../../../adapters/system/progress';
import { runToExit } from '../../../workers/entry';
import { brokenLinks } from './links';
import { stalePages } from './pages';

function failOn(faults: string[]): void {
  if (faults.length > 0) throw new Error(faults.join('\n'));
}

const docs = new Command('docs');

docs
  .command('write')
  .description('bring the generated sections up to date')
  .action(async () => {
    for (const { path, text } of await stalePages()) {
      await writeFile(join(ROOT, path), text);
      say(`Wrote ${path}`);
    }
  });

docs
  .command('check-pages')
  .description('fail if a generated section is out of date')
  .action(async () => {
    failOn((await stalePages()).map(({ path }) => `${path} is out of date. Run "npm run docs".`));
  });

docs
  .command('check-links')
  .description('fail if a link leads to no file or heading')
  .action(() => {
    failOn(brokenLinks());
  });

runToExit(async () => {
  await docs.parseAsync();
});
