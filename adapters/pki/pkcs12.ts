/**
 * Unpacks PKCS #12 (RFC 7292). node-forge only decrypts here, because its own reader gives back certificates and keys
 * that it has encoded anew. The MAC is not checked: each certificate's signature is, and the key must match one.
 */
import forge from 'node-forge';
import { attempt } from '../../model/errors';
import { elementAt, octetsOf, oidOf, partsOf, TAG, type Element } from './der';

const { asn1, pki, util } = forge;

/** node-forge has this, and its type definitions lack it. */
const { pbe } = pki as unknown as {
  pbe: {
    getCipher(
      oid: string | undefined,
      parameters: forge.asn1.Asn1,
      password: string,
    ): forge.cipher.BlockCipher;
  };
};

export class WrongPassword extends Error {}

/** The certificates, and the keys as PKCS #8, in DER. */
export function unpackPkcs12(file: Element, password: string): { certificates: Buffer[]; keys: Buffer[] } {
  const bags = partsOf(elementAt(octetsOf(valueOf(partsOf(file)[1])))).flatMap((safe) => {
    if (typeOf(safe) === 'data') return partsOf(elementAt(octetsOf(valueOf(safe))));
    const [, scheme, encrypted] = partsOf(partsOf(valueOf(safe))[1]);
    return partsOf(decrypt(scheme, encrypted, password));
  });
  const valuesIn = (type: string): Element[] =>
    bags.flatMap((bag) => (typeOf(bag) === type ? (valueOf(bag) ?? []) : []));
  const unlocked = valuesIn('pkcs8ShroudedKeyBag')
    .map(partsOf)
    .map(([scheme, encrypted]) => decrypt(scheme, encrypted, password));
  return {
    certificates: valuesIn('certBag').map((bag) => octetsOf(valueOf(bag))),
    keys: [...valuesIn('keyBag'), ...unlocked].map(({ bytes }) => bytes),
  };
}

/** Each layer of the file is a sequence of a type and a tagged value. */
function typeOf(layer: Element | undefined): string | undefined {
  return pki.oids[oidOf(partsOf(layer)[0]) ?? ''];
}

function valueOf(layer: Element | undefined): Element | undefined {
  return partsOf(partsOf(layer)[1])[0];
}

function decrypt(scheme: Element | undefined, encrypted: Element | undefined, password: string): Element {
  const [id, parameters] = partsOf(scheme);
  const cipher = pbe.getCipher(
    oidOf(id),
    asn1.fromDer(parameters?.bytes.toString('binary') ?? ''),
    // PBES2 takes the password as UTF-8. For the older schemes, node-forge makes UTF-16 of it.
    typeOf(scheme) === 'pkcs5PBES2' ? util.encodeUtf8(password) : password,
  );
  cipher.update(util.createBuffer(octetsOf(encrypted).toString('binary')));
  const plain = Buffer.from(cipher.finish() ? cipher.output.getBytes() : '', 'binary');
  const element = attempt(() => elementAt(plain));
  if (element?.tag !== TAG.sequence || element.bytes.length !== plain.length) throw new WrongPassword();
  return element;
}
