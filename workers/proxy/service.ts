import { readFile } from 'node:fs/promises';
import { createLog, type Log } from '../../adapters/system/log';
import { terminationSignal } from '../../adapters/system/waiting';
import { runToExit } from '../entry';

/** Runs one of the supervisor's services, with the settings that it wrote to the file named in our arguments. */
export function runService(run: (settings: never, log: Log, stop: AbortSignal) => Promise<void>): void {
  runToExit(async () => {
    const stop = terminationSignal();
    await run(JSON.parse(await readFile(process.argv[2] ?? '', 'utf8')) as never, createLog(), stop);
  });
}
