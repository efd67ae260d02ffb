/** `npm run bench [-- NAME...]`: each part beside its baselines, in one run. */
import { cpus } from 'node:os';
import { table } from '../../../cli/output';
import { runToExit } from '../../../workers/entry';
import { down } from '../lab';
import { measureBootFiles } from './boot';
import { measureCache } from './cache';
import { measureDrops } from './drops';
import { meets, type Figure } from './figures';
import { measureFleetFiles } from './fleet-file';
import { measureIdleNode } from './idle';
import { measureLink } from './link';
import { measureListing } from './listing';
import { measureOnboarding } from './onboarding';
import { measureProxyMemory } from './proxy-memory';
import { measureRecovery } from './recovery';
import { measureRegistry } from './registry';
import { measureSites } from './sites';
import { measureStart } from './start';
import { measureSweep } from './sweep';
import { measureTarballs } from './tarballs';
import { measureTunnel } from './tunnel';

type Benchmark = () => Promise<Figure[]>;

/** Takes the lab down after a benchmark that used it. Benchmarks that need no lab leave a running one alone. */
function inLab(measure: Benchmark): Benchmark {
  return () => measure().finally(down);
}

const BENCHMARKS: Record<string, Benchmark> = {
  cache: inLab(measureCache),
  registry: inLab(measureRegistry),
  memory: inLab(measureProxyMemory),
  boot: inLab(measureBootFiles),
  link: inLab(measureLink),
  drops: inLab(measureDrops),
  sweep: measureSweep,
  recovery: inLab(measureRecovery),
  listing: measureListing,
  files: measureFleetFiles,
  start: measureStart,
  onboarding: inLab(measureOnboarding),
  tarballs: measureTarballs,
  sites: measureSites,
  tunnel: inLab(measureTunnel),
  idle: inLab(measureIdleNode),
};

runToExit(async () => {
  const all = Object.keys(BENCHMARKS);
  const named = process.argv.slice(2);
  const unknown = named.find((name) => !all.includes(name));
  if (unknown !== undefined)
    throw new Error(`There is no benchmark named ${unknown}. They are: ${all.join(', ')}.`);

  console.log(`${cpus().length} × ${cpus()[0]?.model ?? ''}`);
  let missed = false;
  for (const [name, measure] of Object.entries(BENCHMARKS)) {
    if (named.length > 0 && !named.includes(name)) continue;
    const figures = await measure();
    console.log(`\n${table([name.toUpperCase(), 'VALUE', 'TARGET'], figures.map(rowOf))}`);
    missed ||= !figures.every(meets);
  }
  if (missed) throw new Error('A target was missed.');
});

function rowOf(figure: Figure): string[] {
  const { what, value, target } = figure;
  return [
    what.replace(/^ +/, '… '),
    value.toFixed(value < 50 ? 2 : 0),
    target ? `${target.join(' ')}${meets(figure) ? '' : ': MISSED'}` : '',
  ];
}
