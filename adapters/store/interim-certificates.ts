import { interimCertificate, withInterim, type Certified } from '../../model/certificates/interim';
import type { ProxyRecord } from '../../model/proxies/record';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';

/** By FQDN, the certificates that were renewed while another operation held the proxy's lock. */
export class InterimCertificates extends Collection<typeof interimCertificate> {
  constructor(store: ObjectStore) {
    super(store, 'certificates/interim', interimCertificate);
  }

  /** The revisions with the certificates that they should present now. */
  async applyTo<Kind extends Certified>(fqdn: string, revisions: Kind[]): Promise<Kind[]> {
    const interim = await this.get(fqdn);
    return revisions.map((each) => withInterim(each, interim));
  }

  /** For reading only: its tarball may not have its certificate. */
  async currentOf(record: ProxyRecord | undefined): Promise<ProxyRecord['current']> {
    return record?.current && withInterim(record.current, await this.get(record.fqdn));
  }
}
