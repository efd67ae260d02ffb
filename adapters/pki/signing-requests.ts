import forge from 'node-forge';
import { attempt, BeachheadError } from '../../model/errors';

const { pki } = forge;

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
