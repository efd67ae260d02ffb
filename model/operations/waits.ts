/**
 * What an operation is waiting for in an open-ended wait. This module imports no library, so that the CLI and the web
 * page can use it.
 */
import { formatTime } from '../values/text';
import type { Step } from './steps';

export const WAIT_KINDS = [
  'site',
  'join',
  'lock',
  'approval',
  'window',
  'cluster',
  'ports',
  'operation',
] as const;

export interface WaitingOn {
  kind: (typeof WAIT_KINDS)[number];
  /** The site, lock, cluster or operation. */
  name: string;
  since: string;
  until?: string;
  /** The operation that must progress first: a lock's holder, or an operation that this one has started. */
  operation?: string;
}

export function describeWait({ kind, name, since, until }: WaitingOn): string {
  const what: Record<WaitingOn['kind'], string> = {
    site: name,
    join: `${name} to join`,
    lock: `the lock ${name}`,
    approval: 'approval',
    window: `the window of ${name}`,
    cluster: `the cluster ${name}`,
    ports: `the ports on ${name}`,
    operation: name,
  };
  return `${what[kind]} ${until === undefined ? `since ${formatTime(since)}` : `until ${formatTime(until)}`}`;
}

export function awaitsApproval(steps: Step[]): boolean {
  return steps.some(({ waitingOn }) => waitingOn?.kind === 'approval');
}
