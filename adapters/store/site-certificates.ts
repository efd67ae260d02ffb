import { X509Certificate } from 'node:crypto';
import type { Identity } from '../../model/certificates/identity';
import {
  issuedCertificate,
  OVERLAP,
  statusOfKey,
  type IssuedCertificate,
} from '../../model/certificates/site-keys';
import { keyOf } from '../pki/certificates';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';
import { checkPem } from './record-checks';

/** The identity certificates of one kind of site. Only the gateway writes them. A site without one is renewed, which writes it. */
export class SiteCertificates extends Collection<typeof issuedCertificate> {
  constructor(store: ObjectStore, kind: Identity['kind']) {
    super(store, `certificates/${kind}`, issuedCertificate, {
      disposable: true,
      check: ({ pem }) => {
        checkPem('pem', pem);
      },
    });
  }

  /** Returns undefined if the stored certificate belongs to another incarnation of the site. */
  async of({ name, incarnation }: Omit<Identity, 'kind'>): Promise<IssuedCertificate | undefined> {
    const record = await this.get(name);
    return record?.incarnation === incarnation ? record : undefined;
  }

  /** Records a site's first certificate. From now on, no other key is accepted for the site. */
  begin({ name, incarnation }: Omit<Identity, 'kind'>, pem: string): Promise<void> {
    return this.put(name, { format: 1, incarnation, pem });
  }

  /** Records a renewal. The current certificate stays valid, since the new one may never arrive or may not work. */
  async offer(site: Omit<Identity, 'kind'>, pem: string): Promise<void> {
    const record = await this.of(site);
    if (!record) return this.begin(site, pem);
    return this.put(site.name, { ...record, offered: keyOf(new X509Certificate(pem)).keyDigest });
  }

  /** Records that the site uses this certificate. If its key is new, the previous key stays valid for `OVERLAP`. */
  async adopt(site: Omit<Identity, 'kind'>, pem: string): Promise<void> {
    const record = await this.of(site);
    if (!record) return this.begin(site, pem);
    const key = keyOf(new X509Certificate(pem));
    const held = keyOf(new X509Certificate(record.pem));
    const status = statusOfKey(key, held, record, Date.now());
    if (key.keyDigest === held.keyDigest || status === 'previous' || status === 'superseded') return;
    const previous = { keyDigest: held.keyDigest, until: Date.now() + OVERLAP };
    return this.put(site.name, { ...record, pem, offered: undefined, previous });
  }
}
