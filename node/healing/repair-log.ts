import { randomUUID } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { Mutex } from 'async-mutex';
import { z } from 'zod';
import { writeAtomically } from '../../adapters/system/files';
import type { Log } from '../../adapters/system/log';
import { MAX_DETAIL_LENGTH, MAX_REPORTED_REPAIRS, repair, type Repair } from '../../model/nodes/observations';

const savedRepairs = z.object({
  format: z.literal(1),
  repairs: z.array(repair.omit({ age: true }).extend({ at: z.number() })),
});

/** The repairs that the server has not heard of. They are saved, since a host may reboot before its link is back. */
export class RepairLog {
  private entries: z.output<typeof savedRepairs>['repairs'] = [];
  private readonly path: string;
  private readonly saving = new Mutex();

  constructor(
    directory: string,
    private readonly log: Log,
  ) {
    this.path = join(directory, 'repairs.json');
  }

  get unreported(): Repair[] {
    return this.entries.map(({ at, ...entry }) => ({ ...entry, age: Math.max(0, Date.now() - at) }));
  }

  async load(): Promise<void> {
    this.entries = await readFile(this.path, 'utf8')
      .then((text) => savedRepairs.parse(JSON.parse(text)).repairs)
      .catch(() => []);
  }

  add(message: string, fqdn?: Repair['fqdn']): Promise<void> {
    this.log.warn(fqdn === undefined ? message : `${fqdn}: ${message}`);
    const entry = { id: randomUUID(), fqdn, at: Date.now(), message: message.slice(0, MAX_DETAIL_LENGTH) };
    return this.replace([...this.entries, entry].slice(-MAX_REPORTED_REPAIRS));
  }

  async acknowledge(reported: Repair[]): Promise<void> {
    if (reported.length > 0)
      await this.replace(this.entries.filter(({ id }) => !reported.some((each) => each.id === id)));
  }

  /** On a full disk they are still reported from memory. */
  private replace(entries: RepairLog['entries']): Promise<void> {
    this.entries = entries;
    return this.saving
      .runExclusive(() => writeAtomically(this.path, JSON.stringify({ format: 1, repairs: this.entries })))
      .catch(() => undefined);
  }
}
