import { readdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { z } from 'zod';
import { PARTIAL_SUFFIX, unlessMissing, writeAtomically } from '../../adapters/system/files';
import { attempt } from '../../model/errors';

/** A folder of the node's volume, with a file for each container that should run. */
export class KeptFiles<Kept> {
  constructor(
    private readonly folder: string,
    private readonly schema: z.ZodType<Kept>,
  ) {}

  /** A damaged file counts as none. It is written again from its container. */
  async all(): Promise<Kept[]> {
    const found: Kept[] = [];
    for (const name of (await unlessMissing(readdir(this.folder))) ?? []) {
      // What a power cut left half written may hold keys, and would outlive the container's removal.
      if (name.endsWith(PARTIAL_SUFFIX)) await this.delete(name);
      const text = await this.textOf(name);
      const kept = attempt(() => this.schema.parse(JSON.parse(text ?? '')));
      if (kept) found.push(kept);
    }
    return found;
  }

  /** Writes only what has changed, since many sites run on flash memory. */
  async put(name: string, kept: Kept): Promise<void> {
    const text = JSON.stringify(this.schema.parse(kept));
    if (text !== (await this.textOf(name))) await writeAtomically(join(this.folder, name), text);
  }

  delete(name: string): Promise<void> {
    return rm(join(this.folder, name), { force: true });
  }

  private textOf(name: string): Promise<string | undefined> {
    return readFile(join(this.folder, name), 'utf8').catch(() => undefined);
  }
}
