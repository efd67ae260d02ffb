import { readFileSync } from 'node:fs';
import { z } from 'zod';
import { writeAtomically } from '../../adapters/system/files';
import { attempt } from '../../model/errors';
import { CACHE } from '../layout';
import { savedAuthorisations } from './authorisations';
import { savedUsage } from './usage-counters';

const PATH = `${CACHE.state}/state.json`;

const state = z.object({
  format: z.literal(1),
  parent: z.string(),
  /** The usage counters. */
  ledger: savedUsage,
  /** The cached authorisations. */
  verdicts: savedAuthorisations,
});

export type State = z.output<typeof state>;

/**
 * State that must survive a restart during an outage. If it is lost, the usage counters start again, and credentials
 * must be checked with the parent again.
 */
export class StateFile {
  private written = '';

  read(): State | undefined {
    return attempt(() => state.parse(JSON.parse(readFileSync(PATH, 'utf8'))));
  }

  async write(now: State): Promise<void> {
    const text = JSON.stringify(now);
    if (text !== this.written) await writeAtomically(PATH, text);
    this.written = text;
  }
}
