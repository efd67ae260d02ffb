import { isCancellation } from '@temporalio/workflow';
import type { Fqdn } from '../../../model/values/names';
import { isNoAnswer, reasonOf, withoutStep } from '../../lib/failures';

export interface ProxyFailure {
  fqdn: Fqdn;
  state: 'offline' | 'failed';
  reason: string;
}

export function offline(fqdn: Fqdn): ProxyFailure {
  return { fqdn, state: 'offline', reason: 'It did not answer.' };
}

/** For a step on one of many proxies. Its failure stops no other, and becomes a line of the result. */
export function orFailureOf<Value>(fqdn: Fqdn, step: Promise<Value>): Promise<Value | ProxyFailure> {
  return step.catch((error: unknown) => {
    if (isCancellation(error)) throw error;
    return isNoAnswer(error)
      ? offline(fqdn)
      : { fqdn, state: 'failed', reason: reasonOf(withoutStep(error)) };
  });
}
