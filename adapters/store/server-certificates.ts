import { z } from 'zod';
import type { ServerRole } from '../../model/certificates/requests';
import type { KeyAndCertificate } from '../pki/authority';
import type { MasterKey } from '../pki/sealing';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';
import { checkPem } from './record-checks';

const serverCertificate = z.object({ format: z.literal(1), pem: z.string(), sealedKey: z.string() });

/** The gateway's and the API's certificates. They are in the store so that one renewal reaches every server. */
export class ServerCertificates {
  readonly records: Collection<typeof serverCertificate>;

  constructor(
    store: ObjectStore,
    private readonly master: MasterKey,
  ) {
    this.records = new Collection(store, 'certificates/server', serverCertificate, {
      disposable: true,
      check: ({ pem, sealedKey }, role) => {
        checkPem('pem', pem);
        master.openText(`server-key/${role}`, sealedKey);
      },
    });
  }

  async get(role: ServerRole): Promise<KeyAndCertificate | undefined> {
    const record = await this.records.get(role);
    return (
      record && { certificate: record.pem, key: this.master.openText(`server-key/${role}`, record.sealedKey) }
    );
  }

  put(role: ServerRole, { certificate: pem, key }: KeyAndCertificate): Promise<void> {
    return this.records.put(role, {
      format: 1,
      pem,
      sealedKey: this.master.sealText(`server-key/${role}`, key),
    });
  }
}
