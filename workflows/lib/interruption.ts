import { CancellationScope, defineSignal, isCancellation, setHandler } from '@temporalio/workflow';

/** Lets a signal cancel work in progress, so that the workflow can read again the data that the work was based on. */
export class Interruption {
  happened = false;
  private scope: CancellationScope | undefined;

  constructor(signal: string) {
    setHandler(defineSignal(signal), () => {
      this.happened = true;
      this.scope?.cancel();
    });
  }

  /** Call this before reading the data. If it came after, a signal that arrives during the read would be lost. */
  reset(): void {
    this.happened = false;
  }

  /** Runs `work`. Returns undefined if the signal has arrived since the last reset, or arrives during the work. */
  async guard<Value>(work: () => Promise<Value>): Promise<Value | undefined> {
    if (this.happened) return undefined;
    this.scope = new CancellationScope();
    try {
      return await this.scope.run(work);
    } catch (error) {
      if (!isCancellation(error) || CancellationScope.current().consideredCancelled) throw error;
      return undefined;
    } finally {
      this.scope = undefined;
    }
  }
}
