/** What an operation waits for when nothing bounds the wait. It loads no library, so the CLI and the page can use it. */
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
  /** The operation that has to get further first: a lock's holder, or one that this operation has started. */
  operation?: string;
}

export function describeWait({ kind, name, since, until }: WaitingOn): string {
  const what: Record<WaitingOn['kind'], string> = {
    site: name,
    join: name,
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
