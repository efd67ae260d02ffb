import { closeSync, constants, openSync, writeSync } from 'node:fs';
import { createLog, type Log } from '../adapters/system/log';
import { FILES } from './layout';
import { rotateIfFull } from './log-files';

const { O_APPEND, O_CREAT, O_NOFOLLOW, O_WRONLY } = constants;

/** Writes a service's log line to the container's output and to the log volume. */
export function writeServiceLog(line: string): void {
  process.stdout.write(line);
  try {
    rotateIfFull(FILES.serviceLog);
    // O_NOFOLLOW: the web user owns the folder, and could otherwise redirect root's write with a symlink.
    const file = openSync(FILES.serviceLog, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW);
    try {
      writeSync(file, line);
    } finally {
      closeSync(file);
    }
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
