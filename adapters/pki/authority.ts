import { randomBytes } from 'node:crypto';
import { isIP } from 'node:net';
import forge from 'node-forge';
import { DAY, HOUR } from '../../model/quantities';
import { fingerprintOf } from './certificates';
import { newPrivateKey, publicKeyOf, signWith, toBeSigned } from './keys';

const { pki } = forge;

const ROOT_LIFETIME = 3650 * DAY;
const LEAF_LIFETIME = 365 * DAY;
/** A peer whose clock is a little behind must still accept a new certificate. */
const BACKDATING = HOUR;
const MAX_COMMON_NAME = 64;

const ALT_NAME = { dns: 2, uri: 6, address: 7 };

export interface KeyAndCertificate {
  key: string;
  certificate: string;
}

/** A certificate authority. It decides all that a certificate says; a requester supplies only a key. */
export class Authority {
  readonly fingerprint: string;
  private readonly parsed: forge.pki.Certificate;

  constructor(
    readonly certificate: string,
    private readonly key: string,
  ) {
    this.fingerprint = fingerprintOf(certificate);
    this.parsed = pki.certificateFromPem(certificate);
  }

  static async create(commonName: string): Promise<KeyAndCertificate> {
    const key = await newPrivateKey(3072);
    const root = blankCertificate(publicKeyOf(key), commonName, ROOT_LIFETIME);
    root.setIssuer(root.subject.attributes);
    root.setExtensions([
      { name: 'basicConstraints', critical: true, cA: true },
      { name: 'keyUsage', critical: true, keyCertSign: true, cRLSign: true },
      { name: 'subjectKeyIdentifier' },
    ]);
    return { key, certificate: finish(root, key) };
  }

  /** Makes a new key, and a certificate with which it can serve the given names and addresses. */
  async issueServer(hosts: string[]): Promise<KeyAndCertificate> {
    const key = await newPrivateKey();
    const names = [...new Set(hosts)].map((host) =>
      isIP(host) ? { type: ALT_NAME.address, ip: host } : { type: ALT_NAME.dns, value: host },
    );
    return { key, certificate: this.issue(publicKeyOf(key), hosts[0] ?? '', 'serverAuth', names) };
  }

  /** An identity is for clients only, so no site can pose as the gateway. */
  issueIdentity(publicKey: string, name: string, uri: string): string {
    return this.issue(publicKey, name, 'clientAuth', [{ type: ALT_NAME.uri, value: uri }]);
  }

  private issue(
    publicKey: string,
    commonName: string,
    use: 'serverAuth' | 'clientAuth',
    altNames: object[],
  ): string {
    const leaf = blankCertificate(publicKey, commonName, LEAF_LIFETIME);
    leaf.setIssuer(this.parsed.subject.attributes);
    leaf.setExtensions([
      { name: 'basicConstraints', critical: true, cA: false },
      { name: 'keyUsage', critical: true, digitalSignature: true, keyEncipherment: use === 'serverAuth' },
      { name: 'extKeyUsage', [use]: true },
      { name: 'subjectAltName', altNames },
      { name: 'subjectKeyIdentifier' },
      {
        name: 'authorityKeyIdentifier',
        keyIdentifier: this.parsed.generateSubjectKeyIdentifier().getBytes(),
      },
    ]);
    return finish(leaf, this.key);
  }
}

function blankCertificate(publicKey: string, commonName: string, lifetime: number): forge.pki.Certificate {
  const certificate = pki.createCertificate();
  certificate.publicKey = pki.publicKeyFromPem(publicKey);
  // The fixed first byte keeps the number positive and its encoding minimal.
  certificate.serialNumber = `42${randomBytes(16).toString('hex')}`;
  certificate.validity.notBefore = new Date(Date.now() - BACKDATING);
  certificate.validity.notAfter = new Date(Date.now() + lifetime);
  const subject = {
    name: 'commonName',
    value: commonName.slice(0, MAX_COMMON_NAME),
    // The default, PrintableString, has no underscore. node-forge reads a type from this misnamed field.
    valueTagClass: forge.asn1.Type.UTF8 as unknown as forge.asn1.Class,
  };
  certificate.setSubject([subject]);
  return certificate;
}

function finish(certificate: forge.pki.Certificate, signingKey: string): string {
  signWith(signingKey, certificate, () => toBeSigned.getTBSCertificate(certificate));
  return pki.certificateToPem(certificate).replaceAll('\r\n', '\n');
}
