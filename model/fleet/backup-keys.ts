/** The keys that encrypt and decrypt a server backup. No error here quotes its input, which may be a secret. */
import { invalid } from '../errors';

export type EncryptionKey = { passphrase: string } | { recipients: string[] };
export type DecryptionKey = { passphrase: string } | { identities: string[] };

/** Refuses a passphrase that could not be typed at a prompt, because the file may be lost along with the server. */
export function parsePassphraseFile(text: string, field = 'passphrase-file'): string {
  const refusal = (rule: string): Error => invalid(`${field}: ${rule}`);
  const [passphrase, ...others] = text.split('\n').filter((line) => line.trim() !== '');
  if (passphrase === undefined) throw refusal('is empty');
  if (/[\p{Cc}\uFFFD]/u.test(passphrase)) throw refusal('must be UTF-8 text, with no control characters');
  // Do not just take the first line: if that were a comment, the comment would become the passphrase.
  if (others.length > 0) throw refusal('has several lines; it must hold the passphrase and nothing else');
  if (passphrase !== passphrase.trim())
    throw refusal('the passphrase begins or ends with a space, which nobody would type; remove it');
  return passphrase;
}

/** Reads what `age-keygen` writes: keys, one on a line, and comments. */
export function parseIdentityFile(text: string): string[] {
  if (/^\s*(age-encryption\.org\/|-----BEGIN AGE)/.test(text))
    throw invalid('identity: the file is itself encrypted. Pipe "age --decrypt FILE" into "--identity -".');
  const identities = text.split('\n').flatMap((raw, index) => {
    const line = raw.trim();
    if (line === '' || line.startsWith('#')) return [];
    if (/^AGE-SECRET-KEY-[A-Z0-9-]+$/i.test(line)) return [line.toUpperCase()];
    throw invalid(
      `identity: line ${index + 1} is not a secret key (AGE-SECRET-KEY-1...). Give the file that age-keygen wrote.`,
    );
  });
  if (identities.length === 0) throw invalid('identity: the file holds no secret key (AGE-SECRET-KEY-1...)');
  return identities;
}
