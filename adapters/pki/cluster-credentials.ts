import { X509Certificate } from 'node:crypto';
import { Authority, type KeyAndCertificate } from './authority';
import { newPrivateKey, publicKeyOf } from './keys';

/** Issues an operator's client certificate for one cluster. Kubernetes reads the organisation as a group. */
export async function issueCredentials(
  root: KeyAndCertificate,
  lifetime: number,
  organisation?: string,
): Promise<KeyAndCertificate & { expiresAt: string }> {
  const key = await newPrivateKey();
  const subject = { commonName: 'beachhead-operator', organisation };
  const certificate = new Authority(root.certificate, root.key).issueClient(
    publicKeyOf(key),
    subject,
    'beachhead://operator',
    lifetime,
  );
  return { key, certificate, expiresAt: new Date(new X509Certificate(certificate).validTo).toISOString() };
}
