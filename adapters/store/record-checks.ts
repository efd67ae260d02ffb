/** Checks for damage that leaves a record valid for its schema. Each throws an error that names the field. */
import { LRUCache } from 'lru-cache';
import { X509Certificate } from 'node:crypto';
import { attempt } from '../../model/errors';
import { revisionsOf, type ProxyRecord } from '../../model/proxies/record';
import { readCertificates } from '../pki/certificates';
import { sha256 } from '../pki/digest';

/** Digests of the PEM texts that are known to parse. Parsing one costs more than reading its record. */
const parsed = new LRUCache<string, true>({ max: 50_000 });

export function checkPem(field: string, pem: string | undefined): void {
  if (pem === undefined) return;
  const digest = sha256(pem);
  if (parsed.get(digest)) return;
  if (!attempt(() => isWhole(pem))) throw new Error(`${field} is not a whole certificate`);
  parsed.set(digest, true);
}

/** OpenSSL reads only a chain's first certificate, and its key and dates only when it is asked for them. */
function isWhole(pem: string): boolean {
  const { publicKey, validFrom, validTo } = new X509Certificate(pem);
  if (pem.lastIndexOf('-----BEGIN') > 0) readCertificates('chain', pem);
  return publicKey.type === 'public' && Date.parse(validFrom) <= Date.parse(validTo);
}

/** A record under another's key would have its subject's changes written to the other. */
export function checkName(record: { name: string }, name: string): void {
  if (record.name !== name) throw new Error(`it is the record of ${record.name}`);
}

export function checkProxy(record: ProxyRecord, name: string): void {
  checkName({ name: record.fqdn }, name);
  const revisions = revisionsOf(record);
  if (revisions.length === 0) throw new Error('it has no revision');
  for (const { certificate } of revisions) {
    checkPem('certificate.pem', certificate?.pem);
    checkPem('certificate.root', certificate?.root);
  }
}
