import { isCancellation, type ActivityOptions } from '@temporalio/workflow';
import type { ProxyActivities } from '../../activities/proxy';
import type { Fqdn, Subject } from '../../model/names';
import { reasonOf, timeoutOf } from './failures';
import { siteSteps, type Runbook } from './runbook';

/** Long enough for a container that has just started to enrol and poll. */
export const BRIEFLY: ActivityOptions = {
  scheduleToStartTimeout: '15 seconds',
  retry: { maximumAttempts: 3 },
};

export interface Unanswered {
  fqdn: Fqdn;
  state: 'offline' | 'failed';
  reason: string;
}

export function proxySteps(fqdn: Fqdn, label: string, options?: ActivityOptions): ProxyActivities {
  return siteSteps<ProxyActivities>({ kind: 'proxy', name: fqdn }, label, options);
}

/** A step on one of many proxies. One that is offline or fails holds nobody up, and is named in the result. */
export async function askProxy<Value>(
  run: Runbook,
  fqdn: Fqdn,
  label: string,
  body: (proxy: ProxyActivities, note: (text: string) => void) => Promise<Value>,
): Promise<Value | Unanswered> {
  let outcome: Unanswered | undefined;
  try {
    return await run.step(label, (note) =>
      body(proxySteps(fqdn, label, BRIEFLY), note).catch((error: unknown) => {
        const silent = timeoutOf(error) !== undefined;
        outcome = {
          fqdn,
          state: silent ? 'offline' : 'failed',
          reason: silent ? 'It did not answer.' : explained(fqdn, reasonOf(error)),
        };
        throw error;
      }),
    );
  } catch (error) {
    if (isCancellation(error) || !outcome) throw error;
    return outcome;
  }
}

export function isTooOld(reason: string): boolean {
  return reason.includes('is not registered on this Worker');
}

export function tooOldAdvice({ kind, name }: Subject): string {
  const remedy =
    kind === 'node'
      ? `paste the line from "beachhead node token ${name}"`
      : `run "beachhead proxy set ${name}"`;
  return `Its image is too old for this. Push a newer one, and ${remedy}.`;
}

export function explained(fqdn: Fqdn, reason: string): string {
  return isTooOld(reason) ? tooOldAdvice({ kind: 'proxy', name: fqdn }) : reason;
}
