import {
  createCipheriv,
  createDecipheriv,
  createPrivateKey,
  hkdfSync,
  privateDecrypt,
  publicEncrypt,
  randomBytes,
  type CipherGCM,
  type DecipherGCM,
} from 'node:crypto';
import { attempt, BeachheadError } from '../../model/errors';

const FORMAT = Buffer.from([1]);
const NONCE_END = 13;
const TAG_END = 29;

/** Encrypts with AES-256-GCM, as: format byte, nonce, tag, ciphertext. */
export function seal(key: Buffer, plain: Buffer): Buffer {
  const nonce = randomBytes(NONCE_END - FORMAT.length);
  const cipher = createCipheriv('aes-256-gcm', key, nonce).setAAD(FORMAT);
  const body = Buffer.concat([cipher.update(plain), cipher.final()]);
  return Buffer.concat([FORMAT, nonce, cipher.getAuthTag(), body]);
}

export function unseal(key: Buffer, sealed: Buffer, what: string): Buffer {
  try {
    const decipher = decipherFor(key, sealed);
    return Buffer.concat([decipher.update(sealed.subarray(TAG_END)), decipher.final()]);
  } catch {
    throw cannotDecrypt(what);
  }
}

/**
 * Like `seal`, for content that need not fit in memory. The content is read twice, because the format has the
 * authentication tag before the ciphertext.
 */
export async function* sealStream(key: Buffer, open: () => AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const nonce = randomBytes(NONCE_END - FORMAT.length);
  const newCipher = (): CipherGCM => createCipheriv('aes-256-gcm', key, nonce).setAAD(FORMAT);
  const first = newCipher();
  for await (const chunk of open()) first.update(chunk);
  first.final();
  yield Buffer.concat([FORMAT, nonce, first.getAuthTag()]);
  const second = newCipher();
  for await (const chunk of open()) yield second.update(chunk);
  second.final();
  if (!second.getAuthTag().equals(first.getAuthTag()))
    throw new BeachheadError('Corrupt', 'The content changed while it was being sealed.');
}

/** The authentication tag is checked last, so do not trust any output until the stream has ended without an error. */
export async function* unsealStream(
  key: Buffer,
  sealed: AsyncIterable<Buffer>,
  what: string,
): AsyncGenerator<Buffer> {
  let head = Buffer.alloc(0);
  let decipher: DecipherGCM | undefined;
  for await (const chunk of sealed) {
    if (decipher) yield decipher.update(chunk);
    else if ((head = Buffer.concat([head, chunk])).length >= TAG_END) {
      decipher = decipherFor(key, head);
      yield decipher.update(head.subarray(TAG_END));
    }
  }
  if (!attempt(() => decipher?.final())) throw cannotDecrypt(what);
}

function decipherFor(key: Buffer, head: Buffer): DecipherGCM {
  return createDecipheriv('aes-256-gcm', key, head.subarray(1, NONCE_END), { authTagLength: 16 })
    .setAAD(head.subarray(0, 1))
    .setAuthTag(head.subarray(NONCE_END, TAG_END));
}

function cannotDecrypt(what: string): BeachheadError {
  return new BeachheadError(
    'Corrupt',
    `Cannot decrypt ${what}: it is damaged, or sealed under another master key.`,
  );
}

/** Seals under a random secret that is used once, and that only the holder of an RSA key can read. */
export function sealFor(certificate: string, plain: Buffer): Buffer {
  const secret = randomBytes(32);
  return Buffer.concat([
    publicEncrypt({ key: certificate, oaepHash: 'sha256' }, secret),
    seal(secret, plain),
  ]);
}

export function unsealWith(privateKey: string, sealed: Buffer): Buffer {
  const key = createPrivateKey(privateKey);
  const end = Math.ceil((key.asymmetricKeyDetails?.modulusLength ?? 0) / 8);
  const secret = attempt(() => privateDecrypt({ key, oaepHash: 'sha256' }, sealed.subarray(0, end)));
  if (!secret) throw new BeachheadError('Unavailable', 'What the gateway sent is sealed for another key.');
  return unseal(secret, sealed.subarray(end), 'what the gateway sent');
}

/** Derives a separate key for each purpose, so that a sealed value cannot be opened as another kind of value. */
export class MasterKey {
  constructor(private readonly bytes: Buffer) {}

  keyFor(purpose: string): Buffer {
    return Buffer.from(hkdfSync('sha256', this.bytes, purpose, 'beachhead', 32));
  }

  sealText(purpose: string, text: string): string {
    return seal(this.keyFor(purpose), Buffer.from(text)).toString('base64');
  }

  openText(purpose: string, sealed: string): string {
    return unseal(this.keyFor(purpose), Buffer.from(sealed, 'base64'), purpose).toString();
  }

  /** Join secrets are derived and not stored, so a workflow can issue one without the secret entering its history. */
  joinSecret(node: string, invitation: string, attempt: number): string {
    return this.keyFor(`join/${node}/${invitation}/${attempt}`).toString('base64url');
  }
}
