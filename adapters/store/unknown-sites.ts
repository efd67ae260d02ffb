import { z } from 'zod';
import { randomId, type Identity } from '../../model/certificates/identity';
import { idOf, nodeName } from '../../model/values/names';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';
import { checkPem } from './record-checks';

const observation = z.object({
  format: z.literal(1),
  kind: z.enum(['node', 'proxy']),
  name: z.string(),
  /** Absent if a node has only a proxy's cache or logs. */
  incarnation: randomId.optional(),
  at: z.iso.datetime(),
  /** For a node: the certificate that it presented. */
  certificate: z.string().optional(),
  /** For a proxy: the node that reported it, and whether that node has a copy of the proxy's record. */
  node: nodeName.optional(),
  hasCopy: z.boolean().optional(),
});

export type Observation = z.output<typeof observation>;
type Named = Pick<Observation, 'kind' | 'name'>;

/** Nodes and proxies that were seen to run and are not on record, as after a restore. None of this is trusted. */
export class UnknownSites {
  readonly records: Collection<typeof observation>;

  constructor(store: ObjectStore) {
    this.records = new Collection(store, 'unknown', observation, {
      disposable: true,
      check: ({ certificate }) => {
        checkPem('certificate', certificate);
      },
    });
  }

  note(seen: Omit<Observation, 'format' | 'at'>): Promise<void> {
    return this.records.put(idOf(seen), { format: 1, ...seen, at: new Date().toISOString() });
  }

  /** Records a call from an unknown site, keeping whatever its node has reported about the same incarnation. */
  async noteCaller({ kind, name, incarnation }: Identity, certificate?: string): Promise<void> {
    const before = await this.get({ kind, name });
    const kept = before?.incarnation === incarnation ? before : {};
    await this.note({ ...kept, kind, name, incarnation, ...(kind === 'node' && { certificate }) });
  }

  get(site: Named): Promise<Observation | undefined> {
    return this.records.get(idOf(site));
  }

  async has(identity: Identity): Promise<boolean> {
    return (await this.get(identity))?.incarnation === identity.incarnation;
  }

  all(): Promise<Observation[]> {
    return this.records.all();
  }

  delete(site: Named): Promise<void> {
    return this.records.delete(idOf(site));
  }
}
