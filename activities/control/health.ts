import { ApplicationFailure } from '@temporalio/activity';
import { messageOf } from '../../model/errors';
import { NOT_YET } from '../../model/operations/steps';
import type { Services } from '../../services/services';

/** Looking takes at most one part in this many of the server's time, however large the fleet is. */
const TIME_SHARE = 20;

export const healthActivities = ({ watcher, log }: Services) =>
  ({
    /** Always fails, and Temporal's retry is the next look. No error is let through, since some would end the retries. */
    async lookAtHealth(): Promise<void> {
      const startedAt = performance.now();
      await watcher.look().catch((error: unknown) => {
        log.warn(`Could not look at the fleet's health: ${messageOf(error)}`);
      });
      throw ApplicationFailure.create({
        type: NOT_YET,
        message: 'Looks again shortly',
        category: 'BENIGN',
        nextRetryDelay: watcher.intervalAfter((performance.now() - startedAt) * TIME_SHARE),
      });
    },
  }) as const;
