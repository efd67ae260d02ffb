/** Reads certificates and keys in the forms that people have them: PEM, DER, PKCS #7 and PKCS #12. */
import { createPrivateKey, X509Certificate, type KeyObject, type PrivateKeyInput } from 'node:crypto';
import { attempt, invalid, messageOf, type BeachheadError } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import { decodeLoosely } from '../../model/values/decoding';
import { tooLarge } from '../system/streams';
import { normaliseBundle, readCertificates, splitPem } from './certificates';
import { elementAt, oidOf, partsOf, TAG, type Element } from './der';
import { unpackPkcs12, WrongPassword } from './pkcs12';

const SIGNED_DATA = '1.2.840.113549.1.7.2';
const PKCS12_VERSION = 3;
const BASE64 = /^[A-Za-z\d+/=\s]+$/;

export interface UserSupplied {
  certificates: X509Certificate[];
  keys: KeyObject[];
}

/** Turns a file into text for a JSON request: PEM and base64 as they are, and anything else encoded as base64. */
export function asText(bytes: Buffer): string {
  const text = decodeLoosely(bytes);
  return text.includes('-----BEGIN') || BASE64.test(text) ? text : bytes.toString('base64');
}

/** Reads any mix of certificates and keys, in any order. `field` names the input in error messages. */
export function readUserSupplied(
  field: string,
  content: Buffer | string | undefined,
  password?: string,
): UserSupplied {
  if (content === undefined) return { certificates: [], keys: [] };
  if (content.length > 2 * MAX_BYTES.certificateFile) throw tooLarge(field, MAX_BYTES.certificateFile);
  const text = asText(Buffer.from(content));
  const reader = new Reader(field, password);
  const found = text.includes('-----BEGIN') ? reader.pem(text) : reader.der(Buffer.from(text, 'base64'));
  if (found.certificates.length + found.keys.length > 0) return found;
  throw invalid(
    text.includes('CERTIFICATE REQUEST')
      ? `${field}: is a certificate request; give the certificate that the CA made from it`
      : `${field}: holds no certificate and no private key, as PEM, DER, PKCS #7 or PKCS #12`,
  );
}

/** A file of CA certificates in any form, as PEM text. */
export function readCaBundle(field: string, bytes: Buffer): string {
  const { certificates, keys } = readUserSupplied(field, bytes);
  if (keys.length > 0) throw invalid(`${field}: holds a private key; give certificates only`);
  return normaliseBundle(field, certificates.join(''));
}

class Reader {
  constructor(
    private readonly field: string,
    private readonly password: string | undefined,
  ) {}

  pem(pasted: string): UserSupplied {
    // Text that was copied out of JSON or a shell variable has a literal backslash and "n" for each line end.
    const text = pasted.replace(/\\[rn]/g, '\n');
    const { blocks: keys, rest } = splitPem(text, /PRIVATE KEY$/);
    if (/-----(BEGIN|END) [A-Z ]*PRIVATE KEY/.test(rest))
      throw invalid(`${this.field}: has a key that is cut short; copy it again`);
    const bundled = splitPem(rest, /^PKCS ?#?7/).blocks.flatMap(
      (block) => this.der(Buffer.from(block.replace(/-----.*-----/g, ''), 'base64')).certificates,
    );
    const plain = /-----(BEGIN|END) (TRUSTED |X509 )?CERTIFICATE-/.test(rest)
      ? readCertificates(this.field, rest)
      : [];
    return {
      certificates: [...plain, ...bundled],
      keys: keys.map((key) => this.key({ key }, key.includes('ENCRYPTED'))),
    };
  }

  der(bytes: Buffer): UserSupplied {
    const [first, second] = attempt(() => partsOf(elementAt(bytes))) ?? [];
    if (!first || !second) return { certificates: [], keys: [] };
    if (oidOf(first) === SIGNED_DATA) return this.pkcs7(second);
    if (first.tag === TAG.integer && first.content[0] === PKCS12_VERSION)
      return this.pkcs12(elementAt(bytes));

    const certificate = attempt(() => new X509Certificate(bytes));
    if (certificate) return { certificates: [certificate], keys: [] };
    if (first.tag === TAG.sequence && second.tag === TAG.octets)
      return { certificates: [], keys: [this.key({ key: bytes, format: 'der', type: 'pkcs8' }, true)] };
    const keys = (['pkcs8', 'pkcs1', 'sec1'] as const).flatMap(
      (type) => attempt(() => createPrivateKey({ key: bytes, format: 'der', type })) ?? [],
    );
    return { certificates: [], keys: keys.slice(0, 1) };
  }

  private pkcs7(content: Element): UserSupplied {
    const certificates = attempt(() => {
      const set = partsOf(partsOf(content)[0]).find(({ tag }) => tag === TAG.explicit);
      return partsOf(set).map(({ bytes }) => new X509Certificate(bytes));
    });
    if (!certificates) throw invalid(`${this.field}: has a certificate that is damaged; copy it again`);
    return { certificates, keys: [] };
  }

  private pkcs12(file: Element): UserSupplied {
    try {
      const { certificates, keys } = unpackPkcs12(file, this.password ?? '');
      return {
        certificates: certificates.map((bytes) => new X509Certificate(bytes)),
        keys: keys.map((key) => createPrivateKey({ key, format: 'der', type: 'pkcs8' })),
      };
    } catch (error) {
      if (error instanceof WrongPassword) throw this.wrongPassword();
      throw invalid(`${this.field}: cannot be read (${messageOf(error)}). Convert it with "openssl pkcs12".`);
    }
  }

  private key(input: PrivateKeyInput, encrypted: boolean): KeyObject {
    const key = attempt(() =>
      createPrivateKey({ ...input, passphrase: encrypted ? (this.password ?? '') : undefined }),
    );
    if (key) return key;
    throw encrypted
      ? this.wrongPassword()
      : invalid(`${this.field}: has a key that is damaged; copy it again`);
  }

  private wrongPassword(): BeachheadError {
    return invalid(
      this.password === undefined
        ? `${this.field}: is encrypted; give its password with --password-file or --password-secret`
        : `${this.field}: the password is wrong`,
    );
  }
}
