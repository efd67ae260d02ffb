/** Reads certificates and keys in the forms that people have them: PEM, DER, PKCS #7 and PKCS #12. */
import forge from 'node-forge';
import { createPrivateKey, X509Certificate, type KeyObject, type PrivateKeyInput } from 'node:crypto';
import { attempt, invalid, messageOf, type BeachheadError } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import { decodeLoosely } from '../../model/values/decoding';
import { tooLarge } from '../system/streams';
import { normaliseBundle, readCertificates, splitPem } from './certificates';
import { bytesOf, partsOf, treeOf, universal } from './der';

const { asn1, pki, pkcs12 } = forge;

const SIGNED_DATA = '1.2.840.113549.1.7.2';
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
    const tree = attempt(() => treeOf(bytes));
    const [first, second] = partsOf(tree);
    if (!tree || !first || !second) return { certificates: [], keys: [] };
    if (first.type === asn1.Type.OID && asn1.derToOid(first.value as string) === SIGNED_DATA) {
      const set = partsOf(partsOf(second)[0]).find(
        ({ tagClass }) => tagClass === asn1.Class.CONTEXT_SPECIFIC,
      );
      return { certificates: partsOf(set).map(certificateIn), keys: [] };
    }
    if (first.type === asn1.Type.INTEGER && first.value === '\x03') return this.pkcs12(tree);

    const certificate = attempt(() => new X509Certificate(bytes));
    if (certificate) return { certificates: [certificate], keys: [] };
    if (first.type === asn1.Type.SEQUENCE && second.type === asn1.Type.OCTETSTRING)
      return { certificates: [], keys: [this.key({ key: bytes, format: 'der', type: 'pkcs8' }, true)] };
    const keys = (['pkcs8', 'pkcs1', 'sec1'] as const).flatMap(
      (type) => attempt(() => createPrivateKey({ key: bytes, format: 'der', type })) ?? [],
    );
    return { certificates: [], keys: keys.slice(0, 1) };
  }

  private pkcs12(tree: forge.asn1.Asn1): UserSupplied {
    const bags = this.bagsIn(tree);
    // node-forge parses only RSA, and leaves any other kind as it found it.
    const ofType = (pattern: RegExp): forge.pkcs12.Bag[] =>
      bags.filter(({ type }) => pattern.test(pki.oids[type] ?? ''));
    return {
      certificates: ofType(/^certBag$/).map((bag) =>
        certificateIn(bag.cert ? pki.certificateToAsn1(bag.cert) : bag.asn1),
      ),
      keys: ofType(/keyBag$/i).map((bag) =>
        createPrivateKey(
          bag.key ? pki.privateKeyToPem(bag.key) : { key: bytesOf(bag.asn1), format: 'der', type: 'pkcs8' },
        ),
      ),
    };
  }

  private bagsIn(tree: forge.asn1.Asn1): forge.pkcs12.Bag[] {
    const open = (file: forge.asn1.Asn1, password: string): forge.pkcs12.Bag[] =>
      pkcs12.pkcs12FromAsn1(file, false, password).safeContents.flatMap(({ safeBags }) => safeBags);
    const password = this.password ?? '';
    try {
      return open(tree, password);
    } catch (error) {
      if (/MAC could not be verified/.test(messageOf(error))) throw this.wrongPassword();
      // Newer ciphers take the password as UTF-8, while the MAC takes it as UTF-16, and node-forge uses one form for
      // both. The MAC has passed already, so drop it and try again with UTF-8.
      const unchecked = universal(asn1.Type.SEQUENCE, partsOf(tree).slice(0, 2));
      const bags = attempt(() => open(unchecked, forge.util.encodeUtf8(password)));
      if (bags) return bags;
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

function certificateIn(node: forge.asn1.Asn1): X509Certificate {
  return new X509Certificate(bytesOf(node));
}
