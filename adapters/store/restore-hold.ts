import { z } from 'zod';
import { randomId } from '../../model/certificates/identity';
import { BeachheadError, type ErrorCode } from '../../model/errors';
import { ON_HOLD } from '../../model/fleet/restore';
import { SECOND } from '../../model/values/quantities';
import { Collection } from './collection';
import type { ObjectStore } from './object-store';

const hold = z.object({ format: z.literal(1), id: randomId, backupTakenAt: z.iso.datetime() });

export type Hold = z.output<typeof hold>;

/** After a restore, the server trusts nobody but itself until it has caught up on what was revoked since the backup. */
export class RestoreHold {
  private readonly records: Collection<typeof hold>;
  private last: { at: number; hold: Promise<Hold | undefined> } | undefined;
  /**
   * Once there is no hold, the store is not asked again: only a restore begins a hold, and no server runs during one.
   */
  private over = false;

  /** `onEnd` is called once, before any caller learns that the hold has ended. */
  constructor(
    store: ObjectStore,
    private readonly onEnd: () => void = () => undefined,
  ) {
    this.records = new Collection(store, 'fleet', hold);
  }

  begin(terms: Omit<Hold, 'format'>): Promise<void> {
    return this.records.put('hold', { format: 1, ...terms });
  }

  async current(): Promise<Hold | undefined> {
    if (this.over) return undefined;
    if (!this.last || performance.now() - this.last.at > SECOND)
      this.last = { at: performance.now(), hold: this.records.get('hold') };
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

  private noteEnd(): void {
    if (!this.over) this.onEnd();
    this.over = true;
  }
}
