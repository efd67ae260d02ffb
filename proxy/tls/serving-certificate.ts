import { rename, writeFile } from 'node:fs/promises';
import { pairUp } from '../../adapters/pki/chains';
import { readUserSupplied } from '../../adapters/pki/user-supplied';
import type { Log } from '../../adapters/system/log';
import { messageOf } from '../../model/errors';
import { readTlsFiles, tlsFilesStamp } from '../configuration';
import { FILES, USERS } from '../layout';
import { handOver } from '../runtime-directories';
import type { RenewedFiles } from './renewed';

/** What the supervisor tells the worker about the certificate in use. */
export interface Presented {
  pem: string;
  /** Whether a certificate has been placed by hand in the configuration directory, in use or not. */
  placed: boolean;
}

interface Sources {
  directory: string;
  renewed: RenewedFiles | undefined;
  /** Throws if nginx would not take the file. */
  check: (path: string) => Promise<unknown>;
}

/** Keeps the file that nginx presents in step with the configuration directory, and with what the server has sent. */
export class ServingCertificate {
  installed = false;
  private seen: string | undefined;
  private inUse: string | undefined;

  constructor(
    private readonly sources: Sources,
    private readonly log: Log,
  ) {}

  /** Installs a changed certificate. An unusable one is reported, and the previous one stays in use. */
  async refresh(): Promise<void> {
    const { directory, renewed } = this.sources;
    const stamp = tlsFilesStamp(directory) + (renewed?.stamp ?? '');
    if (stamp === this.seen) return;
    this.seen = stamp;
    try {
      const found = await readTlsFiles(directory);
      const sent = (await renewed?.inForce())?.certificate;
      const files =
        sent && (sent.brought || !found.placed) ? { certificate: sent.pem, key: sent.key } : found;
      if (files.certificate === undefined) return;
      const { key, chain } = pairUp([
        readUserSupplied('certificate', files.certificate),
        readUserSupplied('key', files.key),
      ]);
      await this.install(chain.join('') + key, { pem: String(chain[0]), placed: found.placed });
      await writeFile(FILES.tlsNote, '');
    } catch (error) {
      const problem = `The certificate in ${directory} is not in use. ${messageOf(error)}`;
      this.log.warn(problem);
      await writeFile(FILES.tlsNote, problem);
    }
  }

  private async install(pair: string, presented: Presented): Promise<void> {
    const changed = pair !== this.inUse;
    if (changed) {
      await handOver(FILES.tlsCandidate, pair, USERS.web);
      await this.sources.check(FILES.tlsCandidate);
    }
    // The worker reads this as soon as it sees the certificate in a handshake.
    await handOver(FILES.presented, JSON.stringify(presented), USERS.worker);
    if (!changed) return;
    await rename(FILES.tlsCandidate, FILES.tls);
    if (this.installed) this.log.info('Serving with a new certificate');
    this.inUse = pair;
    this.installed = true;
  }
}
