import type { Fqdn } from '../values/names';
import type { ProxySpec } from './setting-schemas';

export interface DraftOrder {
  fqdn: Fqdn;
  spec: ProxySpec;
  operation: string;
  /** The present host is no longer trusted: make new keys. */
  rekey?: boolean;
  /** Move it to the server's present image. Otherwise it keeps the one that it has. */
  upgrade?: boolean;
}

export interface RenewalDraft {
  /** Of the new certificate, if it has one. */
  fingerprint?: string;
  /** Whether any container has ever spoken for the proxy. */
  enrolled: boolean;
  deployed: boolean;
}
