/** Holds cached files against the checksums that their repositories state. */
import { firstOf, pause } from '../../adapters/system/waiting';
import { SECOND } from '../../model/values/quantities';
import { matches, type Checksums, type Statement } from './checksums';
import type { Revalidation } from './revalidation';
import type { Entry, Store } from './store';
import { forPath, type CacheRequest } from './upstream';

/** A large list takes a small host a minute to read, and dnf gives up on a download after 30 seconds of silence. */
const WAIT_FOR_LISTS = 5 * SECOND;

const NEVER = new AbortController().signal;

/**
 * An index in the cache may be older than the parent's. So before a checksum overrules the parent, the parent is asked
 * whether that index has changed.
 */
export class Verification {
  /** The lookups that have outlasted the wait. While there is one, no client waits for a list in vain again. */
  private overdue = 0;

  constructor(
    private readonly store: Store,
    private readonly checksums: Checksums,
    private readonly revalidation: Revalidation,
  ) {}

  async isListed(path: string): Promise<boolean> {
    return (await this.isKnownSoon(path)) && (await this.checksums.statementOn(path))?.source !== undefined;
  }

  /** Starts to read the list that a download will be checked against. */
  prepareFor(path: string): void {
    void this.checksums.statementOn(path);
  }

  isProvenRight(entry: Entry, request: CacheRequest): Promise<boolean> {
    return this.proves(true, entry, request);
  }

  /** If the answer takes too long, it is a no. An entry that then turns out to be wrong is removed. */
  async isProvenWrong(entry: Entry, request: CacheRequest): Promise<boolean> {
    const proof = this.proves(false, entry, request);
    if (await this.isKnownSoon(entry.path)) return proof;
    void proof.then((wrong) => {
      if (wrong) this.store.remove(entry);
    });
    return false;
  }

  private async isKnownSoon(path: string): Promise<boolean> {
    const lookup = this.checksums.statementOn(path).then(() => true);
    const wait = this.overdue > 0 ? WAIT_FOR_LISTS / 100 : WAIT_FOR_LISTS;
    if (await firstOf(NEVER, [() => lookup, (signal) => pause(wait, signal).then(() => false)])) return true;
    this.overdue++;
    void lookup.then(() => this.overdue--);
    return false;
  }

  private async proves(right: boolean, entry: Entry, request: CacheRequest): Promise<boolean> {
    const { checksum } = request;
    const statement: Statement | undefined = checksum
      ? { checksum }
      : await this.checksums.statementOn(entry.path);
    if (!statement || (await matches(entry, statement)) !== right) return false;
    const { source } = statement;
    return !source || !(await this.revalidation.hasChanged(forPath(request, source.path), source));
  }
}
