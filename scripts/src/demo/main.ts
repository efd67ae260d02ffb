/** `npm run demo`: the main job, step by step, with as much of it as this machine can run. */
import { Command } from 'commander';
import { join } from 'node:path';
import { runProgram } from '../../../adapters/system/programs';
import { fired, terminationSignal } from '../../../adapters/system/waiting';
import { runToExit } from '../../../workers/entry';
import { labObstacle } from '../lab';
import { aptInstallScript, packageRequests, SAMPLE_PACKAGE } from '../sample-parent';
import { labStage } from './lab-stage';
import { findOwnEngine, localStage } from './local-stage';
import { heading, perform, type Stage } from './stage';

async function chooseStage(): Promise<Stage> {
  const noLab = await labObstacle();
  if (noLab === undefined) {
    console.log(
      'Using the lab: a hub and three hosts in namespaces of their own, with real Docker, Temporal and S3.',
    );
    return labStage();
  }
  console.log(`Not using the lab: ${noLab}.`);
  const engine = await findOwnEngine();
  if (typeof engine === 'string') {
    console.log(`Not using an engine: ${engine}.`);
    return localStage(undefined);
  }
  console.log('Using your own Docker engine as the node, on unprivileged ports.');
  return localStage(engine);
}

function operator(stage: Stage): (...words: string[]) => Promise<string> {
  return (...words) => perform(['beachhead', ...words], stage.beachhead(words));
}

async function runMainJob(stage: Stage, site: NonNullable<Stage['site']>): Promise<void> {
  const beachhead = operator(stage);
  if (site.archives.length > 0) {
    heading('The server gets the images that sites will run');
    await beachhead('image', 'push', ...site.archives);
  }

  heading('A bare host joins with one pasted line');
  const line = await beachhead('node', 'add', 'n1');
  // Through standard input, as a paste would, so that the secret is in no process's arguments.
  await perform('# that line, pasted on n1', site.onHost('sh'), `${line}\n`);
  await beachhead('node', 'wait', 'n1');

  heading('Adding an FQDN puts a proxy there');
  await beachhead('proxy', 'add', stage.fqdn, ...stage.proxyFlags);
  await beachhead('node', 'status', 'n1');

  heading('Two clients install a package through it, over verified TLS');
  const servingCa = await runProgram(stage.beachhead(['cert', 'root', 'serving']));
  for (const client of [1, 2] as const) {
    const shown = `apt-get install ${SAMPLE_PACKAGE} && ${SAMPLE_PACKAGE}   # client ${client}, from ${site.proxyUrl}`;
    await perform(shown, site.onClient(client, aptInstallScript(site.proxyUrl)), servingCa);
  }
  const requests = await packageRequests(stage.parentFolder);
  if (requests !== 1)
    throw new Error(`The parent was asked for the package ${requests} times, and should have been once.`);
  console.log('\nTwo installs, and the parent sent the package once.');
}

async function runWithoutEngine(stage: Stage): Promise<void> {
  const beachhead = operator(stage);
  heading("Adding an FQDN makes the proxy's certificate and configuration");
  await beachhead('proxy', 'add', stage.fqdn, ...stage.proxyFlags);
  const tarball = join(stage.parentFolder, '..', 'proxy.tar.gz');
  await beachhead('proxy', 'config', stage.fqdn, '-o', tarball);
  const list = ['tar', '-tzf', tarball];
  await perform(list, list);
  console.log(
    '\nLeft out, for want of an engine: joining a host, starting the proxy, and installing a package through it.',
  );
}

runToExit(async () => {
  const { keep } = new Command('npm run demo --')
    .option('--keep', 'leave it up to explore')
    .parse()
    .opts<{ keep?: boolean }>();
  // npm takes "npm run demo --keep" for a setting of its own, and passes it on in this variable.
  const kept = keep ?? process.env.npm_config_keep === 'true';
  const stage = await chooseStage();
  const interrupted = fired(terminationSignal()).then(() => Promise.reject(new Error('Interrupted.')));
  try {
    await Promise.race([stage.site ? runMainJob(stage, stage.site) : runWithoutEngine(stage), interrupted]);
  } finally {
    if (kept) console.log(`\n${stage.instructions}`);
    else await stage.tearDown();
  }
  if (!kept) console.log('All is cleared away. "npm run demo -- --keep" leaves it up to explore.');
});
