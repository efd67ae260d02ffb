import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { DIST } from '../../adapters/system/installation';

/** In a process of its own, because jest cannot load the ES modules of prettier and the slugger. */
function check(name: string) {
  const { status, stderr } = spawnSync(process.execPath, [join(DIST, 'scripts/src/docs/main.js'), name], {
    encoding: 'utf8',
  });
  return { status, faults: status === 0 ? [] : stderr.trim().split('\n') };
}

test('the generated sections of the manual match the code', () => {
  expect(check('check-pages')).toEqual({ status: 0, faults: [] });
});

test('every link, and every page that the code names, leads to a file and a heading that exist', () => {
  expect(check('check-links')).toEqual({ status: 0, faults: [] });
});
