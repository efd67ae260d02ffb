/** Who may run commands on a node and open tunnels to it. */
import { z } from 'zod';
import { BeachheadError } from '../errors';

/** In the worker's volume. While it exists, the node takes no command and no tunnel. */
export const NO_ACCESS_FILE = 'no-access';

export const accessSwitch = z.enum(['on', 'off'], 'must be on or off');

/** A record of its own, so that a change of labels which read the node's settings earlier cannot turn access back on. */
export const accessRecord = z.object({ format: z.literal(1), since: z.iso.datetime() });

/** What a node says at its check-in. A worker that is too old for commands and tunnels says nothing. */
export const hostAccess = z.enum(['accepts', 'refuses']);
export type HostAccess = z.output<typeof hostAccess>;

export const accessFields = z.object({
  access: accessSwitch.describe('Whether admins may run commands on it and open tunnels to it'),
  hostRefusesAccess: z.boolean().describe('Whether the host refuses those, whatever `access` says'),
});
export type AccessFields = z.output<typeof accessFields>;

export interface AccessFacts {
  name: string;
  state: 'joined' | 'not joined' | 'revoked';
  isOn: boolean;
  /** Absent if no check-in of this host is stored. */
  checkIn?: { access?: HostAccess };
}

export function obstacleToAccess({ name, state, isOn, checkIn }: AccessFacts): BeachheadError | undefined {
  if (state === 'revoked') return new BeachheadError('Refused', `${name} is revoked.`);
  if (state === 'not joined')
    return new BeachheadError('Conflict', `${name} has not joined. See "beachhead node wait ${name}".`);
  if (checkIn?.access === 'refuses') return refusedByHost(name);
  if (!isOn)
    return new BeachheadError(
      'Refused',
      `Commands and tunnels are off for ${name}. Run "beachhead node set ${name} --access on".`,
    );
  if (checkIn && checkIn.access === undefined)
    return new BeachheadError(
      'Rejected',
      `The worker of ${name} is too old for commands and tunnels. Run "beachhead image push" and "beachhead upgrade ${name}".`,
    );
  return undefined;
}

export function refusedByHost(name: string): BeachheadError {
  return new BeachheadError(
    'Refused',
    `The host of ${name} has refused commands and tunnels since its join. That cannot be changed from the server.`,
  );
}

export function tokenRevoked(): BeachheadError {
  return new BeachheadError(
    'Unauthorized',
    'The API token that asked for this has been revoked, or has expired.',
  );
}
