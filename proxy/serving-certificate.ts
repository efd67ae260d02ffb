import { writeFile } from 'node:fs/promises';
import type { Log } from '../adapters/log';
import { readBrought } from '../adapters/pki/brought';
import { pairUp } from '../adapters/pki/chains';
import { messageOf } from '../model/errors';
import { readTlsFiles, tlsFilesStamp } from './configuration';
import { FILES, USERS } from './layout';
import { handOver } from './premises';

/** Follows the certificate in the configuration directory, where one may be placed or replaced at any time. */
export class ServingCertificate {
  installed = false;
  private seen: string | undefined;

  constructor(
    private readonly directory: string,
    private readonly log: Log,
  ) {}

  /** Says whether nginx has a new one to load. One that cannot work is named, and the one before stays. */
  async refresh(): Promise<boolean> {
    const stamp = tlsFilesStamp(this.directory);
    if (stamp === this.seen) return false;
    this.seen = stamp;
    try {
      const files = await readTlsFiles(this.directory);
      if (files.certificate === undefined) return false;
      const { key, chain } = pairUp([
        readBrought('certificate', files.certificate),
        readBrought('key', files.key),
      ]);
      await handOver(FILES.tls, chain.join('') + key, USERS.web);
      await writeFile(FILES.tlsNote, '');
      this.installed = true;
      return true;
    } catch (error) {
      const problem = `The certificate in ${this.directory} is not in use. ${messageOf(error)}`;
      this.log.warn(problem);
      await writeFile(FILES.tlsNote, problem);
      return false;
    }
  }
}
