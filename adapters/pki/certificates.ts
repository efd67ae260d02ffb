import { X509Certificate } from 'node:crypto';
import { isIPv6 } from 'node:net';
import type { Facts } from '../../model/certificates/renewal-policy';
import type { Key } from '../../model/certificates/site-keys';
import { BeachheadError } from '../../model/errors';
import { normalAddress } from '../../model/values/addresses';
import type { CertificateView } from '../../model/views';
import { sha256 } from './digest';

const PEM_BLOCK = /-----BEGIN ([A-Z\d ]+)-----([^]*?)-----END \1-----/g;

export function fingerprintOf(certificate: string | Buffer): string {
  return sha256(new X509Certificate(certificate).raw);
}

export function describeCertificate(role: string, pem: string): CertificateView {
  const certificate = new X509Certificate(pem);
  return {
    role,
    subject: certificate.subject,
    names: certificate.subjectAltName?.split(', ') ?? [],
    serial: certificate.serialNumber.toLowerCase(),
    fingerprint: sha256(certificate.raw),
    notAfter: new Date(certificate.validTo).toISOString(),
    pem,
  };
}

export function factsOf(certificate: X509Certificate): Omit<Facts, 'root' | 'rightIssuer'> {
  const names = certificate.subjectAltName?.split(', ').map((name) => name.replace(/^[^:]*:/, '')) ?? [];
  return {
    fingerprint: sha256(certificate.raw),
    serial: certificate.serialNumber.toLowerCase(),
    subject: oneLine(certificate.subject),
    issuer: oneLine(certificate.issuer),
    names: names.map((name) => (isIPv6(name) && normalAddress(name)) || name),
    notBefore: Date.parse(certificate.validFrom),
    notAfter: Date.parse(certificate.validTo),
  };
}

export function keyOf({ publicKey, validFrom }: X509Certificate): Key {
  const keyDigest = sha256(publicKey.export({ type: 'spki', format: 'der' }));
  return { keyDigest, notBefore: Date.parse(validFrom) };
}

/** A certificate that has only alternative names has no subject at all. */
function oneLine(distinguishedName: string | undefined): string {
  return distinguishedName?.replaceAll('\n', ', ') ?? '';
}

/** Splits text into its PEM blocks of one kind, such as CERTIFICATE, and whatever else it holds. */
export function splitPem(text: string, kind: RegExp): { blocks: string[]; rest: string } {
  const blocks: string[] = [];
  const rest = text.replace(PEM_BLOCK, (block, label: string, body: string) => {
    if (!kind.test(label)) return block;
    // Pasting indents, joins and rewraps lines, and OpenSSL reads none of that.
    const [, cipher, data = ''] = /^(?:[^]*DEK-Info:\s*([\w-]+,[\dA-F]{16,32}))?([^]*)$/.exec(body) ?? [];
    const headers = cipher === undefined ? [] : ['Proc-Type: 4,ENCRYPTED', `DEK-Info: ${cipher}`, ''];
    const lines = data.replace(/\s/g, '').match(/.{1,64}/g) ?? [];
    blocks.push([`-----BEGIN ${label}-----`, ...headers, ...lines, `-----END ${label}-----`, ''].join('\n'));
    return '';
  });
  return { blocks, rest };
}

/** Reads the certificates in text that a person gave as `field`, skipping any notes between them. */
export function readCertificates(field: string, text: string): X509Certificate[] {
  const { blocks, rest } = splitPem(text, /^(TRUSTED |X509 )?CERTIFICATE$/);
  const refusal = (rule: string): BeachheadError => new BeachheadError('InvalidInput', `${field}: ${rule}`);
  if (/-----(BEGIN|END) CERTIFICATE(?! REQUEST)/.test(rest))
    throw refusal('has a certificate that is cut short; copy it again');
  if (blocks.length === 0) throw refusal('must hold a certificate in PEM form');
  return blocks.map((block, index) => {
    try {
      return new X509Certificate(block);
    } catch {
      throw refusal(`certificate ${index + 1} is damaged; copy it again`);
    }
  });
}

/** Gives the same text for the same set of certificates, whatever their order and formatting. */
export function normaliseBundle(field: string, text: string): string {
  return [...new Set(readCertificates(field, text).map(String))].sort().join('');
}
