import forge from 'node-forge';
import { createPublicKey, generateKeyPair, sign } from 'node:crypto';
import { promisify } from 'node:util';
import { attempt, BeachheadError } from '../../model/errors';
import { bytesOf } from './der';
import { sha256 } from './digest';

const { pki } = forge;

export const SHA256_WITH_RSA = '1.2.840.113549.1.1.11';

/** Keys travel as PEM text. They are RSA, which every package manager in the field accepts. */
export async function newPrivateKey(bits = 2048): Promise<string> {
  const { privateKey } = await promisify(generateKeyPair)('rsa', { modulusLength: bits });
  return privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
}

export function publicKeyOf(key: string): string {
  return createPublicKey(key).export({ type: 'spki', format: 'pem' }).toString();
}

export function keyDigest(key: string): string {
  return sha256(createPublicKey(key).export({ type: 'spki', format: 'der' }));
}

/** node-forge has these, and its type definitions lack them. */
export const toBeSigned = pki as unknown as {
  getTBSCertificate(certificate: forge.pki.Certificate): forge.asn1.Asn1;
  getCertificationRequestInfo(request: forge.pki.CertificateSigningRequest): forge.asn1.Asn1;
};

export function createCsr(key: string, name: string): string {
  const request = pki.createCertificationRequest();
  request.publicKey = pki.publicKeyFromPem(publicKeyOf(key));
  request.setSubject([{ name: 'commonName', value: name }]);
  request.signatureOid = request.siginfo.algorithmOid = SHA256_WITH_RSA;
  // node:crypto signs, since its RSA is native and runs in constant time.
  request.signature = sign('sha256', bytesOf(toBeSigned.getCertificationRequestInfo(request)), key).toString(
    'binary',
  );
  return pki.certificationRequestToPem(request);
}

/** Takes the public key from a CSR that proves possession of it. Its names and extensions are ignored. */
export function publicKeyOfCsr(csr: string): string {
  const refuse = (rule: string): never => {
    throw new BeachheadError('InvalidInput', `csr: ${rule}`);
  };
  const request = attempt(() => pki.certificationRequestFromPem(csr));
  if (!request?.publicKey) return refuse('must be a certificate request for an RSA key, in PEM form');
  const { n, e } = request.publicKey as forge.pki.rsa.PublicKey;
  if (n.bitLength() < 2048 || n.bitLength() > 4096 || e.toString() !== '65537') {
    return refuse(`has a key of ${n.bitLength()} bits; it must have 2048 to 4096, and the exponent 65537`);
  }
  if (attempt(() => request.verify()) !== true) return refuse('is not signed by its own key');
  return pki.publicKeyToPem(request.publicKey);
}
