import { Mutex } from 'async-mutex';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { unlessMissing, writeAtomically } from '../../adapters/system/files';
import { randomId } from '../../model/certificates/identity';
import { driverId } from '../../model/clusters/record';
import { isOutdated, order, type FencingToken } from '../../model/clusters/reports';
import { parseJson } from '../../model/values/parse';

const memberState = order.extend({
  format: z.literal(1),
  dismissed: z.boolean().optional(),
  /** The last generation in which this host saw the cluster with a leader, or 0. */
  followed: z.int(),
  /** The generation for which this host has forced a new cluster. */
  forced: z.int().optional(),
  /** The address that the host advertises in its cluster, once it has been seen on one of the host's interfaces. */
  ownAddress: z.string().optional(),
  /** The address that the operator chose when the host joined. A kubeadm agent's driver cannot tell it. */
  advertise: z.string().optional(),
  /** The cluster that Beachhead made here. It is written before an init, and gets its id after. */
  made: z.object({ incarnation: randomId, clusterId: driverId.optional() }).optional(),
});

export type MemberState = z.output<typeof memberState>;

/** What a host remembers of its membership: the newest fencing token that it has seen, and what it has done. */
export class MemberStateFile {
  private readonly path: string;
  private readonly writing = new Mutex();

  constructor(directory: string) {
    // "standing" is the member state's name on disk.
    this.path = join(directory, 'cluster', 'standing.json');
  }

  async read(): Promise<MemberState | undefined> {
    const text = await unlessMissing(readFile(this.path, 'utf8'));
    return text === undefined ? undefined : parseJson(memberState, text, this.path);
  }

  /** Records a fencing token. Returns false, and records nothing, if the token is outdated. */
  accept(given: FencingToken): Promise<boolean> {
    return this.writing.runExclusive(async () => {
      const held = await this.read();
      if (isOutdated(given, held)) return false;
      const kept =
        held?.enrolledAt === given.enrolledAt ? held : { format: 1 as const, followed: 0, made: held?.made };
      await this.write(held, { ...kept, ...given });
      return true;
    });
  }

  change(changes: Partial<MemberState>): Promise<void> {
    return this.writing.runExclusive(async () => {
      const held = await this.read();
      if (held) await this.write(held, { ...held, ...changes });
    });
  }

  private async write(held: MemberState | undefined, changed: MemberState): Promise<void> {
    if (!isDeepStrictEqual(held, changed)) await writeAtomically(this.path, JSON.stringify(changed, null, 2));
  }
}
