/** Whether a command or a tunnel may begin, and whether it may go on. */
import { LRUCache } from 'lru-cache';
import type { Fleet } from '../../../adapters/store/fleet';
import { noSuchNode, type BeachheadError } from '../../../model/errors';
import { obstacleToControl } from '../../../model/fleet/confinement';
import { obstacleToAccess, tokenRevoked, type AccessFields } from '../../../model/nodes/access';
import { SECOND } from '../../../model/values/quantities';
import { readScope } from '../../fleet/scopes';

/** Who uses which node. `token` is the digest of an API token. */
export interface Use {
  node: string;
  token: string;
}

export async function setAccess(fleet: Fleet, name: string, access: 'on' | 'off'): Promise<void> {
  await fleet.requireNode(name);
  if (access === 'off') await fleet.nodeAccess.delete(name);
  else await fleet.nodeAccess.put(name, { format: 1, since: new Date().toISOString() });
}

export async function accessOf(fleet: Fleet, name: string): Promise<AccessFields> {
  const [record, contact] = await Promise.all([fleet.nodeAccess.getIfSound(name), fleet.contacts.get(name)]);
  return { access: record ? 'on' : 'off', hostRefusesAccess: contact?.access === 'refuses' };
}

/** Throws only if the store cannot tell. */
export async function obstacleTo(
  fleet: Fleet,
  { node: name, token }: Use,
): Promise<BeachheadError | undefined> {
  const [holder, record, access, contact] = await Promise.all([
    fleet.apiTokens.find(token),
    fleet.nodes.get(name),
    fleet.nodeAccess.getIfSound(name),
    fleet.contacts.get(name),
  ]);
  if (!holder) return tokenRevoked();
  // The node may have been given to another region since the use began.
  const scope = await readScope(fleet, holder);
  if (!record || !scope.has({ kind: 'node', name })) return noSuchNode(name);
  const { identity } = record;
  const isRevoked = identity && (await fleet.revocations.has({ kind: 'node', name, ...identity }));
  return (
    obstacleToControl(scope, name) ??
    obstacleToAccess({
      name,
      state: isRevoked ? 'revoked' : identity ? 'joined' : 'not joined',
      isOn: access !== undefined,
      checkIn: contact?.incarnation === identity?.incarnation ? contact : undefined,
    })
  );
}

/** `obstacleTo` for what is checked again and again. A hundred tunnels to one node then cost the store no more than one. */
export function recentObstacles(fleet: Fleet): (use: Use) => Promise<BeachheadError | undefined> {
  const recent = new LRUCache<string, Promise<BeachheadError | undefined>, Use>({
    max: 10_000,
    ttl: SECOND,
    memoMethod: (_key, _stale, { context }) => obstacleTo(fleet, context),
  });
  return (use) => recent.memo(`${use.node} ${use.token}`, { context: use });
}
