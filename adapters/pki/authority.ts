import forge from 'node-forge';
import { createPrivateKey, randomBytes, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { BACKDATING } from '../../model/certificates/renewal-policy';
import type { Subject } from '../../model/certificates/subject';
import { DAY } from '../../model/values/quantities';
import { fingerprintOf, readCertificates } from './certificates';
import { constraintsOf, keyIdentifierOf, subjectBytesOf } from './fields';
import { newPrivateKey, publicKeyOf } from './keys';
import { bytesOf, signCertificate } from './signing';

const { asn1, pki } = forge;

const ROOT_LIFETIME = 3650 * DAY;
const LEAF_LIFETIME = 365 * DAY;
const MAX_COMMON_NAME = 64;

const ALT_NAME = { dns: 2, uri: 6, address: 7 };

const CA_EXTENSIONS = [
  { name: 'basicConstraints', critical: true, cA: true },
  { name: 'keyUsage', critical: true, keyCertSign: true, cRLSign: true },
  { name: 'subjectKeyIdentifier' },
];

/** In the usual order, each with the kind of string that X.509 asks for. */
const ATTRIBUTES: [keyof Subject, name: string, type: forge.asn1.Type][] = [
  ['country', 'countryName', asn1.Type.PRINTABLESTRING],
  ['state', 'stateOrProvinceName', asn1.Type.UTF8],
  ['city', 'localityName', asn1.Type.UTF8],
  ['organisation', 'organizationName', asn1.Type.UTF8],
  ['unit', 'organizationalUnitName', asn1.Type.UTF8],
  ['commonName', 'commonName', asn1.Type.UTF8],
  ['email', 'emailAddress', asn1.Type.IA5STRING],
];

export interface KeyAndCertificate {
  key: string;
  certificate: string;
}

/** A certificate authority. It decides all that a certificate says; a requester supplies only a key. */
export class Authority {
  /** The root: what a peer must trust. */
  readonly certificate: string;
  readonly fingerprint: string;
  private readonly chain: string[];
  private readonly own: X509Certificate;

  /** `chain` is the CA's own certificate and, if that is an intermediate, each above it up to the root. */
  constructor(
    chain: string,
    private readonly key: string,
  ) {
    this.chain = readCertificates('CA', chain).map(String);
    this.certificate = this.chain.at(-1) ?? '';
    this.fingerprint = fingerprintOf(this.certificate);
    this.own = new X509Certificate(this.chain[0] ?? '');
  }

  static async create(commonName: string): Promise<KeyAndCertificate> {
    const key = await newPrivateKey(3072);
    const root = blankCertificate(publicKeyOf(key), { commonName }, ROOT_LIFETIME);
    root.setExtensions(structuredClone(CA_EXTENSIONS));
    const name = bytesOf(pki.distinguishedNameToAsn1(root.subject));
    return { key, certificate: signCertificate(root, createPrivateKey(key), name) };
  }

  /** The CA's own certificate, which for an intermediate is not the root. */
  get signer(): string {
    return String(this.own);
  }

  /** Whether it, or a CA above it, has name constraints. */
  get limitsNames(): boolean {
    return this.chain.some((pem) => constraintsOf(new X509Certificate(pem)) !== undefined);
  }

  /** What a server sends after its own certificate. */
  get intermediates(): string {
    return this.chain.slice(0, -1).join('');
  }

  signed(certificate: X509Certificate): boolean {
    return certificate.checkIssued(this.own) && certificate.verify(this.own.publicKey);
  }

  /**
   * Cross-signs a root that `create` made, so that clients which trust only this CA accept the new root's certificates.
   */
  crossSign(root: string): string {
    const { subject, publicKey } = new X509Certificate(root);
    const commonName = subject.replace('CN=', '');
    const key = publicKey.export({ type: 'spki', format: 'pem' }).toString();
    return this.sign(blankCertificate(key, { commonName }, ROOT_LIFETIME), structuredClone(CA_EXTENSIONS));
  }

  /** Makes a new key, and a certificate with which it can serve the given names. Any intermediates follow it. */
  async issueServer(hosts: string[], subject: Subject = {}, lifetime?: number): Promise<KeyAndCertificate> {
    return this.certifyServer(await newPrivateKey(), hosts, subject, lifetime);
  }

  certifyServer(key: string, hosts: string[], subject: Subject, lifetime?: number): KeyAndCertificate {
    const names = [...new Set(hosts)].map((host) =>
      isIP(host) ? { type: ALT_NAME.address, ip: host } : { type: ALT_NAME.dns, value: host },
    );
    const commonName = subject.commonName ?? hosts[0];
    const leaf = this.issue(publicKeyOf(key), { ...subject, commonName }, 'serverAuth', names, lifetime);
    return { key, certificate: leaf + this.intermediates };
  }

  /** Identity certificates allow client authentication only, so no site can pose as the gateway. */
  issueIdentity(publicKey: string, commonName: string, uri: string, lifetime?: number): string {
    return this.issueClient(publicKey, { commonName }, uri, lifetime);
  }

  issueClient(publicKey: string, subject: Subject, uri: string, lifetime?: number): string {
    return this.issue(publicKey, subject, 'clientAuth', [{ type: ALT_NAME.uri, value: uri }], lifetime);
  }

  private issue(
    publicKey: string,
    subject: Subject,
    use: 'serverAuth' | 'clientAuth',
    altNames: object[],
    lifetime = LEAF_LIFETIME,
  ): string {
    return this.sign(blankCertificate(publicKey, subject, lifetime), [
      { name: 'basicConstraints', critical: true, cA: false },
      { name: 'keyUsage', critical: true, digitalSignature: true, keyEncipherment: use === 'serverAuth' },
      { name: 'extKeyUsage', [use]: true },
      ...(altNames.length > 0 ? [{ name: 'subjectAltName', altNames }] : []),
      { name: 'subjectKeyIdentifier' },
    ]);
  }

  private sign(certificate: forge.pki.Certificate, extensions: object[]): string {
    const keyIdentifier = keyIdentifierOf(this.own)?.toString('binary');
    const pointer = keyIdentifier === undefined ? [] : [{ name: 'authorityKeyIdentifier', keyIdentifier }];
    certificate.setExtensions([...extensions, ...pointer]);
    return signCertificate(certificate, createPrivateKey(this.key), subjectBytesOf(this.own));
  }
}

function blankCertificate(publicKey: string, subject: Subject, lifetime: number): forge.pki.Certificate {
  const certificate = pki.createCertificate();
  certificate.publicKey = pki.publicKeyFromPem(publicKey);
  // The fixed first byte keeps the number positive and its encoding minimal.
  certificate.serialNumber = `42${randomBytes(16).toString('hex')}`;
  certificate.validity.notBefore = new Date(Date.now() - BACKDATING);
  certificate.validity.notAfter = new Date(Date.now() + lifetime);
  const values = { ...subject, commonName: subject.commonName?.slice(0, MAX_COMMON_NAME) };
  certificate.setSubject(
    // node-forge reads a string's type from this misnamed field.
    ATTRIBUTES.filter(([field]) => values[field]).map(([field, name, type]) => ({
      name,
      value: values[field],
      valueTagClass: type as unknown as forge.asn1.Class,
    })),
  );
  return certificate;
}
