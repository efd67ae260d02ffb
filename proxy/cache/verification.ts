/** Holds cached files against the checksums that their repositories state. */
import { firstOf, pause } from '../../adapters/system/waiting';
import { SECOND } from '../../model/values/quantities';
import { matches, type Checksums } from './checksums';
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
  constructor(
    private readonly store: Store,
    private readonly checksums: Checksums,
    private readonly revalidation: Revalidation,
  ) {}

  async isListed(path: string): Promise<boolean> {
    return (await soon(this.checksums.statementOn(path)))?.source !== undefined;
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
    if (await soon(this.checksums.statementOn(entry.path).then(() => true))) return proof;
    void proof.then((wrong) => {
      if (wrong) this.store.remove(entry);
    });
    return false;
  }

  private async proves(right: boolean, entry: Entry, request: CacheRequest): Promise<boolean> {
    const statement = await this.checksums.statementOn(entry.path);
    if (!statement || (await matches(entry, statement)) !== right) return false;
    const { source } = statement;
    return !source || !(await this.revalidation.hasChanged(forPath(request, source.path), source));
  }
}

function soon<Value>(work: Promise<Value>): Promise<Value | undefined> {
  return firstOf<Value | undefined>(NEVER, [
    () => work,
    (signal) => pause(WAIT_FOR_LISTS, signal).then(() => undefined),
  ]);
}
