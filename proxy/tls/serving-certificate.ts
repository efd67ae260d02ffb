import { rename, writeFile } from 'node:fs/promises';
import { readCertificates } from '../../adapters/pki/certificates';
import { extendChain, pairUp, refusalOf, type Pair } from '../../adapters/pki/chains';
import { readUserSupplied } from '../../adapters/pki/user-supplied';
import type { Log } from '../../adapters/system/log';
import { attempt, invalid, messageOf } from '../../model/errors';
import { MINUTE } from '../../model/values/quantities';
import { readTlsFiles, tlsFilesStamp, type TlsFiles } from '../configuration';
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
  /** PEM bundles, which may have the root that a placed certificate comes without. */
  cas: string[];
  /** Throws if nginx would not take the file. */
  check: (path: string) => Promise<unknown>;
}

/** Keeps the file that nginx presents in step with the configuration directory, and with what the server has sent. */
export class ServingCertificate {
  installed = false;
  private seen: string | undefined;
  private inUse: string | undefined;
  /** A refused certificate is tried again, since it may only be too new for this host's clock. */
  private retryAt = Infinity;
  private problem = '';

  constructor(
    private readonly sources: Sources,
    private readonly log: Log,
  ) {}

  /** Installs a changed certificate. An unusable one is reported, and the previous one stays in use. */
  async refresh(): Promise<void> {
    const { directory, renewed } = this.sources;
    const stamp = tlsFilesStamp(directory) + (renewed?.stamp ?? '');
    if (stamp === this.seen && Date.now() < this.retryAt) return;
    this.seen = stamp;
    this.retryAt = Infinity;
    const problem = await this.choose().catch(
      (error: unknown) => `The certificate in ${directory} is not in use. ${messageOf(error)}`,
    );
    if (problem !== '' && problem !== this.problem) this.log.warn(problem);
    this.problem = problem;
    await writeFile(FILES.tlsNote, problem);
  }

  /** Returns what is wrong with the certificate that it installed. Throws if the preferred one cannot be used. */
  private async choose(): Promise<string> {
    const { directory, renewed, cas } = this.sources;
    const found = await readTlsFiles(directory);
    const sent = (await renewed?.inForce())?.certificate;
    const fromServer = sent && { certificate: sent.pem, key: sent.key };
    // The server has verified every certificate but a placed one.
    if (!found.placed || sent?.brought) {
      await this.install(fromServer ?? found, found.placed);
      return '';
    }

    const pair = pairIn(found);
    const known = cas.flatMap((bundle) => attempt(() => readCertificates('CA', bundle)) ?? []);
    const refusal = await refusalOf({ key: pair.key, chain: extendChain(pair.chain, known) });
    if (refusal === undefined) {
      await this.install(found, true);
      return '';
    }
    this.retryAt = Date.now() + MINUTE;
    if (!this.installed) {
      // A restart must not put it in place of one that works. With no other, it still serves clients that verify less.
      const other = fromServer ?? (await readTlsFiles(directory, { skipPlaced: true }));
      await this.install(other.certificate === undefined ? found : other, true);
    }
    if (this.inUse !== textOf(pair)) throw invalid(`Clients would refuse it (${refusal}).`);
    return `Clients refuse the certificate in ${directory} (${refusal}). Replace it.`;
  }

  private async install(files: TlsFiles, placed: boolean): Promise<void> {
    if (files.certificate === undefined) return;
    const read = pairIn(files);
    const pair = textOf(read);
    const presented: Presented = { pem: String(read.chain[0]), placed };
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

function pairIn({ certificate, key }: TlsFiles): Pair {
  return pairUp([readUserSupplied('certificate', certificate), readUserSupplied('key', key)]);
}

function textOf({ chain, key }: Pair): string {
  return chain.join('') + key;
}
