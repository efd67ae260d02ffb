/** The little that we do with ASN.1 ourselves, because node-forge understands no key but RSA. */
import forge from 'node-forge';
import { X509Certificate } from 'node:crypto';

const { asn1 } = forge;

const SUBJECT_KEY_IDENTIFIER = '2.5.29.14';

export type Node = forge.asn1.Asn1;

export function treeOf(bytes: Buffer): Node {
  return asn1.fromDer(bytes.toString('binary'));
}

export function partsOf(node: Node | undefined): Node[] {
  return Array.isArray(node?.value) ? node.value : [];
}

export function bytesOf(node: Node): Buffer {
  return Buffer.from(asn1.toDer(node).getBytes(), 'binary');
}

export function universal(type: forge.asn1.Type, value: string | Node[]): Node {
  return asn1.create(asn1.Class.UNIVERSAL, type, Array.isArray(value), value);
}

/**
 * A CA's subject and key identifier, to copy into the certificates that it signs. Clients compare both byte for byte.
 */
export function issuerFields(certificate: string): { name: Node; keyIdentifier: string | undefined } {
  const fields = partsOf(partsOf(treeOf(new X509Certificate(certificate).raw))[0]);
  const [, , , name] = fields.filter(
    ({ type, tagClass }) => tagClass === asn1.Class.UNIVERSAL && type === asn1.Type.SEQUENCE,
  );
  if (!name) throw new Error('The certificate has no subject.');
  const extensions = partsOf(partsOf(fields.at(-1))[0]).map(partsOf);
  const identifier = extensions
    .find(
      ([id]) => id?.type === asn1.Type.OID && asn1.derToOid(id.value as string) === SUBJECT_KEY_IDENTIFIER,
    )
    ?.at(-1);
  return { name, keyIdentifier: identifier && (asn1.fromDer(identifier.value as string).value as string) };
}
