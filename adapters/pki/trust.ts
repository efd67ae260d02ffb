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

interface Ca {
  authority: Authority;
  roots: Root[];
}

export type ServingCas = Ca & { imported: Authority | undefined };

/**
 * The fleet's CAs at one moment. If the serving CAs cannot be read, only their use fails: sites are authenticated by
 * the fleet CA alone.
 */
export class Trust {
  readonly fleet: Authority;
  readonly roots: Readonly<Record<CaName, Root[]>>;

  constructor(
    fleet: Ca,
    private readonly servingOrDamage: ServingCas | Error,
    /**
     * Cross-signed roots to send after a certificate from the fleet CA, so that sites with an earlier root accept it.
     */
    readonly bridges: string,
  ) {
    this.fleet = fleet.authority;
    this.roots = {
      fleet: fleet.roots,
      get serving(): Root[] {
        return usable(servingOrDamage).roots;
      },
    };
  }

  /** Beachhead's own serving CA. It signs until another CA is imported, and after that for proxies that set `ourCa`. */
  get ours(): Authority {
    return usable(this.servingOrDamage).authority;
  }

  get imported(): Authority | undefined {
    return usable(this.servingOrDamage).imported;
  }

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

  /** Whether a serving CA has been imported and, if `bundle` is given, whether the bundle has that CA's root. */
  signsAs(bundle: string | undefined): boolean {
    return this.imported !== undefined && bundle?.includes(this.imported.certificate) !== false;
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

/** Our own roots have no intermediates, so checking one signature finds the root. */
export function rootThatSigned(roots: readonly Root[], certificate: X509Certificate): Root | undefined {
  return roots.find(
    (root) => certificate.checkIssued(root.certificate) && certificate.verify(root.certificate.publicKey),
  );
}

function usable(serving: ServingCas | Error): ServingCas {
  if (serving instanceof Error) throw serving;
  return serving;
}
