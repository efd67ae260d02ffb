/** Runs a node's tunnels in a child process, so that an idle worker holds neither their code nor their buffers. */
import { fork, type ChildProcess } from 'node:child_process';
import type { GatewayClient, GatewayRoute } from '../../adapters/gateway/client';
import { OtherProcess } from '../../adapters/system/calls-between-processes';
import type { Log } from '../../adapters/system/log';
import { messageOf } from '../../model/errors';
import { MINUTE } from '../../model/values/quantities';

/** Tools such as the docker CLI open one connection after another. */
const KEPT_FOR = MINUTE;

export interface TunnelPlan {
  id: string;
  target: string;
  addresses: string[];
  route: GatewayRoute;
  /** The worker's volume. */
  directory: string;
}

/** `serve` resolves when the tunnel has ended. */
export type TunnelCalls = Record<'serve', (plan: TunnelPlan) => Promise<void>>;

export class TunnelProcess {
  private running: { child: ChildProcess; calls: OtherProcess<TunnelCalls> } | undefined;
  /** The server repeats an order until the node has dialled. */
  private readonly ordered = new Set<string>();
  private open = 0;
  private idle: NodeJS.Timeout | undefined;

  constructor(
    private readonly program: string,
    private readonly directory: string,
    private readonly log: Log,
  ) {}

  async serve({ addresses, route }: GatewayClient, id: string, target: string): Promise<void> {
    if (this.ordered.has(id)) return;
    this.ordered.add(id);
    setTimeout(() => this.ordered.delete(id), MINUTE).unref();
    clearTimeout(this.idle);
    this.open += 1;
    try {
      await this.calls().call('serve', { id, target, addresses, route, directory: this.directory });
    } catch (error) {
      this.log.warn(`A tunnel to ${target} failed: ${messageOf(error)}`);
    }
    if (--this.open === 0) this.idle = setTimeout(this.stop.bind(this), KEPT_FOR).unref();
  }

  stop(): void {
    this.running?.child.kill('SIGKILL');
    this.running = undefined;
  }

  private calls(): OtherProcess<TunnelCalls> {
    if (this.running?.child.connected) return this.running.calls;
    // The worker's own flags and malloc settings save memory at the cost of speed.
    const child = fork(this.program, {
      execArgv: [],
      env: {},
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
    });
    this.running = { child, calls: new OtherProcess(child, {}, "The tunnels' process") };
    return this.running.calls;
  }
}
