import { sha256 } from '../../adapters/pki/digest';
import type { Fleet } from '../../adapters/store/fleet';
import { RELIST_AFTER } from '../../adapters/store/watched-store';
import { pause } from '../../adapters/system/waiting';
import type { Identity } from '../../model/certificates/identity';
import { summariesOf } from '../fleet/summaries';

/**
 * Recognises the sites of a large fleet from memory. Two reads of the store for each would hold up their return after a
 * restart for minutes.
 */
export class KnownSites {
  private readonly summaries;

  constructor(fleet: Fleet) {
    this.summaries = summariesOf(fleet);
  }

  /** Whether the site is on record with this very certificate. After a no, only the store can tell. */
  recognises({ kind, name, incarnation, certificate }: Identity & { certificate: string }): boolean {
    const { nodes, proxies, identities, proxyIdentities } = this.summaries;
    const site = kind === 'node' ? nodes.ifCurrent(name)?.identity : proxies.ifCurrent(name);
    const issued = (kind === 'node' ? identities : proxyIdentities).ifCurrent(name);
    return site?.incarnation === incarnation && issued?.digest === sha256(certificate);
  }

  /** Catches up with the records that have changed, until `stop` fires. */
  async follow(stop: AbortSignal): Promise<void> {
    const { nodes, proxies, identities, proxyIdentities } = this.summaries;
    while (!stop.aborted) {
      await Promise.allSettled([nodes(), proxies(), identities(), proxyIdentities()]);
      await pause(RELIST_AFTER / 10, stop);
    }
  }
}
