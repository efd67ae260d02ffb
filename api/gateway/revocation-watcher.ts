import { pause } from '../../adapters/system/waiting';
import { SECOND } from '../../model/values/quantities';

/** Thousands of open polls wait here on one timer. With a timer for each, an idle fleet would keep a core busy. */
export class RevocationWatcher<Subject> {
  private readonly waiting = new Map<() => void, Subject>();
  private watching = false;

  /** `look` is asked every second, and gives a test for the subjects that need a closer look. */
  constructor(private readonly look: () => Promise<(subject: Subject) => boolean>) {}

  /** Like `pause`, it ends quietly when the signal fires. */
  untilInDoubt(subject: Subject, signal: AbortSignal): Promise<void> {
    if (signal.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const wake = (): void => {
        this.waiting.delete(wake);
        signal.removeEventListener('abort', wake);
        resolve();
      };
      signal.addEventListener('abort', wake);
      this.waiting.set(wake, subject);
      if (!this.watching) void this.watch();
    });
  }

  private async watch(): Promise<void> {
    this.watching = true;
    while (this.waiting.size > 0) {
      await pause(SECOND);
      // When nothing can be known, everybody is in doubt.
      const inDoubt = await this.look().catch(() => () => true);
      for (const [wake, subject] of this.waiting) if (inDoubt(subject)) wake();
    }
    this.watching = false;
  }
}
