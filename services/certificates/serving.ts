/** Keeps proxies from getting a certificate that their clients would refuse. */
import { LRUCache } from 'lru-cache';
import type { Authority, KeyAndCertificate } from '../../adapters/pki/authority';
import { readCertificates } from '../../adapters/pki/certificates';
import { refusalOf } from '../../adapters/pki/chains';
import { sha256 } from '../../adapters/pki/digest';
import { constraintsOf } from '../../adapters/pki/fields';
import { newPrivateKey } from '../../adapters/pki/keys';
import type { Fleet } from '../../adapters/store/fleet';
import { BeachheadError, invalid } from '../../model/errors';
import type { ProxyRecord, Revision } from '../../model/proxies/record';
import type { ProxySpec } from '../../model/proxies/setting-schemas';

type Wanted = Pick<ProxySpec, 'cnames' | 'subject'>;

interface Obstacle {
  /** The name that is at fault, or "the subject of" the proxy. */
  what: string;
  cause: string;
}

const MAX_NAMED = 50;
const OTHER_WAYS = "--our-ca to have Beachhead's own CA sign, or --cert and --key to supply a certificate";

/** Trial certificates never leave the process, so they share one key. */
let trialKey: Promise<string> | undefined;

/** A key takes a fifth of a second, so the next proxy's is made before it is asked for. */
let spareKey: Promise<string> | undefined;

const storedRefusals = new LRUCache<string, { cause?: string }>({ max: 20_000 });

/** Issues a proxy's certificate, and throws unless clients accept it. */
export async function issueServing(
  issuer: Authority,
  fqdn: string,
  spec: Wanted,
  lifetime: number,
): Promise<KeyAndCertificate> {
  const key = spareKey ?? newPrivateKey();
  spareKey = newPrivateKey();
  const issued = issuer.certifyServer(await key, [fqdn, ...spec.cnames], spec.subject, lifetime);
  const cause = await refusalUnder(issuer.certificate, issued);
  if (cause === undefined) return issued;
  throw cannotCertify(fqdn, (await obstacleTo(issuer, fqdn, spec)) ?? { what: fqdn, cause });
}

/** Refuses a request for names that the CA's constraints forbid. `issueServing` finds a CA's other faults. */
export async function checkCertifiable(issuer: Authority, fqdn: string, spec: Wanted): Promise<void> {
  const obstacle = issuer.limitsNames && (await obstacleTo(issuer, fqdn, spec));
  if (obstacle) throw cannotCertify(fqdn, obstacle);
}

/** What would make clients refuse a certificate from `issuer` for this proxy. It signs some on trial to find out. */
export async function obstacleTo(
  issuer: Authority,
  fqdn: string,
  spec: Wanted,
): Promise<Obstacle | undefined> {
  const names = [fqdn, ...spec.cnames];
  const cause = await trial(issuer, names, spec.subject);
  if (cause === undefined) return undefined;
  // With an empty subject, only the name can be at fault.
  for (const name of names) {
    const own = await trial(issuer, [name], { commonName: '' });
    if (own !== undefined) return { what: name, cause: own };
  }
  return { what: `the subject of ${fqdn}`, cause };
}

/** Refuses a CA under which clients accept nothing, or would not accept one of the proxies that it would sign for. */
export async function checkImport(ca: Authority, records: ProxyRecord[]): Promise<void> {
  const fault = await trial(ca, []);
  if (fault !== undefined)
    throw invalid(`certificate: clients would refuse all that this CA signs (${fault}). Import another CA.`);
  if (!ca.limitsNames) return;

  const broken = new Map<string, Obstacle>();
  for (const { fqdn, current, draft } of records)
    for (const { spec } of [current ?? [], draft ?? []].flat()) {
      const obstacle = spec.tls === 'generated' && !spec.ourCa && (await obstacleTo(ca, fqdn, spec));
      if (obstacle) broken.set(fqdn, obstacle);
    }
  const [first] = broken.values();
  if (!first) return;
  const named = [...broken]
    .slice(0, MAX_NAMED)
    .map(([fqdn, { what }]) => (what === fqdn ? fqdn : `${fqdn} (${what})`));
  const more = broken.size > named.length ? ` and ${broken.size - named.length} more` : '';
  throw new BeachheadError(
    'Conflict',
    `This CA is not imported, because it cannot certify ${named.join(', ')}${more}. Clients would refuse the ` +
      `certificates (${first.cause}). Import another CA, or first run "beachhead proxy set" on each, with ${OTHER_WAYS}.`,
  );
}

/**
 * Why clients refuse a stored certificate, which an earlier release may not have verified. A handshake for each proxy
 * would slow a large fleet's list, so only chains with name constraints are tried, and each only once.
 */
export async function refusalOfStored(
  fleet: Fleet,
  fqdn: string,
  { certificate }: Pick<Revision, 'certificate'>,
): Promise<string | undefined> {
  if (!certificate) return undefined;
  const { pem, sealedKey } = certificate;
  const root = fleet.authorities.rootOf({ certificate });
  const id = sha256(pem + root);
  let known = storedRefusals.get(id);
  if (!known) {
    const limited = readCertificates('certificate', pem + root).some(constraintsOf);
    const opened = (): KeyAndCertificate => ({
      certificate: pem,
      key: fleet.master.openText(`serving-key/${fqdn}`, sealedKey),
    });
    known = { cause: limited ? await refusalUnder(root, opened()) : undefined };
    storedRefusals.set(id, known);
  }
  return known.cause;
}

async function trial(
  issuer: Authority,
  names: string[],
  subject: Wanted['subject'] = {},
): Promise<string | undefined> {
  trialKey ??= newPrivateKey();
  return refusalUnder(issuer.certificate, issuer.certifyServer(await trialKey, names, subject));
}

function refusalUnder(root: string, { key, certificate }: KeyAndCertificate): Promise<string | undefined> {
  return refusalOf({ key, chain: readCertificates('certificate', certificate + root) });
}

function cannotCertify(fqdn: string, { what, cause }: Obstacle): BeachheadError {
  return new BeachheadError(
    'Conflict',
    `The serving CA cannot certify ${what}: clients would refuse the certificate (${cause}). ` +
      `Import a CA that can, or give ${fqdn} other names, or ${OTHER_WAYS}.`,
  );
}
