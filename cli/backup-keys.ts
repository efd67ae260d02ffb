/** Gets a backup's key from the options, or else from the terminal. */
import { invalid } from '../model/errors';
import {
  parseIdentityFile,
  parsePassphraseFile,
  type DecryptionKey,
  type EncryptionKey,
} from '../model/fleet/backup-keys';
import { MAX_BYTES } from '../model/limits';
import { readText } from './options';
import { warn } from './output';
import { askSecretly, hasTerminal } from './prompt';

export interface BackupKeyOptions {
  passphraseFile?: string;
  recipient?: string[];
  identity?: string;
  unencrypted?: boolean;
}

/** Gives nothing only for `--unencrypted`. */
export async function keyToEncrypt(options: BackupKeyOptions): Promise<EncryptionKey | undefined> {
  if (options.unencrypted) return undefined;
  if (options.recipient) return { recipients: options.recipient.map((key) => key.trim()) };
  if (options.passphraseFile !== undefined) return readPassphrase(options.passphraseFile);
  if (!hasTerminal())
    throw invalid(
      'A backup holds the master key, and there is no terminal to ask for a passphrase. ' +
        'Give --passphrase-file FILE or --recipient KEY, or --unencrypted to write it in the clear.',
    );
  const [passphrase, again] = await askSecretly(
    'Type a passphrase for the backup, which will not be shown, and press Enter.',
    'Type the passphrase again.',
  );
  if (passphrase !== again) throw invalid('The two passphrases differ. No backup was written.');
  if (!passphrase?.trim()) throw invalid('The passphrase is empty. For no encryption, give --unencrypted.');
  return { passphrase };
}

/** Gives nothing for a file that is not encrypted. */
export async function keyToDecrypt(
  file: string,
  { passphraseFile, identity, unencrypted }: BackupKeyOptions,
): Promise<DecryptionKey | undefined> {
  const needed = await (await import('../adapters/formats/age.js')).keyNeededFor(file);
  if (needed === undefined) {
    if ((passphraseFile ?? identity) !== undefined) warn([`${file} is not encrypted, so no key is used.`]);
    return undefined;
  }
  if (needed === 'identity') {
    if (identity !== undefined)
      return { identities: parseIdentityFile(await readText('identity', identity, MAX_BYTES.secret)) };
    throw invalid(`${file} is encrypted to a public key. Give the secret key's file with --identity FILE.`);
  }
  if (passphraseFile !== undefined) return readPassphrase(passphraseFile);
  if (identity !== undefined || unencrypted || !hasTerminal())
    throw invalid(
      `${file} is encrypted to a passphrase. Give --passphrase-file FILE, or no option at a terminal.`,
    );
  const [passphrase = ''] = await askSecretly(
    "Type the backup's passphrase, which will not be shown, and press Enter.",
  );
  return { passphrase };
}

async function readPassphrase(path: string): Promise<{ passphrase: string }> {
  return { passphrase: parsePassphraseFile(await readText('passphrase-file', path, MAX_BYTES.secret)) };
}
