import { appendFileSync } from 'node:fs';
import { createLog, type Log } from '../adapters/log';
import { FILES } from './layout';
import { rotateIfFull } from './log-files';

/** Every service's words go to the container's output and to the log volume. */
export function writeServiceLog(line: string): void {
  process.stdout.write(line);
  try {
    rotateIfFull(FILES.serviceLog);
    appendFileSync(FILES.serviceLog, line);
  } catch {
    // A full log volume must not stop the proxy.
  }
}

export function createServiceLog(): Log {
  return createLog('info', { write: writeServiceLog });
}

/** nginx quotes the request in its errors, and zypper's token is the request's query. */
export function withoutQueries(line: string): string {
  return line.replace(/\?[^\s"]+/g, '?…');
}
