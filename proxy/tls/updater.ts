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

/** Applies the server's certificate and CA updates to the running container, so that it needs no new tarball. */
export class TlsUpdater {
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

  /** Returns a problem with the certificate as text, so that the check-in goes on. Gateway failures are thrown. */
  async updateAtCheckIn(gateway: GatewayClient): Promise<string | undefined> {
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
      // Discard any certificate that a crash left on trial, since it was never verified.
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
      // Ask again, because the request is what tells the server which certificate the proxy now presents.
      if (certificate) await ask();
    });
  }

  private async tryOut(
    { pem, root, brought: userSupplied }: NonNullable<TlsUpdate['certificate']>,
    renewed: Renewed,
  ): Promise<void> {
    const { fqdn, httpsPort } = this.settings;
    if (!userSupplied && (await presented())?.placed) {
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
    // Clients see a certificate during its trial, so one that is sure to fail is refused beforehand.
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
