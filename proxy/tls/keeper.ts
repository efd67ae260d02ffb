import { Mutex } from 'async-mutex';
import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { isDeepStrictEqual } from 'node:util';
import type { GatewayClient } from '../../adapters/gateway/client';
import { factsOf } from '../../adapters/pki/certificates';
import { shakeHands } from '../../adapters/pki/handshake';
import { unlessMissing } from '../../adapters/system/files';
import type { Log } from '../../adapters/system/log';
import { pause } from '../../adapters/system/waiting';
import { BeachheadError, hasCode, messageOf } from '../../model/errors';
import { PLACED_FILES } from '../../model/proxies/files';
import { tlsUpdate, type TlsUpdate } from '../../model/sites/gateway';
import { SECOND } from '../../model/values/quantities';
import { formatTime } from '../../model/values/text';
import type { WorkerSettings } from '../configuration';
import { askCache } from '../control';
import { FILES } from '../layout';
import { RenewedFiles, type Renewed } from './renewed';
import type { Presented } from './serving-certificate';

const PROVE_WITHIN = 10 * SECOND;

/** The worker's part in keeping a running container as the server's newest tarball would make it. */
export class TlsKeeper {
  private readonly files: RenewedFiles;
  private readonly changing = new Mutex();

  constructor(
    private readonly settings: WorkerSettings,
    private readonly log: Log,
  ) {
    this.files = new RenewedFiles(settings.sealingKey);
  }

  async fleetRoot(): Promise<string> {
    return (await this.files.kept()).fleetRoot ?? this.settings.gateway.ca_crt;
  }

  keepFleetRoot(fleetRoot: string): Promise<void> {
    return this.changing.runExclusive(async () => {
      if (fleetRoot !== (await this.fleetRoot()))
        await this.files.keep({ ...(await this.files.kept()), fleetRoot });
    });
  }

  /** For a check-in, which must go on whatever happens here. Returns what went wrong. */
  async keepUp(gateway: GatewayClient): Promise<string | undefined> {
    try {
      await this.update(gateway, undefined);
      return undefined;
    } catch (error) {
      if (hasCode(error, 'Unauthorized', 'Revoked', 'Unavailable')) throw error;
      this.log.warn(messageOf(error));
      return messageOf(error);
    }
  }

  update(gateway: GatewayClient, wants: string | undefined): Promise<void> {
    const ask = async (): Promise<TlsUpdate> =>
      gateway.post('/v1/proxy-tls', { presents: (await presented())?.pem, wants }, tlsUpdate);

    return this.changing.runExclusive(async () => {
      // One that a crash left on trial has not been proved.
      await this.files.endTrial();
      const { certificate, ...roots } = await ask();
      const before = await this.files.kept();
      const after = {
        ...before,
        ...roots,
        certificate: certificate === undefined ? before.certificate : (certificate ?? undefined),
      };
      await askCache('trust', roots);
      try {
        if (certificate) await this.tryOut(certificate, after);
        if (!isDeepStrictEqual(after, { certificate: undefined, ...before })) await this.files.keep(after);
      } finally {
        await this.files.endTrial();
      }
      // Asking again is how the server hears what it presents now.
      if (certificate) await ask();
    });
  }

  private async tryOut(
    { pem, root, brought }: NonNullable<TlsUpdate['certificate']>,
    renewed: Renewed,
  ): Promise<void> {
    const { fqdn, httpsPort } = this.settings;
    if (!brought && (await presented())?.placed) {
      throw new BeachheadError(
        'Misconfigured',
        `${PLACED_FILES.certificate} in its configuration folder wins over the generated certificate. ` +
          `Remove it, or run "beachhead proxy set ${fqdn} --tls own".`,
      );
    }
    const refusal = (cause: string): BeachheadError =>
      new BeachheadError(
        'NotServing',
        `The new certificate failed its handshake, so the old one stays: ${cause}.`,
      );
    // Clients should not see one that is sure to fail, not even on trial.
    const { notBefore, notAfter, fingerprint } = factsOf(new X509Certificate(pem));
    if (Date.now() < notBefore || Date.now() > notAfter)
      throw refusal(`it is not valid at ${formatTime(Date.now())}, the time on this host`);

    await this.files.tryOut(renewed);
    const deadline = performance.now() + PROVE_WITHIN;
    for (;;) {
      const failure = await shakeHands(
        { host: '127.0.0.1', port: httpsPort },
        { name: fqdn, root, fingerprint },
      ).catch(messageOf);
      if (typeof failure !== 'string') return;
      if (performance.now() > deadline) throw refusal(failure);
      await pause(100);
    }
  }
}

async function presented(): Promise<Presented | undefined> {
  const text = await unlessMissing(readFile(FILES.presented, 'utf8'));
  return text === undefined ? undefined : (JSON.parse(text) as Presented);
}
