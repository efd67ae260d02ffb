/** How a proxy's running container is given another certificate. */

import { isCancellation } from '@temporalio/workflow';
import type { Fqdn } from '../../model/names';
import { asFailure, reasonOf, timeoutOf } from './failures';
import { BRIEFLY, explained, proxySteps } from './proxy-steps';
import type { Runbook } from './runbook';

export type Presentation = 'presented' | 'offline' | { unable: string };

/**
 * The container proves the certificate by a handshake, and goes back to the one before if that fails, which fails this
 * step. With no fingerprint it takes the record's.
 */
export function present(
  run: Runbook,
  fqdn: Fqdn,
  label: string,
  fingerprint?: string,
): Promise<Presentation> {
  return run.step(label, async (note) => {
    try {
      await proxySteps(fqdn, label, BRIEFLY).presentCertificate({ fingerprint });
      return 'presented';
    } catch (error) {
      if (isCancellation(error) || asFailure(error).type === 'NotServing') throw error;
      const offline = timeoutOf(error) !== undefined;
      note(offline ? `${fqdn} did not answer` : explained(fqdn, reasonOf(error)));
      return offline ? 'offline' : { unable: explained(fqdn, reasonOf(error)) };
    }
  });
}
