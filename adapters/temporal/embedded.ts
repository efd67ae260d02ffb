import { Connection } from '@temporalio/client';
import { BeachheadError } from '../../model/errors';
import { SECOND } from '../../model/quantities';
import type { Log } from '../log';
import { freePort } from '../ports';
import { SupervisedChild } from '../supervised-child';
import { pollFor } from '../waiting';

/** Together these cut a workflow's latency to about a third of the dev server's default. */
const TUNING = [
  'matching.numTaskqueueReadPartitions=1',
  'matching.numTaskqueueWritePartitions=1',
  'history.transferProcessorMaxPollRPS=1000',
];

export interface EmbeddedTemporal {
  address: string;
  uiUrl: string;
  stop: () => Promise<void>;
}

/** Supervises a dev server. It has no authentication, so it never leaves loopback. */
export async function startEmbeddedTemporal(
  { program, database, namespace }: Record<'program' | 'database' | 'namespace', string>,
  log: Log,
): Promise<EmbeddedTemporal> {
  const [port, uiPort] = [await freePort(7233), await freePort(8233)];
  const command = [
    ...[
      program,
      'server',
      'start-dev',
      '--ip',
      '127.0.0.1',
      '--port',
      String(port),
      '--ui-port',
      String(uiPort),
    ],
    ...['--namespace', namespace, '--db-filename', database, '--sqlite-pragma', 'journal_mode=WAL'],
    ...TUNING.flatMap((value) => ['--dynamic-config-value', value]),
  ];
  const child = new SupervisedChild(command, 'ignore', log);
  const stop = (): Promise<void> => child.stop('SIGTERM', 10 * SECOND);
  const address = `127.0.0.1:${port}`;

  try {
    await pollFor(
      async () => {
        if (child.deaths >= 3) throw new Error('It keeps ending');
        return (await answers(address, namespace)) || undefined;
      },
      100,
      AbortSignal.timeout(90 * SECOND),
    );
  } catch {
    await stop();
    throw new BeachheadError(
      'Misconfigured',
      `The embedded Temporal (${program}) did not start: ${child.lastWords}`,
    );
  }
  return { address, uiUrl: `http://127.0.0.1:${uiPort}`, stop };
}

async function answers(address: string, namespace: string): Promise<boolean> {
  // A new connection each time, since one that has failed backs off for a second or more.
  const connection = Connection.lazy({ address, interceptors: [] });
  try {
    await connection.withDeadline(Date.now() + 2 * SECOND, () =>
      connection.workflowService.describeNamespace({ namespace }),
    );
    return true;
  } catch {
    return false;
  } finally {
    await connection.close();
  }
}
