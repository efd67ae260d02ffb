import { spawn, type ChildProcess } from 'node:child_process';
import { createInterface } from 'node:readline';
import { SECOND } from '../../model/values/quantities';
import type { Log } from './log';
import { endOf } from './programs';
import { pause } from './waiting';

// The subshell waits for our end of the pipe to close, so the child's process group dies with us even after SIGKILL.
// An orphan would keep its ports and its database from the next start.
const DIE_WITH_PARENT = 'exec 3<&0; (read -r _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" 3<&- </dev/null';

export interface ChildOptions {
  /** What to call it in the log. */
  name?: string;
  /** Receives each line of the child's standard error. If set, the child also inherits our standard output. */
  onLine?: (line: string) => void;
}

/** Keeps a program running until it is stopped. */
export class SupervisedChild {
  /** The last thing that it wrote to standard error, which usually says why it ended. */
  lastErrorLine = '';
  crashes = 0;
  private child: ChildProcess | undefined;
  private readonly stopping = new AbortController();
  private readonly ended: Promise<void>;

  constructor(
    private readonly command: string[],
    private readonly log: Log,
    private readonly options: ChildOptions = {},
  ) {
    this.ended = this.keepRunning();
  }

  signal(name: NodeJS.Signals): void {
    this.child?.kill(name);
  }

  async stop(signal: NodeJS.Signals, grace: number): Promise<void> {
    this.stopping.abort();
    this.signal(signal);
    const deadline = setTimeout(() => {
      this.signal('SIGKILL');
    }, grace);
    await this.ended;
    clearTimeout(deadline);
  }

  private async keepRunning(): Promise<void> {
    const { signal } = this.stopping;
    const wanted = (): boolean => !signal.aborted;
    let delay = 0;
    while (wanted()) {
      const startedAt = Date.now();
      const how = await this.runOnce();
      if (!wanted()) return;
      this.crashes += 1;
      delay = Date.now() - startedAt > 30 * SECOND ? 0 : Math.min(2 * delay + 250, 10 * SECOND);
      this.log.warn(`${this.options.name ?? this.command[0] ?? ''} ended (${how}); starting it again`);
      await pause(delay, signal);
    }
  }

  private async runOnce(): Promise<string> {
    const { onLine } = this.options;
    // In its own process group, the child does not get Ctrl-C, and so keeps running while we drain.
    const child = spawn('/bin/sh', ['-c', DIE_WITH_PARENT, 'sh', ...this.command], {
      stdio: ['pipe', onLine ? 'inherit' : 'ignore', 'pipe'],
      detached: true,
    });
    this.child = child;
    createInterface({ input: child.stderr }).on('line', (line) => {
      this.lastErrorLine = line;
      if (onLine) onLine(line);
      else this.log.debug(line);
    });
    const how = await endOf(child);
    // Kill the child's own children, such as nginx's workers, which would otherwise keep the ports.
    if (child.pid !== undefined) killGroup(child.pid);
    return how;
  }
}

function killGroup(leader: number): void {
  try {
    process.kill(-leader, 'SIGKILL');
  } catch {
    // The group has no processes left.
  }
}
