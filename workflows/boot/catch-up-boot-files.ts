import { workflowInfo } from '@temporalio/workflow';
import { BOOT_OPERATIONS } from '../../model/boot/operations';
import { bootOutcome } from '../../model/boot/sync';
import { MINUTE } from '../../model/values/quantities';
import { hasFailureCode } from '../lib/failures';
import { operation } from '../lib/operation';
import { asProxy, checked } from '../lib/site-calls';

/** Syncs a proxy that missed a distribution. It waits until the proxy is online, and then for its window. */
export const catchUpBootFiles = operation(BOOT_OPERATIONS.catchUpBootFiles, async ({ fqdn }, run) => {
  const input = { operation: workflowInfo().workflowId };

  for (;;) {
    const resumesAt = await run
      .onSite(asProxy(fqdn), 'Sync', 'open-ended', (proxy) =>
        checked(bootOutcome, proxy.syncBootFiles(input)),
      )
      .then((outcome) => outcome.resumesAt, unlessNoLongerSynced);
    if (resumesAt === undefined) return;
    // `resumesAt` is by the site's clock, which may be wrong. Wait at least a minute, to avoid a busy loop.
    await run.window(fqdn, Math.max(resumesAt, Date.now() + MINUTE));
  }
});

/** While the proxy was away, its TFTP may have been turned off, or switched to its parent's files. */
function unlessNoLongerSynced(error: unknown): undefined {
  if (hasFailureCode(error, 'Misconfigured') || hasFailureCode(error, 'Refused')) return undefined;
  throw error;
}
