/** A network namespace for the embedded Temporal. Its inner services listen on loopback too, and none has a password. */
import { join } from 'node:path';
import { BeachheadError, messageOf } from '../../model/errors';
import { runProgram } from '../system/programs';

/** The start of a command that runs the rest in a new network namespace, with its loopback up. */
export type Isolation = string[];

// An ordinary user's PATH may lack the folder that has "ip".
const LOOPBACK_UP = ['sh', '-c', 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"', 'sh'];

/** Root needs no user namespace, and inside one could not open other users' files. */
const WAYS: Isolation[] = [
  ['unshare', '--net', ...LOOPBACK_UP],
  ['unshare', '--user', '--map-root-user', '--net', ...LOOPBACK_UP],
];

/** Finds a way to make a network namespace. If there is none, it throws unless `trustLocalUsers` is set. */
export async function findIsolation(trustLocalUsers: boolean): Promise<Isolation | undefined> {
  const causes = new Set<string>();
  for (const way of process.platform === 'linux' ? WAYS : []) {
    try {
      await runProgram([...way, 'true']);
      return way;
    } catch (error) {
      causes.add(messageOf(error).replace(/^unshare .*? true failed: /s, ''));
    }
  }
  if (trustLocalUsers) return undefined;
  throw new BeachheadError(
    'Misconfigured',
    [
      `The embedded Temporal cannot have a network of its own here (${[...causes].join('; ') || 'that takes Linux'}).`,
      'Without one, every user of this machine could control the fleet. Choose one of these:',
      '  - On Linux, install util-linux and iproute2, and let this user make user namespaces or run the server as root.',
      '  - Set temporal.address to a Temporal that you run and protect yourself.',
      '  - If you trust every user and program of this machine, set temporal.trustLocalUsers to true',
      '    (BEACHHEAD_TEMPORAL_TRUST_LOCAL_USERS=true).',
    ].join('\n'),
  );
}

/** Runs `command` isolated, beside a relay that offers each of its ports as a Unix socket in `folder`. */
export function isolated(isolation: Isolation, folder: string, ports: number[], command: string[]): string[] {
  // If the relay dies it takes the command with it, so that both are started again.
  const withRelay = `("$0" "$1" "$2" ${ports.join(' ')}; kill -9 $$) & shift 2; exec "$@"`;
  const relay = [process.execPath, join(__dirname, 'socket-relay.js'), folder];
  return [...isolation, 'sh', '-c', withRelay, ...relay, ...command];
}
