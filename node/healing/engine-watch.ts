import type { Container, Engine } from '../../adapters/engine/engine';
import { firstOf, pause } from '../../adapters/system/waiting';
import { ENGINE_HANGS_AFTER } from '../../model/nodes/healing';
import { SECOND } from '../../model/values/quantities';

export interface Listing {
  askedAt: number;
  containers: Container[];
}

/** Gives up on a call that fails or is slow, so that a frozen engine cannot hold up the probes of the proxies. */
export function unlessSlow<Value>(call: Promise<Value>): Promise<Value | undefined> {
  return firstOf(new AbortController().signal, [
    () => call.catch(() => undefined),
    (ended) => pause(SECOND, ended).then(() => undefined),
  ]);
}

/** Lists our containers, and so also finds out whether the engine answers. */
export class EngineWatch {
  private latest: Listing | undefined;
  private asking: Promise<void> | undefined;
  private unansweredSince: number | undefined;

  constructor(private readonly engine: Engine) {}

  /** True for a dead engine as for a frozen one. */
  get hangs(): boolean {
    return performance.now() - (this.unansweredSince ?? Infinity) >= ENGINE_HANGS_AFTER;
  }

  /** Each listing is returned once: by this call, or by a later one if the engine is slow. */
  async look(): Promise<Listing | undefined> {
    this.asking ??= this.list().finally(() => (this.asking = undefined));
    await unlessSlow(this.asking);
    const { latest } = this;
    this.latest = undefined;
    return latest;
  }

  private async list(): Promise<void> {
    const askedAt = performance.now();
    this.unansweredSince ??= askedAt;
    this.latest = { askedAt, containers: await this.engine.ourContainers() };
    this.unansweredSince = undefined;
  }
}
