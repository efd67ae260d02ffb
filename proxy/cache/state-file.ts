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
  ledger: savedUsage,
  verdicts: savedAuthorisations,
});

export type State = z.output<typeof state>;

/** What must outlast a restart during an outage. Losing it costs some counts, and a question to the parent. */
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
