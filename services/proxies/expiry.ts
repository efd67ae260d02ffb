/** Stored certificates that have expired, as they have after a restore from an old backup. */
import { X509Certificate } from 'node:crypto';
import { readCertificates } from '../../adapters/pki/certificates';
import type { Fleet } from '../../adapters/store/fleet';
import { BeachheadError } from '../../model/errors';
import type { Revision } from '../../model/proxies/record';
import type { ProxySpec } from '../../model/proxies/setting-schemas';
import { formatTime } from '../../model/values/text';

export function hasExpired({ certificate }: Pick<Revision, 'certificate'>): boolean {
  return certificate !== undefined && Date.parse(new X509Certificate(certificate.pem).validTo) <= Date.now();
}

/** The error to give if the user supplied the proxy's certificate, and it or one of its issuers has expired. */
export function expiryOfSupplied(fqdn: string, { certificate }: ProxySpec): BeachheadError | undefined {
  const chain = certificate === undefined ? [] : readCertificates('certificate', certificate);
  const expired = chain.find(({ validTo }) => Date.parse(validTo) <= Date.now());
  if (!expired) return undefined;
  return new BeachheadError(
    'Conflict',
    `${expired === chain[0] ? 'The' : 'An issuer of the'} certificate that you supplied for ${fqdn} expired on ` +
      `${formatTime(expired.validTo)}, and Beachhead cannot renew it. Give a new one with ` +
      `"beachhead proxy set ${fqdn} --cert FILE --key FILE", or have one issued with --tls generated.`,
  );
}

/** Why one of these proxies cannot be started anew, if so. */
export async function firstExpiryAmong(fleet: Fleet, fqdns: string[]): Promise<string | undefined> {
  for (const fqdn of fqdns) {
    const spec = (await fleet.proxies.get(fqdn))?.current?.spec;
    const expired = spec && expiryOfSupplied(fqdn, spec);
    if (expired) return expired.message;
  }
  return undefined;
}
