/** The fields of a certificate that node:crypto does not give. */
import type { X509Certificate } from 'node:crypto';
import { elementAt, octetsOf, oidOf, partsOf, TAG, type Element } from './der';

const EXTENSIONS = { subjectKeyIdentifier: '2.5.29.14', keyUsage: '2.5.29.15', nameConstraints: '2.5.29.30' };
const DIGITAL_SIGNATURE = 0x80;

const DNS_NAME = 2;
/** The other kinds of GeneralName, by their tag's number. */
const KINDS: Partial<Record<number, string>> = { 1: 'e-mail addresses', 4: 'subjects', 7: 'addresses' };

/** The subject as it is encoded. Some clients compare an issuer's name byte for byte. */
export function subjectBytesOf(certificate: X509Certificate): Buffer {
  const [, , , subject] = fieldsOf(certificate).filter(({ tag }) => tag === TAG.sequence);
  if (!subject) throw new Error('The certificate has no subject.');
  return subject.bytes;
}

export function keyIdentifierOf(certificate: X509Certificate): Buffer | undefined {
  return extensionOf(certificate, 'subjectKeyIdentifier')?.content;
}

export function allowsSignatures(certificate: X509Certificate): boolean {
  const [, uses = DIGITAL_SIGNATURE] = extensionOf(certificate, 'keyUsage')?.content ?? [];
  return (uses & DIGITAL_SIGNATURE) !== 0;
}

/** A CA's name constraints in words, such as "permits only example.com". OpenSSL enforces them; this is for messages. */
export function constraintsOf(certificate: X509Certificate): string | undefined {
  const rules = partsOf(extensionOf(certificate, 'nameConstraints')).map((subtrees) => {
    const bases = partsOf(subtrees).flatMap((subtree) => partsOf(subtree).slice(0, 1));
    const names = bases.map(({ tag, content }) => {
      const kind = tag & 0x1f;
      return kind === DNS_NAME ? content.toString() : `some ${KINDS[kind] ?? 'other names'}`;
    });
    return `${subtrees.tag === TAG.explicit ? 'permits only' : 'excludes'} ${[...new Set(names)].join(', ')}`;
  });
  return rules.length > 0 ? rules.join(', and ') : undefined;
}

function fieldsOf({ raw }: X509Certificate): Element[] {
  return partsOf(partsOf(elementAt(raw))[0]);
}

function extensionOf(certificate: X509Certificate, name: keyof typeof EXTENSIONS): Element | undefined {
  const [extensions] = partsOf(fieldsOf(certificate).find(({ tag }) => tag === TAG.explicit + 3));
  const found = partsOf(extensions)
    .map(partsOf)
    .find(([id]) => oidOf(id) === EXTENSIONS[name]);
  return found && elementAt(octetsOf(found.at(-1)));
}
