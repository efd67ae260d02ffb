/** Runs one of the host's programs, and keeps the end of what it prints. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readlinkSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { fired, firstOf, pause } from '../../adapters/system/waiting';
import { attempt, BeachheadError } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import type { CommandEnding, CommandReport, CommandStreams } from '../../model/nodes/commands';
import { SECOND } from '../../model/values/quantities';

const ENVIRONMENT = {
  PATH: '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/bin:/snap/bin',
  HOME: '/root',
  USER: 'root',
  LANG: 'C.UTF-8',
};

const KILL_AFTER_TERM = 10 * SECOND;
/** A process that the command left behind may hold its output open. */
const OUTPUT_ENDS_WITHIN = SECOND;

/**
 * The words that run a program among the host's mounts. A container's parent is the engine's own process, which has
 * those. Process 1 is never entered: under a nested engine it belongs to another machine.
 */
export function enteringHost(): string[] {
  const { ppid } = process;
  if (ppid <= 1 || readlinkSync(`/proc/${ppid}/ns/uts`) !== readlinkSync('/proc/self/ns/uts'))
    throw new BeachheadError('EngineRefused', "This container's parent is not a process of its engine.");
  return ['/usr/bin/nsenter', `--mount=/proc/${ppid}/ns/mnt`, '--'];
}

/** `stop` fires with the value of `stoppedBy` as its reason. */
export async function runToReport(
  [program = '', ...words]: string[],
  stop: AbortSignal,
): Promise<CommandReport> {
  const child = spawn(program, words, {
    env: ENVIRONMENT,
    stdio: ['ignore', 'pipe', 'pipe'],
    detached: true,
  });
  const stdout = tailOf(child.stdout);
  const stderr = tailOf(child.stderr);
  const closed = new Promise((resolve) => child.once('close', resolve));
  const signalAll = (signal: NodeJS.Signals): void => {
    attempt(() => child.pid !== undefined && process.kill(-child.pid, signal));
  };

  let stoppedBy: CommandEnding['stoppedBy'];
  const exited = new AbortController();
  void fired(stop).then(async () => {
    if (exited.signal.aborted) return;
    stoppedBy = stop.reason as CommandEnding['stoppedBy'];
    signalAll('SIGTERM');
    await pause(KILL_AFTER_TERM, exited.signal);
    signalAll('SIGKILL');
  });
  const [exitStatus, signal] = (await once(child, 'exit')) as [number | null, string | null];
  exited.abort();
  await firstOf(new AbortController().signal, [() => closed, (ended) => pause(OUTPUT_ENDS_WITHIN, ended)]);
  signalAll('SIGKILL');
  return {
    ending: { exitStatus: exitStatus ?? undefined, signal: signal || undefined, stoppedBy },
    streams: { stdout: stdout(), stderr: stderr() },
  };
}

function tailOf(stream: Readable): () => CommandStreams['stdout'] {
  let chunks: Buffer[] = [];
  let held = 0;
  let total = 0;
  const trim = (): Buffer => {
    const tail = Buffer.concat(chunks).subarray(-MAX_BYTES.commandOutput);
    chunks = [tail];
    held = tail.length;
    return tail;
  };
  stream.on('data', (chunk: Buffer) => {
    chunks.push(chunk);
    total += chunk.length;
    if ((held += chunk.length) > 2 * MAX_BYTES.commandOutput) trim();
  });
  return () => ({ base64: trim().toString('base64'), dropped: total - held });
}
