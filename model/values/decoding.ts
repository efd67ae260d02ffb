import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { invalid } from '../errors';

/** UTF-8, or UTF-16 with its byte-order mark. For a file that may be binary: other bytes become U+FFFD. */
export function decodeLoosely(bytes: Uint8Array): string {
  return legacyHookDecode(bytes).replace(/\r\n?/g, '\n');
}

/**
 * Refuses a file in any other encoding. Its text would otherwise be stored with wrong letters, or be refused with a
 * message that blames a value.
 */
export function decodeText(bytes: Uint8Array, name: string): string {
  const text = decodeLoosely(bytes);
  const at = text.search(/[\uFFFD\0]/);
  if (at < 0) return text;
  throw invalid(
    `${name}: line ${text.slice(0, at).split('\n').length} cannot be read, because the file's encoding is not UTF-8. ` +
      'Save it as UTF-8; in Excel, that is the type "CSV UTF-8".',
  );
}
