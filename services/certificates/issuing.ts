import type { Fleet } from '../../adapters/store/fleet';
import { identityUri, type Identity } from '../../model/certificates/identity';
import type { CaName } from '../../model/certificates/requests';
import { BeachheadError } from '../../model/errors';
import type { EnrolmentReply } from '../../model/sites/gateway';

/** Issues an identity certificate for a site's key. Also returns the root that the site should trust from then on. */
export async function certify(
  fleet: Fleet,
  identity: Identity,
  publicKey: string,
): Promise<Required<EnrolmentReply>> {
  const ca = (await fleet.authorities.read()).fleet;
  const lifetime = fleet.policy.lifetimes[identity.kind === 'node' ? 'node' : 'proxy-identity'];
  const certificate = ca.issueIdentity(publicKey, identity.name, identityUri(fleet.id, identity), lifetime);
  return { certificate, root: ca.certificate };
}

export async function checkRotatable(fleet: Fleet, ca: CaName): Promise<void> {
  if (ca === 'fleet' || !(await fleet.authorities.read()).imported) return;
  const { records, damaged } = await fleet.proxies.survey();
  if (damaged.length > 0 || records.some(({ current }) => current?.spec.ourCa)) return;
  throw new BeachheadError(
    'Conflict',
    'Proxies get their certificates from a CA that you imported, which is not ours to rotate. ' +
      'Give their clients its successor, and then import that with "beachhead cert import-ca".',
  );
}
