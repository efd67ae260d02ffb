import { pause } from '../../adapters/system/waiting';
import { SECOND } from '../../model/values/quantities';

/**
 * Watches all open polls for revocation with one timer. With a timer for each, an idle fleet would keep a core busy.
 */
export class RevocationWatcher<Subject> {
  private readonly waiting = new Map<() => void, Subject>();
  private watching = false;

  /** `look` is called every second, and returns a predicate for the subjects that need revalidation. */
  constructor(private readonly look: () => Promise<(subject: Subject) => boolean>) {}

  /** Resolves when the subject needs revalidation. Like `pause`, it also resolves when the signal fires. */
  untilRevalidationDue(subject: Subject, signal: AbortSignal): Promise<void> {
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
      // If the check itself fails, every subject needs revalidation.
      const needsRevalidation = await this.look().catch(() => () => true);
      for (const [wake, subject] of this.waiting) if (needsRevalidation(subject)) wake();
    }
    this.watching = false;
  }
}
