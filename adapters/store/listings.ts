import { join } from 'node:path';
import { Listing, type Source } from './listing';
import { SavedSummaries } from './saved-summaries';
import type { WatchedStore } from './watched-store';

/** A fleet's listings. All who ask for one of a folder under one `purpose` get the same. */
export class Listings {
  private readonly all = new Map<
    string,
    { prefix: string; listing: unknown; saved?: Pick<SavedSummaries<unknown>, 'save'> }
  >();

  /** With a `directory`, large listings outlast the process. */
  constructor(
    private readonly store: WatchedStore,
    private readonly directory?: string,
  ) {}

  /** A listing of another folder `within` the same one takes the place of the last, as each month's does. */
  of<Summary>(purpose: string, source: Source<Summary>, within = source.prefix): Listing<Summary> {
    const name = within.replaceAll('/', '.') + purpose;
    const known = this.all.get(name);
    if (known?.prefix === source.prefix) return known.listing as Listing<Summary>;
    const saved =
      this.directory === undefined ? undefined : new SavedSummaries<Summary>(join(this.directory, name));
    const listing = new Listing(this.store, source, saved);
    this.all.set(name, { prefix: source.prefix, listing, saved });
    return listing;
  }

  async save(): Promise<void> {
    for (const { saved } of this.all.values()) await saved?.save();
  }
}
