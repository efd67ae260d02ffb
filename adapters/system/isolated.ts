/**
 * Runs a job in a Node process of its own, with a bounded heap and time. A worker thread would not do: the server's own
 * --max-old-space-size overrides a thread's limit, and a thread that fails one large allocation aborts the process.
 */
import { fork } from 'node:child_process';
import { promisify } from 'node:util';
import { BeachheadError, messageOf, type ErrorCode } from '../../model/errors';

export interface Bounds {
  heapMiB: number;
  within: number;
  signal?: AbortSignal;
}

type Message<Part> = { part: Part } | { refusal: { code: ErrorCode; message: string } } | { end: true };

/**
 * Gives `input` to the program, which calls `serveIsolated`, and returns what it yields. The result comes in parts so
 * that decoding it never blocks this process for long.
 */
export function runIsolated<Part>(
  program: string,
  input: string,
  { heapMiB, within, signal }: Bounds,
): Promise<Part[] | 'out of memory' | 'out of time'> {
  return new Promise((resolve, reject) => {
    const parts: Part[] = [];
    let last: Message<Part> | undefined;
    const child = fork(program, {
      execArgv: [`--max-old-space-size=${heapMiB}`],
      env: {},
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
      serialization: 'advanced',
      timeout: within,
      killSignal: 'SIGKILL',
      signal,
    });
    child.on('error', (error) => {
      reject(signal?.aborted ? (signal.reason as Error) : error);
    });
    child.on('message', (message: Message<Part>) => {
      if ('part' in message) parts.push(message.part);
      else {
        last = message;
        child.kill('SIGKILL');
      }
    });
    child.on('close', (status) => {
      if (last && 'refusal' in last) reject(new BeachheadError(last.refusal.code, last.refusal.message));
      else if (last) resolve(parts);
      else if (status !== null) reject(new Error(`${program} exited with the status ${status}`));
      // V8 aborts at its limit, and the kernel kills at the machine's.
      else resolve(child.killed ? 'out of time' : 'out of memory');
    });
    // A failure to send is reported by the way that the child ends.
    child.send(input, () => undefined);
  });
}

export function serveIsolated<Part>(job: (input: string) => Iterable<Part>): void {
  const send = promisify((message: Message<Part>, sent: (error: Error | null) => void) => {
    process.send?.(message, sent);
  });
  const serve = async (input: string): Promise<void> => {
    for (const part of job(input)) await send({ part });
    await send({ end: true });
  };
  // The listener keeps this process alive until its parent has read everything, or has died.
  process.on('message', (input: string) => {
    void serve(input).catch((error: unknown) =>
      send({
        refusal: {
          code: error instanceof BeachheadError ? error.code : 'Internal',
          message: messageOf(error),
        },
      }),
    );
  });
}
