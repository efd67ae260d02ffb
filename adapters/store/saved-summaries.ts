import { readFile } from 'node:fs/promises';
import { deserialize, serialize } from 'node:v8';
import { stampOf, writeAtomically } from '../system/files';
import type { Known } from './listing';
import { RELIST_AFTER } from './watched-store';

/** Differs after an upgrade, whose code may summarise a record in another way. */
const BUILD = stampOf([__filename]);

const QUICK_TO_READ = 100;

type Summaries<Summary> = Map<string, Known<Summary>>;

/** A large listing's summaries in a file, so that a server need not read every record again after it starts. */
export class SavedSummaries<Summary> {
  private unsaved: Summaries<Summary> | undefined;
  private savedAt = -Infinity;
  private saving = Promise.resolve();

  constructor(private readonly path: string) {}

  /** The store has all that a lost or damaged file had. */
  load(): Promise<Summaries<Summary>> {
    return readFile(this.path)
      .then((content) => {
        const { build, entries } = deserialize(content) as {
          build: string;
          entries: [string, Known<Summary>][];
        };
        if (build === BUILD) this.savedAt = performance.now();
        return new Map(build === BUILD ? entries : []);
      })
      .catch(() => new Map<string, Known<Summary>>());
  }

  noteChanged(summaries: Summaries<Summary>): void {
    if (summaries.size <= QUICK_TO_READ) return;
    this.unsaved = summaries;
    if (performance.now() - this.savedAt > RELIST_AFTER) void this.save();
  }

  /** Never fails, since a full disk must not keep the fleet from being listed. */
  save(): Promise<void> {
    const { unsaved } = this;
    if (!unsaved) return this.saving;
    this.unsaved = undefined;
    this.savedAt = performance.now();
    // Damage would lose its class in the file, so a damaged object is read again.
    const content = serialize({ build: BUILD, entries: [...unsaved].filter(([, { damage }]) => !damage) });
    return (this.saving = this.saving.then(() => writeAtomically(this.path, content)).catch(() => undefined));
  }
}
