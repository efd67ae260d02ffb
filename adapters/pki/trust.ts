import type { X509Certificate } from 'node:crypto';
import type { CaName } from '../../model/certificates/requests';
import type { ProxySpec } from '../../model/proxies/setting-schemas';
import type { Authority } from './authority';
import { sha256 } from './digest';

export interface Root {
  certificate: X509Certificate;
  fingerprint: string;
  status: 'current' | 'next' | 'previous' | 'retired';
  retiredAt?: number;
}

/** The fleet's CAs at one moment. */
export class Trust {
  constructor(
    readonly fleet: Authority,
    /** The serving CA until another is imported, and still for proxies that ask for it. */
    readonly ours: Authority,
    readonly imported: Authority | undefined,
    readonly roots: Record<CaName, Root[]>,
    /** Follows a certificate from the fleet CA, so that whoever has an earlier root accepts it. */
    readonly bridges: string,
  ) {}

  get serving(): Authority {
    return this.imported ?? this.ours;
  }

  /** Changes whenever a tarball would get other roots. */
  get digest(): string {
    const serving = this.inUse('serving').sort();
    return sha256([this.fleet.certificate, this.serving.certificate, ...serving].join(''));
  }

  issuerFor({ ourCa }: Pick<ProxySpec, 'ourCa'>): Authority {
    return ourCa ? this.ours : this.serving;
  }

  /** Whether a CA has been imported and, if a bundle is given, is one of those in it. */
  signsAs(bundle: string | undefined): boolean {
    return this.imported !== undefined && bundle?.includes(this.imported.certificate) !== false;
  }

  /** Our own roots sign directly, so one signature tells. */
  rootThatSigned(ca: CaName, certificate: X509Certificate): Root | undefined {
    return this.roots[ca].find(
      (root) => certificate.checkIssued(root.certificate) && certificate.verify(root.certificate.publicKey),
    );
  }

  inUse(ca: CaName): string[] {
    return this.roots[ca].flatMap((root) => (root.status === 'retired' ? [] : String(root.certificate)));
  }

  retired(ca: CaName): string[] {
    return this.roots[ca].flatMap((root) => (root.status === 'retired' ? String(root.certificate) : []));
  }

  /** What the clients of a proxy must trust, now and through a rotation that is under way. */
  forClientsOf(spec: ProxySpec, root: string): string[] {
    if (spec.tls !== 'generated') return [root];
    const issuer = this.issuerFor(spec);
    return [...new Set([root, ...(issuer === this.ours ? this.inUse('serving') : [issuer.certificate])])];
  }
}
