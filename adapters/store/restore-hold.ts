import { z } from 'zod';
import { randomId } from '../../model/certificates/identity';
import { BeachheadError, type ErrorCode } from '../../model/errors';
import { Damage } from '../../model/fleet/damage';
import { ON_HOLD } from '../../model/fleet/restore';
import { SECOND } from '../../model/values/quantities';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';

const hold = z.object({ format: z.literal(1), id: randomId, backupTakenAt: z.iso.datetime() });

/** `backupTakenAt` is unknown if the marker is damaged. */
export type Hold = Pick<z.output<typeof hold>, 'format' | 'id'> & { backupTakenAt?: string };

/** After a restore, the server trusts nobody but itself until it has caught up on what was revoked since the backup. */
export class RestoreHold {
  readonly records: Collection<typeof hold>;
  private last: { at: number; hold: Promise<Hold | undefined> } | undefined;
  /**
   * Once there is no hold, the store is not asked again: only a restore begins a hold, and no server runs during one.
   */
  private over = false;

  /** `onEnd` is called once, before any caller learns that the hold has ended. */
  constructor(
    private readonly store: ObjectStore,
    private readonly onEnd: () => void = () => undefined,
  ) {
    this.records = new Collection(store, 'fleet', hold, { harmless: 'The hold goes on, and ends as usual.' });
  }

  begin(terms: Omit<z.output<typeof hold>, 'format'>): Promise<void> {
    return this.records.put('hold', { format: 1, ...terms });
  }

  async current(): Promise<Hold | undefined> {
    if (this.over) return undefined;
    if (!this.last || performance.now() - this.last.at > SECOND)
      this.last = { at: performance.now(), hold: this.read() };
    const found = await this.last.hold;
    if (!found) this.noteEnd();
    return found;
  }

  /** Fails while there is a hold. The default code tells a site or a client to try again. */
  async refuse(code: ErrorCode = 'Unavailable'): Promise<void> {
    if (await this.current()) throw new BeachheadError(code, ON_HOLD);
  }

  async end(): Promise<void> {
    await this.records.delete('hold');
    this.noteEnd();
  }

  /** A damaged marker is still a hold. Its id only has to be the same on every server. */
  private async read(): Promise<Hold | undefined> {
    const found = await this.records.read('hold');
    if (!(found instanceof Damage)) return found;
    const writtenAt = await this.store.writtenAt(found.key);
    return writtenAt && { format: 1, id: writtenAt.getTime().toString(16) };
  }

  private noteEnd(): void {
    if (!this.over) this.onEnd();
    this.over = true;
  }
}
