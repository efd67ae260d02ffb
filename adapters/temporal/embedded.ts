import { BeachheadError } from '../../model/errors';
import { SECOND } from '../../model/quantities';
import type { Log } from '../log';
import { freePort } from '../ports';
import { SupervisedChild } from '../supervised-child';
import { pollFor } from '../waiting';

export const TUNING = [
  // Together these cut a workflow's latency to about a third of the dev server's default.
  'matching.numTaskqueueReadPartitions=1',
  'matching.numTaskqueueWritePartitions=1',
  'history.transferProcessorMaxPollRPS=1000',
  // The server's own steps then skip the task queue.
  'system.enableActivityEagerExecution=true',
  // A site worker keeps two polls open, and the default allows 1,200.
  'frontend.namespaceCount=10000',
].flatMap((value) => ['--dynamic-config-value', value]);

export interface EmbeddedTemporal {
  address: string;
  uiUrl: string;
  stop: () => Promise<void>;
}

type Options = Record<'program' | 'database' | 'namespace', string>;

/** Supervises a dev server. It has no authentication, so it never leaves loopback. */
export async function startEmbeddedTemporal(options: Options, log: Log): Promise<EmbeddedTemporal> {
  const usual = { grpc: await freePort(7233), ui: await freePort(8233) };
  // Another server that is starting may take a port between our look and Temporal's start.
  return startOn(usual, options, log).catch(async () =>
    startOn({ grpc: await freePort(), ui: await freePort() }, options, log),
  );
}

async function startOn(
  ports: { grpc: number; ui: number },
  { program, database, namespace }: Options,
  log: Log,
): Promise<EmbeddedTemporal> {
  // An answer on the usual port might come from another fleet's Temporal. This port is ours alone.
  const ownPort = await freePort();
  const command = [
    ...[program, 'server', 'start-dev', '--ip', '127.0.0.1', '--http-port', String(ownPort)],
    ...['--port', String(ports.grpc), '--ui-port', String(ports.ui)],
    ...['--namespace', namespace, '--db-filename', database, '--sqlite-pragma', 'journal_mode=WAL'],
    ...TUNING,
  ];
  const child = new SupervisedChild(command, log);
  const stop = (): Promise<void> => child.stop('SIGTERM', 10 * SECOND);

  const ready = async (): Promise<true | undefined> => {
    const up = await answers(
      `http://127.0.0.1:${ownPort}/api/v1/namespaces/${encodeURIComponent(namespace)}`,
    );
    if (child.deaths > 0) throw new Error('It has ended');
    return up || undefined;
  };
  try {
    await pollFor(ready, 100, AbortSignal.timeout(90 * SECOND));
  } catch {
    await stop();
    throw new BeachheadError(
      'Misconfigured',
      `The embedded Temporal (${program}) did not start: ${child.lastWords}`,
    );
  }
  return { address: `127.0.0.1:${ports.grpc}`, uiUrl: `http://127.0.0.1:${ports.ui}`, stop };
}

async function answers(url: string): Promise<boolean> {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(2 * SECOND) });
    await response.arrayBuffer();
    return response.ok;
  } catch {
    return false;
  }
}
