/** How a proxy's running container is given another certificate. */

import { isCancellation } from '@temporalio/workflow';
import type { Fqdn } from '../../../model/values/names';
import { MINUTE } from '../../../model/values/quantities';
import { hasFailureCode, isNoAnswer, reasonOf } from '../../lib/failures';
import type { Runbook } from '../../lib/runbook';
import { asProxy, callSite } from '../../lib/site-calls';

export type Presentation = 'presented' | 'offline' | { unable: string };

/**
 * Has the container present a certificate: the one with `fingerprint`, or else the one in the proxy's record. The
 * container verifies it with a TLS handshake. If that fails, it goes back to its previous certificate, and this step
 * fails.
 */
export function present(
  run: Runbook,
  fqdn: Fqdn,
  label: string,
  fingerprint?: string,
): Promise<Presentation> {
  return run.step(label, async ({ endAs }) => {
    try {
      await callSite(asProxy(fqdn), label, { within: 10 * MINUTE }, (proxy) =>
        proxy.presentCertificate({ fingerprint }),
      );
      return 'presented';
    } catch (error) {
      if (isCancellation(error) || hasFailureCode(error, 'NotServing')) throw error;
      endAs(isNoAnswer(error) ? 'deferred' : 'skipped', reasonOf(error));
      return isNoAnswer(error) ? 'offline' : { unable: reasonOf(error) };
    }
  });
}
