import { createPublicKey, generateKeyPair, sign } from 'node:crypto';
import { promisify } from 'node:util';
import { algorithm, encode, encodeOid, TAG } from './der';
import { sha256 } from './digest';

const COMMON_NAME = '2.5.4.3';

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

/** It does without node-forge, which every site would otherwise keep in memory for this one call. */
export function createCsr(key: string, name: string): string {
  const commonName = encode(TAG.sequence, encodeOid(COMMON_NAME), encode(TAG.text, Buffer.from(name)));
  const contents = encode(
    TAG.sequence,
    encode(TAG.integer, Buffer.of(0)),
    encode(TAG.sequence, encode(TAG.set, commonName)),
    createPublicKey(key).export({ type: 'spki', format: 'der' }),
    // No attributes.
    encode(TAG.explicit),
  );
  const signature = encode(TAG.bits, Buffer.of(0), sign('sha256', contents, key));
  const request = encode(TAG.sequence, contents, algorithm(SHA256_WITH_RSA, encode(TAG.null)), signature);
  const lines = request.toString('base64').replace(/.{1,64}/g, '$&\n');
  return `-----BEGIN CERTIFICATE REQUEST-----\n${lines}-----END CERTIFICATE REQUEST-----\n`;
}
