/** Streams in the age format (age-encryption.org/v1). */
import { Decrypter, Encrypter } from 'age-encryption';
import { createReadStream } from 'node:fs';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { ReadableStream } from 'node:stream/web';
import { invalid, messageOf } from '../../model/errors';
import type { DecryptionKey, EncryptionKey } from '../../model/fleet/backup-keys';

const HEADER = 'age-encryption.org/';
const ARMORED_HEADER = '-----BEGIN AGE ENCRYPTED FILE-----';

export type Cipher = (source: Readable) => Promise<Readable>;

/** Tells from its header which kind of key decrypts a file. Returns undefined if the file is not encrypted. */
export async function keyNeededFor(path: string): Promise<'passphrase' | 'identity' | undefined> {
  const head = await buffer(createReadStream(path, { end: 63 })).then(String, (error: unknown) => {
    throw invalid(`Cannot read ${path} (${messageOf(error)}).`);
  });
  if (head.startsWith(ARMORED_HEADER))
    throw invalid(`${path} is in age's text form (--armor). Decrypt it with "age --decrypt" first.`);
  if (!head.startsWith(HEADER)) return undefined;
  return head.includes('\n-> scrypt ') ? 'passphrase' : 'identity';
}

/** `field` is where the recipients were given, for a refusal. */
export function encryptionTo(key: EncryptionKey, field = 'recipient'): Cipher {
  const encrypter = new Encrypter();
  if ('passphrase' in key) encrypter.setPassphrase(key.passphrase);
  else
    addEach(key.recipients, encrypter.addRecipient.bind(encrypter), (which) =>
      invalid(
        `${field}: ${which} is not an age public key (age1...), or is mistyped. "age-keygen -y FILE" prints one. SSH and plugin keys are not supported.`,
      ),
    );
  return async (source) => Readable.from(await encrypter.encrypt(webStreamOf(source)));
}

/** With a wrong key, the cipher's promise rejects. Damage later in the file shows as an error on the stream. */
export function decryptionWith(key: DecryptionKey): Cipher {
  const decrypter = new Decrypter();
  if ('passphrase' in key) decrypter.addPassphrase(key.passphrase);
  else
    addEach(key.identities, decrypter.addIdentity.bind(decrypter), (which) =>
      invalid(`identity: ${which} is mistyped or cut short`),
    );
  return async (source) => {
    try {
      return Readable.from(await decrypter.decrypt(webStreamOf(source)));
    } catch (error) {
      source.destroy();
      // The library's errors have no codes.
      if (!messageOf(error).startsWith('no identity matched')) throw error;
      throw invalid(
        'passphrase' in key
          ? 'The passphrase does not open this backup.'
          : 'The backup was not encrypted to any key in the identity file.',
      );
    }
  };
}

/** The library's own errors quote the key, so they are dropped. */
function addEach(keys: string[], add: (key: string) => void, refusal: (which: string) => Error): void {
  for (const [index, key] of keys.entries()) {
    try {
      add(key);
    } catch {
      throw refusal(keys.length === 1 ? 'the key' : `key ${index + 1}`);
    }
  }
}

/** Not `Readable.toWeb`: it treats its high-water mark in bytes as a count of chunks, and would buffer a gigabyte. */
function webStreamOf(source: Readable): ReadableStream<Uint8Array> {
  return ReadableStream.from<Uint8Array>(source);
}
