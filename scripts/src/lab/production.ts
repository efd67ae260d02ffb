/** Builds the images that the Compose set-up needs, since the lab reaches no registry. */
import { cp, mkdtemp, readFile, rename, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parse } from 'yaml';
import { NODE_PACKAGE, withBuilder } from '../../../adapters/engine/image-builder';
import { condaPackage } from '../../../adapters/system/conda';
import { cacheDirectory } from '../../../adapters/system/files';
import { ROOT } from '../../../adapters/system/installation';
import { findOnPath, runProgram } from '../../../adapters/system/programs';
import { say } from '../../../adapters/system/progress';
import { garageProgram, prepared, temporalProgram } from '../tools';
import { LAB_SOURCES } from './host';
import { saveArchive } from './saved-images';

const STAND_IN_BASE = 'localhost/beachhead-lab-node';

/** The stage of production.Dockerfile that stands in for each service's image. The UI is left out. */
const STAGES = { postgres: 'postgres', temporal: 'server', 'temporal-schema': 'admin-tools', s3: 'garage' };

/** Returns an archive with the server's real image and the stand-ins. */
export async function prepareProduction(): Promise<string> {
  const compose = await readFile(join(ROOT, 'infra/production/compose.yaml'), 'utf8');
  const { services } = parse(compose, { merge: true }) as { services: Record<string, { image: string }> };
  const imageOf = (service: string): string => services[service]?.image ?? '';
  const temporal = await temporalServer(imageOf('temporal').replace(/.*:/, ''));

  const context = await mkdtemp(join(tmpdir(), 'beachhead-production-'));
  const files = {
    Dockerfile: join(LAB_SOURCES, 'production.Dockerfile'),
    npm: join(await condaPackage(NODE_PACKAGE, say), 'lib/node_modules/npm'),
    'ca-certificates.crt': '/etc/ssl/certs/ca-certificates.crt',
    temporal: await temporalProgram(),
    garage: await garageProgram(),
    '.': temporal,
  };
  for (const [name, path] of Object.entries(files))
    await cp(path, join(context, name), { recursive: true, dereference: true });

  const archive = join(cacheDirectory(), 'production', 'images.tar.gz');
  const standIns = Object.entries(STAGES).map(([service, stage]) => ({ stage, tag: imageOf(service) }));
  const tags = [imageOf('server-1'), ...standIns.map(({ tag }) => tag)];
  say("Building the production set-up's images");
  await withBuilder(async ({ docker, options }) => {
    const build = (...words: string[]): Promise<string> =>
      runProgram([...docker, 'build', ...options, ...words]);
    for (const { stage, tag } of [{ stage: 'node', tag: STAND_IN_BASE }, ...standIns])
      await build('--target', stage, '--tag', tag, context);
    const file = join(ROOT, 'infra/server.Dockerfile');
    await build('--build-arg', `BASE=${STAND_IN_BASE}`, '--file', file, '--tag', imageOf('server-1'), ROOT);
    await saveArchive(docker, tags, archive);
    // The engine may be the user's own, where these names must not come to mean a stand-in.
    await runProgram([...docker, 'rmi', '--no-prune', ...tags]);
  }).finally(() => rm(context, { recursive: true }));
  return archive;
}

/** Returns a folder with Temporal's server, its SQL tool and its schemas. No package has them, so they are compiled. */
function temporalServer(version: string): Promise<string> {
  return prepared(`temporal-server-${version}`, async (folder) => {
    const go = findOnPath('go') ?? join(await condaPackage('go-nocgo=1', say), 'bin', 'go');
    say(`Compiling Temporal ${version} into ${folder}, which takes about ten minutes`);
    const module = 'go.temporal.io/server';
    for (const [path, name] of Object.entries({
      server: 'temporal-server',
      'tools/sql': 'temporal-sql-tool',
    })) {
      await runProgram([
        'env',
        `GOBIN=${folder}`,
        'CGO_ENABLED=0',
        go,
        'install',
        `${module}/cmd/${path}@v${version}`,
      ]);
      await rename(join(folder, path.replace(/.*\//, '')), join(folder, name));
    }
    const modules = (await runProgram([go, 'env', 'GOMODCACHE'])).trim();
    await cp(join(modules, `${module}@v${version}`, 'schema/postgresql'), join(folder, 'schema/postgresql'), {
      recursive: true,
    });
  });
}
