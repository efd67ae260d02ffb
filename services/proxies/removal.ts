/** The clean-up when a revision or a whole proxy is removed. */
import type { Fleet } from '../../adapters/store/fleet';
import { pathOf } from '../../model/certificates/requests';
import type { ProxySpec } from '../../model/proxies/setting-schemas';
import type { Fqdn } from '../../model/values/names';
import { keepTrafficOf } from '../fleet/savings';
import { shutOutProxy } from '../fleet/shutting-out';
import type { Services } from '../services';

/** Revokes a revision's identity, unless the revision that lives on has the same one. */
export async function retireRevision(
  fleet: Fleet,
  fqdn: Fqdn,
  ending?: { incarnation: string },
  living?: { incarnation: string },
): Promise<void> {
  if (!ending || ending.incarnation === living?.incarnation) return;
  await fleet.revocations.add(
    { kind: 'proxy', name: fqdn, incarnation: ending.incarnation },
    'no longer in use',
  );
}

/** Deletes the keys and passwords that were stored for the `ending` revision, unless the `living` one uses them too. */
export function dropSecretsOf(
  fleet: Fleet,
  name: Fqdn,
  ending: { spec: ProxySpec } | undefined,
  living: { spec: ProxySpec },
): Promise<void> {
  const unused = (['keySecret', 'httpProxySecret'] as const).flatMap((field) =>
    ending?.spec[field] === living.spec[field] ? [] : (ending?.spec[field] ?? []),
  );
  return fleet.secrets.dropStashOf({ kind: 'proxy', name }, unused);
}

/** Deletes the record last, so that a retry after an interruption still finds the proxy and deletes the rest. */
export async function forgetProxy({ fleet, revisions }: Services, name: Fqdn): Promise<void> {
  await keepTrafficOf(fleet, name);
  await fleet.secrets.dropStashOf({ kind: 'proxy', name });
  for (const role of ['proxy', 'proxy-identity'] as const)
    await fleet.renewalFailures.delete(pathOf({ role, name }));
  for (const records of [
    fleet.statuses,
    fleet.uplinkReports.proxy,
    fleet.enrolments,
    fleet.identities.proxy,
    fleet.presented,
    revisions.interim,
    fleet.proxies,
  ])
    await records.delete(name);
}

export async function deleteProxy(services: Services, fqdn: Fqdn): Promise<void> {
  const { fleet } = services;
  await shutOutProxy(fleet, fqdn, 'no longer in use');
  await fleet.tarballs.prune(fqdn, undefined);
  await forgetProxy(services, fqdn);
}
