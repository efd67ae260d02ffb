/** Signs a certificate with a key of any kind that a CA may have. node-forge knows only RSA. */
import forge from 'node-forge';
import { sign, X509Certificate, type KeyObject } from 'node:crypto';
import { invalid } from '../../model/errors';
import { algorithm, elementAt, encode, partsOf, TAG } from './der';
import { SHA256_WITH_RSA } from './keys';

const ECDSA_WITH_SHA256 = '1.2.840.10045.4.3.2';
const ED25519 = '1.3.101.112';
const RSA_PSS = '1.2.840.113549.1.1.10';
const MGF1 = '1.2.840.113549.1.1.8';

interface Scheme {
  identifier: Buffer;
  hash: string | null;
  saltLength?: number;
}

/** node-forge has this, and its type definitions lack it. */
const toBeSigned = forge.pki as unknown as {
  getTBSCertificate(certificate: forge.pki.Certificate): forge.asn1.Asn1;
};

/** Encodes what node-forge has built. */
export function bytesOf(node: forge.asn1.Asn1): Buffer {
  return Buffer.from(forge.asn1.toDer(node).getBytes(), 'binary');
}

/** node-forge lays out the contents, and `issuer` goes into them as it is. Gives PEM text. */
export function signCertificate(certificate: forge.pki.Certificate, key: KeyObject, issuer: Buffer): string {
  const { identifier, hash, saltLength } = schemeFor(key);
  certificate.siginfo.algorithmOid = SHA256_WITH_RSA;
  const fields = partsOf(elementAt(bytesOf(toBeSigned.getTBSCertificate(certificate)))).map(
    ({ bytes }) => bytes,
  );
  // They follow the version and the serial number.
  fields.splice(2, 2, identifier, issuer);
  const contents = encode(TAG.sequence, ...fields);
  const signature = encode(TAG.bits, Buffer.of(0), sign(hash, contents, { key, saltLength }));
  return String(new X509Certificate(encode(TAG.sequence, contents, identifier, signature)));
}

function schemeFor({ asymmetricKeyType: type, asymmetricKeyDetails: details }: KeyObject): Scheme {
  if (type === 'rsa') return { identifier: algorithm(SHA256_WITH_RSA, encode(TAG.null)), hash: 'sha256' };
  if (type === 'ec') return { identifier: algorithm(ECDSA_WITH_SHA256), hash: 'sha256' };
  if (type === 'ed25519') return { identifier: algorithm(ED25519), hash: null };
  if (type !== 'rsa-pss') throw invalid('key: must be RSA, RSA-PSS, ECDSA or Ed25519');

  // Such a key may be restricted to one hash and to a least length of salt.
  const { hashAlgorithm: hash = 'sha256', mgf1HashAlgorithm = hash, saltLength: least = 0 } = details ?? {};
  if (mgf1HashAlgorithm !== hash)
    throw invalid(`key: signs with ${hash} and masks with ${mgf1HashAlgorithm}, a mix that apt refuses`);
  const saltLength = Math.max(least, 32);
  const digest = algorithm(forge.pki.oids[hash] ?? '', encode(TAG.null));
  const parameters = [
    digest,
    algorithm(MGF1, digest),
    encode(TAG.integer, Buffer.from(forge.asn1.integerToDer(saltLength).getBytes(), 'binary')),
  ].map((each, index) => encode(TAG.explicit + index, each));
  return { identifier: algorithm(RSA_PSS, encode(TAG.sequence, ...parameters)), hash, saltLength };
}
