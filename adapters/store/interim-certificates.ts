import { interimCertificate, withInterim, type Certified } from '../../model/certificates/interim';
import type { ProxyRecord } from '../../model/proxies/record';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';
import { checkPem } from './record-checks';

/** By FQDN, the certificates that were renewed while another operation held the proxy's lock. */
export class InterimCertificates extends Collection<typeof interimCertificate> {
  constructor(store: ObjectStore) {
    super(store, 'certificates/interim', interimCertificate, {
      disposable: true,
      check: ({ certificate, previous }) => {
        checkPem('certificate', certificate.pem);
        checkPem('previous', previous?.pem);
      },
    });
  }

  /** The revisions with the certificates that they should present now. */
  async applyTo<Kind extends Certified>(fqdn: string, revisions: Kind[]): Promise<Kind[]> {
    const interim = await this.get(fqdn);
    return revisions.map((each) => withInterim(each, interim));
  }

  /** The current revision with any interim certificate. Do not save it: its tarball may have the older certificate. */
  async currentOf(record: ProxyRecord | undefined): Promise<ProxyRecord['current']> {
    return record?.current && withInterim(record.current, await this.get(record.fqdn));
  }
}
