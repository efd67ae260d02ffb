import { chmod, mkdir, open, rm } from 'node:fs/promises';
import type { NetConnectOpts } from 'node:net';
import { BeachheadError } from '../../model/errors';
import { TEMPORAL_UI_PATH } from '../../model/fleet/temporal-calls';
import { DAY, SECOND } from '../../model/values/quantities';
import { unlessMissing } from '../system/files';
import { exchange } from '../system/http-exchange';
import type { Log } from '../system/log';
import { freePort, tryPort } from '../system/ports';
import { SupervisedChild } from '../system/supervised-child';
import { pollFor } from '../system/waiting';
import { isolated, type Isolation } from './isolation';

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

/** The development server's own default is one day. */
export const HISTORY_RETENTION = 30 * DAY;

/** Temporal's default ports. It listens on them inside its network namespace, and the server offers them outside. */
export const USUAL_PORTS = { grpc: 7233, ui: 8233 };

/** Browsers connect to none of these ("bad ports" in the Fetch standard), so no web page can. */
const PORTS_THAT_BROWSERS_REFUSE = [
  6665, 6666, 6667, 6668, 6669, 6697, 6566, 10080, 3659, 4045, 1719, 1720, 1723,
];

/** Neither endpoint authenticates its callers. */
export interface EmbeddedTemporal {
  grpc: NetConnectOpts;
  ui: NetConnectOpts;
  stop: () => Promise<void>;
}

interface Options extends Record<'program' | 'database' | 'namespace' | 'socketFolder', string> {
  /** Without it, every user of the machine can reach Temporal. */
  isolation: Isolation | undefined;
}

/** Supervises a dev server. */
export async function startEmbeddedTemporal(options: Options, log: Log): Promise<EmbeddedTemporal> {
  // Histories must stay private even if the operator made the data directory readable by others.
  for (const suffix of ['', '-wal', '-shm']) await unlessMissing(chmod(options.database + suffix, 0o600));
  if (options.isolation) return startIsolated(options.isolation, options, log);
  log.warn('Every user of this machine can control the fleet, as temporal.trustLocalUsers allows');
  // Try twice: another server that is starting may take a port between our check and Temporal's start.
  return startOnLoopback(options, log).catch(() => startOnLoopback(options, log));
}

async function startIsolated(isolation: Isolation, options: Options, log: Log): Promise<EmbeddedTemporal> {
  const { socketFolder } = options;
  const removeFolder = (): Promise<void> => rm(socketFolder, { recursive: true, force: true });
  await removeFolder();
  await mkdir(socketFolder, { mode: 0o700 });
  // A socket's path is limited to about 100 bytes, so it goes through a descriptor and not the data directory's path.
  const folder = await open(socketFolder);
  const socketOf = (port: number): NetConnectOpts => ({ path: `/proc/self/fd/${folder.fd}/${port}` });
  const release = (): Promise<void> => folder.close().then(removeFolder);

  const { grpc, ui } = USUAL_PORTS;
  const command = isolated(isolation, socketFolder, [grpc, ui], commandFor(options, USUAL_PORTS));
  const stop = await supervise(command, socketOf(ui), options, log).catch(async (error: unknown) => {
    await release();
    throw error;
  });
  return { grpc: socketOf(grpc), ui: socketOf(ui), stop: () => stop().then(release) };
}

/**
 * Without isolation, local users are trusted but the web pages that they visit are not. So the HTTP endpoints get ports
 * that browsers refuse. The gRPC port can be any, since a page cannot speak gRPC.
 */
async function startOnLoopback(options: Options, log: Log): Promise<EmbeddedTemporal> {
  const tried = await Promise.all(PORTS_THAT_BROWSERS_REFUSE.map((port) => tryPort('127.0.0.1', port)));
  const [ui, http, metrics] = tried.filter((port) => port !== undefined);
  if (ui === undefined || http === undefined || metrics === undefined)
    throw new BeachheadError(
      'PortInUse',
      `The embedded Temporal needs three of the ports ${PORTS_THAT_BROWSERS_REFUSE.join(', ')}. Stop what has them.`,
    );
  const grpc = await freePort();
  const command = [
    ...commandFor(options, { grpc, ui }),
    ...['--http-port', String(http), '--metrics-port', String(metrics)],
  ];
  const at = (port: number): NetConnectOpts => ({ host: '127.0.0.1', port, noDelay: true });
  return { grpc: at(grpc), ui: at(ui), stop: await supervise(command, at(ui), options, log) };
}

function commandFor({ program, database, namespace }: Options, ports: typeof USUAL_PORTS): string[] {
  return [
    ...['sh', '-c', 'umask 077; exec "$@"', 'sh', program, 'server', 'start-dev', '--ip', '127.0.0.1'],
    ...['--port', String(ports.grpc), '--ui-port', String(ports.ui), '--ui-public-path', TEMPORAL_UI_PATH],
    ...['--namespace', namespace, '--db-filename', database, '--sqlite-pragma', 'journal_mode=WAL'],
    ...TUNING,
  ];
}

/** Waits until Temporal answers through its UI. Returns what stops it. */
async function supervise(
  command: string[],
  ui: NetConnectOpts,
  { program, namespace }: Options,
  log: Log,
): Promise<() => Promise<void>> {
  const child = new SupervisedChild(command, log, { name: program });
  const stop = (): Promise<void> => child.stop('SIGTERM', 10 * SECOND);

  const path = `${TEMPORAL_UI_PATH}/api/v1/namespaces/${encodeURIComponent(namespace)}`;
  const ready = async (): Promise<true | undefined> => {
    const response = await exchange(ui, { path, signal: AbortSignal.timeout(2 * SECOND) }).catch(
      () => undefined,
    );
    response?.destroy();
    if (child.crashes > 0) throw new Error('It has ended');
    return response?.statusCode === 200 || undefined;
  };
  try {
    await pollFor(ready, 100, AbortSignal.timeout(90 * SECOND));
  } catch {
    await stop();
    throw new BeachheadError(
      'Misconfigured',
      `The embedded Temporal (${program}) did not start: ${child.lastErrorLine}`,
    );
  }
  return stop;
}
