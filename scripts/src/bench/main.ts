/** `npm run bench [-- NAME...]`: each part beside its baselines, in one run. */
import { cpus } from 'node:os';
import { table } from '../../../cli/output';
import { runToExit } from '../../../workers/entry';
import { down } from '../lab';
import { measureBootFiles } from './boot';
import { measureCache } from './cache';
import { meets, type Figure } from './figures';
import { measureListing } from './listing';
import { measureRecovery } from './recovery';
import { measureStart } from './start';
import { measureSweep } from './sweep';

const BENCHMARKS: Partial<Record<string, () => Promise<Figure[]>>> = {
  cache: measureCache,
  boot: measureBootFiles,
  sweep: measureSweep,
  recovery: measureRecovery,
  listing: measureListing,
  start: measureStart,
};

runToExit(async () => {
  const [all, named] = [Object.keys(BENCHMARKS), process.argv.slice(2)];
  const figures: Figure[] = [];
  for (const name of named.length > 0 ? named : all) {
    const measure = BENCHMARKS[name];
    if (!measure) throw new Error(`There is no benchmark named ${name}. They are: ${all.join(', ')}.`);
    figures.push(...(await measure().finally(down)));
  }

  const rows = figures.map((each) => [
    each.what.replace(/^ +/, '… '),
    each.value.toFixed(each.value < 50 ? 2 : 0),
    each.target ? `${each.target.join(' ')}${meets(each) ? '' : ': MISSED'}` : '',
  ]);
  console.log(
    `${cpus().length} × ${cpus()[0]?.model ?? ''}\n\n${table(['FIGURE', 'VALUE', 'TARGET'], rows)}`,
  );
  if (!figures.every(meets)) throw new Error('A target was missed.');
});
