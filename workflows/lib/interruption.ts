import { CancellationScope, defineSignal, isCancellation, setHandler } from '@temporalio/workflow';

/** Lets a signal cut work short, so that the workflow can look again at what the work was based on. */
export class Interruption {
  happened = false;
  private scope: CancellationScope | undefined;

  constructor(signal: string) {
    setHandler(defineSignal(signal), () => {
      this.happened = true;
      this.scope?.cancel();
    });
  }

  /** Call it before looking, or a signal that comes during the look would be lost. */
  reset(): void {
    this.happened = false;
  }

  /** Gives nothing if the signal has come since the last reset, or comes meanwhile. */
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
