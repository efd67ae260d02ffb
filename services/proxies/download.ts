import { adviceAfterRevocation } from '../../model/certificates/requests';
import { BeachheadError } from '../../model/errors';
import type { Fqdn } from '../../model/values/names';
import type { Services } from '../services';
import { expiryOfSupplied, hasExpired } from './expiry';

/** A proxy's tarball, for a user to run. If its certificate has expired, a new one is issued first. */
export async function tarballToRun(services: Services, fqdn: Fqdn): Promise<Buffer> {
  const { fleet, operations, revisions } = services;
  const { current } = await fleet.requireOnboarded(fqdn);
  const expired = expiryOfSupplied(fqdn, current.spec);
  if (expired) throw expired;

  const stored = await unlessExpired(services, fqdn);
  if (stored) return stored;
  if (await revisions.isRevoked(fqdn, current))
    throw new BeachheadError(
      'Conflict',
      `${fqdn} is revoked, and its certificate has expired. ${adviceAfterRevocation({ kind: 'proxy', name: fqdn })}`,
    );

  const { outcomes } = await operations.run('renewCertificates', { name: fqdn, role: 'proxy', wait: false });
  const renewed = await unlessExpired(services, fqdn);
  if (renewed) return renewed;
  throw new BeachheadError(
    'NotServing',
    `The certificate of ${fqdn} has expired, and could not be renewed. ${outcomes[0]?.reason ?? ''}`.trim(),
  );
}

async function unlessExpired({ fleet, revisions }: Services, fqdn: Fqdn): Promise<Buffer | undefined> {
  const record = await fleet.requireOnboarded(fqdn);
  if (!hasExpired(record.current)) return fleet.tarballs.get(fqdn, record.current.tarball.digest);
  // While another operation holds the proxy's lock, a renewal is kept beside the record, and is in no stored tarball.
  const interim = await revisions.interim.currentOf(record);
  return interim && !hasExpired(interim) ? (await revisions.build(fqdn, interim)).tarball : undefined;
}
