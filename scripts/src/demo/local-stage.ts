import { spawn } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { networkInterfaces, tmpdir } from 'node:os';
import { join } from 'node:path';
import { ensureImages } from '../../../adapters/engine/image-build';
import { CLI, DIST } from '../../../adapters/system/installation';
import { freePort } from '../../../adapters/system/ports';
import { endOf, runProgram } from '../../../adapters/system/programs';
import { say } from '../../../adapters/system/progress';
import { LABEL } from '../../../model/sites/engine';
import { startLocalServer } from '../local-server';
import { createSampleParent } from '../sample-parent';
import type { Stage } from './stage';

const FQDN = 'proxy.demo.test';

export interface OwnEngine {
  /** As DOCKER_HOST would name it. */
  endpoint: string;
  /** Where its containers reach this machine. */
  address: string;
}

/** The user's own engine, or why the demo cannot use one. */
export async function findOwnEngine(): Promise<OwnEngine | string> {
  const info = await runProgram(['docker', 'info', '-f', '{{.OperatingSystem}} {{.SecurityOptions}}']).catch(
    () => undefined,
  );
  const ours = await runProgram(['docker', 'ps', '-aq', '--filter', `label=${LABEL.role}`]).catch(
    () => undefined,
  );
  if (info === undefined || ours === undefined) return 'no Docker engine answers';
  if (ours !== '') return 'this engine already runs a Beachhead node, which joining would take over';
  const endpoint =
    process.env.DOCKER_HOST ??
    (await runProgram(['docker', 'context', 'inspect', '-f', '{{.Endpoints.docker.Host}}'])).trim();
  if (!endpoint.startsWith('unix://')) return 'the Docker engine is on another machine';
  if (process.platform === 'linux' && !/Docker Desktop|rootless/.test(info))
    return { endpoint, address: '127.0.0.1' };

  // These engines have a loopback of their own.
  const outward = Object.values(networkInterfaces())
    .flat()
    .find((each) => each?.family === 'IPv4' && !each.internal);
  return outward ? { endpoint, address: outward.address } : 'the Docker engine has no route to this machine';
}

/** A server on the embedded defaults. With an engine, this machine is also the node, on unprivileged ports. */
export async function localStage(engine: OwnEngine | undefined): Promise<Stage> {
  const images = engine && (await ensureImages());
  const address = engine?.address ?? '127.0.0.1';
  const folder = await mkdtemp(join(tmpdir(), 'beachhead-demo-'));
  const data = join(folder, 'server');
  const parentFolder = join(folder, 'parent');

  say('Starting the server');
  const server = await startLocalServer(data, ['--gateway', `${address}:0`]);
  await createSampleParent(parentFolder, [address]);
  const parentAddress = `${address}:${await freePort()}`;
  const parentProgram = join(DIST, 'scripts/src/serve-parent.js');
  const parent = spawn(process.execPath, [parentProgram, parentFolder, `http://${parentAddress}`], {
    stdio: 'ignore',
  });

  const cli = (words: string[], ...variables: string[]): string[] => [
    ...['env', '-u', 'BEACHHEAD_URL', '-u', 'BEACHHEAD_TOKEN', `BEACHHEAD_DATA=${data}`, ...variables],
    ...[process.execPath, CLI, ...words],
  ];
  const stage: Stage = {
    beachhead: (words) => cli(words),
    parentFolder,
    fqdn: FQDN,
    proxyFlags: ['--server', `http://${parentAddress}`],
    instructions: [
      `API:          ${server.info.api}`,
      `Temporal UI:  ${server.info.temporalUi ?? ''}`,
      `Sign in with: the token in ${server.info.tokenFile}`,
      `Try:          BEACHHEAD_DATA=${data} npx beachhead proxy list`,
      `End it with:  ${engine ? 'npx beachhead uninstall; ' : ''}kill ${String(server.child.pid)} ${String(parent.pid)}`,
    ].join('\n'),
    tearDown: async () => {
      const running = [server.child, parent].filter(
        (child) => child.exitCode === null && child.signalCode === null,
      );
      for (const child of running) child.kill();
      await Promise.all(running.map(endOf));
      if (engine) await runProgram(cli(['uninstall', '--keep-images'], `DOCKER_HOST=${engine.endpoint}`));
      await rm(folder, { recursive: true, force: true });
    },
  };
  if (!images) return stage;

  const http = String(await freePort(8080));
  const https = String(await freePort(8443));
  const client = [
    'docker',
    'run',
    '--rm',
    '-i',
    '--network',
    'host',
    '--add-host',
    `${FQDN}:127.0.0.1`,
    '--entrypoint',
    'sh',
  ];
  return {
    ...stage,
    proxyFlags: [...stage.proxyFlags, '--node', 'n1', '--http-port', http, '--https-port', https],
    site: {
      archives: [images.node.archive, images.proxy.archive],
      proxyUrl: `https://${FQDN}:${https}`,
      onHost: (script) => ['sh', '-c', script],
      // The proxy's image is a Debian system that is sure to be here.
      onClient: (_, script) => [...client, images.proxy.tag, '-c', script],
    },
  };
}
