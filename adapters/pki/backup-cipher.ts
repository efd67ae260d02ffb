/** Encryption in the age format for a server, which must read back what it wrote and must not block meanwhile. */
import { Decrypter, Encrypter, Stanza, type Recipient } from 'age-encryption';
import { createCipheriv, randomBytes, scrypt, type ScryptOptions } from 'node:crypto';
import { Readable } from 'node:stream';
import { ReadableStream } from 'node:stream/web';
import { promisify } from 'node:util';
import type { EncryptionKey } from '../../model/fleet/backup-keys';
import type { Cipher } from '../formats/age';

/** age's default: scrypt's cost is two to this power. It takes 256 MiB for about a second. */
const WORK_FACTOR = 18;

/**
 * Ciphers for one file. age encrypts a file under a random key, which its header wraps for each recipient. `decrypt`
 * uses that key, so it needs no recipient's secret, and the server cannot open the file once it has dropped the pair.
 * The header is authenticated under the same key, so damage to a recipient's part of it is found too.
 */
export function cipherPairFor(key: EncryptionKey): Record<'encrypt' | 'decrypt', Cipher> {
  let fileKey: Uint8Array | null = null;
  const encrypter = new Encrypter();
  for (const recipient of 'passphrase' in key ? [passphraseRecipient(key.passphrase)] : key.recipients)
    encrypter.addRecipient(recipient);
  encrypter.addRecipient({
    wrapFileKey(chosen) {
      fileKey = chosen;
      return [];
    },
  });
  const decrypter = new Decrypter();
  decrypter.addIdentity({ unwrapFileKey: () => fileKey });
  return {
    encrypt: async (source) =>
      Readable.from(await encrypter.encrypt(ReadableStream.from<Uint8Array>(source))),
    decrypt: async (source) =>
      Readable.from(await decrypter.decrypt(ReadableStream.from<Uint8Array>(source))),
  };
}

/** age's "scrypt" recipient. The library's own computes scrypt on the main thread, which would stall every site. */
function passphraseRecipient(passphrase: string): Recipient {
  const derive = promisify<string, Buffer, number, ScryptOptions, Buffer>(scrypt);
  return {
    async wrapFileKey(fileKey) {
      const salt = randomBytes(16);
      const labelled = Buffer.concat([Buffer.from('age-encryption.org/v1/scrypt'), salt]);
      const key = await derive(passphrase, labelled, 32, {
        N: 2 ** WORK_FACTOR,
        r: 8,
        p: 1,
        maxmem: 2 ** 29,
      });
      const cipher = createCipheriv('chacha20-poly1305', key, Buffer.alloc(12), { authTagLength: 16 });
      const wrapped = Buffer.concat([cipher.update(fileKey), cipher.final(), cipher.getAuthTag()]);
      return [
        new Stanza(['scrypt', salt.toString('base64').replace(/=+$/, ''), String(WORK_FACTOR)], wrapped),
      ];
    },
  };
}
