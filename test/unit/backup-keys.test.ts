import { generateIdentity, identityToRecipient } from 'age-encryption';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { decryptionWith, encryptionTo } from '../../adapters/formats/age';
import { parseIdentityFile, parsePassphraseFile } from '../../model/fleet/backup-keys';
import { decodeText } from '../../model/values/decoding';

test.each([
  ['with no line end', Buffer.from('grüne Äpfel')],
  ['from Notepad', Buffer.from('\uFEFFgrüne Äpfel\r\n\r\n')],
  ['from PowerShell', Buffer.from('\uFEFFgrüne Äpfel\r\n', 'utf16le')],
])('a passphrase file %s gives the passphrase', (_, bytes) => {
  expect(parsePassphraseFile(decodeText(bytes, 'file'))).toBe('grüne Äpfel');
});

test.each([
  ['nothing', Buffer.from(' \n'), /is empty/],
  ['a comment', Buffer.from('# the backups\nsecret\n'), /several lines/],
  ['a stray space', Buffer.from('secret \r\n'), /ends with a space/],
  ['Latin-1', Buffer.from('grüne Äpfel', 'latin1'), /UTF-8/],
  ['UTF-16 and no mark', Buffer.from('secret', 'utf16le'), /UTF-8/],
])('a passphrase file with %s is refused', (_, bytes, reason) => {
  expect(() => parsePassphraseFile(decodeText(bytes, 'file'))).toThrow(reason);
});

test('an identity file gives each of its keys', () => {
  expect(parseIdentityFile('# one\n AGE-SECRET-KEY-1AA \n\nage-secret-key-1bb')).toEqual([
    'AGE-SECRET-KEY-1AA',
    'AGE-SECRET-KEY-1BB',
  ]);
});

test.each([
  ['# public key: age1aa\n', /holds no secret key/],
  ['# mine\nage1aa\n', /line 2 is not a secret key/],
  ['-----BEGIN AGE ENCRYPTED FILE-----\n', /itself encrypted/],
])('the identity file %j is refused', (text, reason) => {
  expect(() => parseIdentityFile(text)).toThrow(reason);
});

describe('an age stream', () => {
  let encrypt, decrypt;
  beforeAll(async () => {
    const identity = await generateIdentity();
    encrypt = encryptionTo({ recipients: [await identityToRecipient(identity)] });
    decrypt = decryptionWith({ identities: [identity] });
  });

  test('gives its first bytes without reading the whole source', async () => {
    let read = 0;
    const chunks = function* () {
      for (; read < 2000; read++) yield Buffer.alloc(64 * 1024, 7);
    };
    for await (const chunk of await decrypt(await encrypt(Readable.from(chunks())))) {
      expect(chunk[0]).toBe(7);
      break;
    }
    expect(read).toBeLessThan(100);
  });

  test('fails when its source does, and does not end as if it were whole', async () => {
    const chunks = function* () {
      yield Buffer.alloc(200_000);
      throw new Error('The store is gone.');
    };
    await expect(buffer(await encrypt(Readable.from(chunks())))).rejects.toThrow('The store is gone.');
  });
});
