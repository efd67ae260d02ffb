/** Which operations a caller with a selector sees, and who may cancel or approve one. */
import { isFleetAdmin, type Rights } from '../fleet/access';
import { mayUse } from '../fleet/permissions';
import type { Scope } from '../fleet/scope';
import type { OperationView } from '../views';
import { OPERATIONS, type OperationType } from './table';

/** They can be found by their first proxy, and their results name all the others. */
const OF_MANY_PROXIES: string[] = ['warmProxies', 'purgeProxies'] satisfies OperationType[];

/** One that was started under the same selector stays in sight, even once its site is removed. */
export function isWithin(scope: Scope, operation: OperationView): boolean {
  if (scope.selector === undefined || scope.selector === operation.startedWithin) return true;
  const sites = (['node', 'proxy', 'cluster'] as const).flatMap((kind) => {
    const name = operation[kind];
    return name === undefined ? [] : { kind, name };
  });
  return (
    !OF_MANY_PROXIES.includes(operation.type) && sites.length > 0 && sites.every((site) => scope.has(site))
  );
}

/** Whoever may start an operation may stop it. */
export function maySteer(caller: Rights, { type }: Pick<OperationView, 'type'>): boolean {
  const route = Object.hasOwn(OPERATIONS, type) ? OPERATIONS[type as OperationType].route : undefined;
  return route === undefined ? isFleetAdmin(caller) : mayUse(caller, route);
}
