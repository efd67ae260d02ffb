import { readFileSync, writeFileSync } from 'node:fs';
import type { Log } from '../../adapters/system/log';
import { attempt } from '../../model/errors';
import { SALT_PORTS } from '../../model/proxies/files';
import { SALT_NOTE } from '../../model/proxies/status';
import { FILES } from '../layout';

/**
 * What the broker says of its state. Many parents are plain web servers, so a missing master is a fault only once one
 * has answered at this parent. That is kept in the volume, or a restart during an outage would hide it.
 */
export class SaltNotes {
  hadMaster: boolean;
  private note: string | undefined;

  constructor(
    private readonly master: string,
    private readonly log: Log,
  ) {
    this.hadMaster = attempt(() => readFileSync(FILES.lastSaltMaster, 'utf8')) === master;
  }

  connected(): void {
    // A full disk must not end the broker.
    if (!this.hadMaster)
      attempt(() => {
        writeFileSync(FILES.lastSaltMaster, this.master);
      });
    this.hadMaster = true;
    this.write('', false);
  }

  noAnswer(): void {
    this.noMaster(`no master answers at ${this.master}, on port ${SALT_PORTS.request}.`);
  }

  noMaster(why: string): void {
    this.write(SALT_NOTE + why, this.hadMaster);
  }

  cannotListen(why: string): void {
    this.write(SALT_NOTE + why, true);
  }

  private write(note: string, isFault: boolean): void {
    if (note === this.note) return;
    this.note = note;
    this.log[isFault ? 'warn' : 'info'](note || `Connected to the Salt master, ${this.master}`);
    writeFileSync(FILES.saltNote, note);
    writeFileSync(FILES.saltFault, isFault ? note : '');
  }
}
