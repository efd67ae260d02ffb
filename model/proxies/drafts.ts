import type { Fqdn } from '../values/names';
import type { ProxySpec } from './setting-schemas';

export interface DraftRequest {
  fqdn: Fqdn;
  spec: ProxySpec;
  operation: string;
  /** The present host is no longer trusted: make new keys. */
  rekey?: boolean;
  /** Move it to the server's present image. Otherwise it keeps the one that it has. */
  upgrade?: boolean;
}

export interface RenewalDraft {
  /** The new certificate's fingerprint, if one was issued. */
  fingerprint?: string;
  /** Whether any container has ever enrolled as this proxy. */
  enrolled: boolean;
  deployed: boolean;
}
