import { Mutex } from 'async-mutex';
import { X509Certificate } from 'node:crypto';
import { z } from 'zod';
import { BeachheadError, hasCode, messageOf } from '../../model/errors';
import type { EnrolmentReply } from '../../model/sites/gateway';
import { formatTime } from '../../model/values/text';
import { fingerprintOf } from '../pki/certificates';
import { createCsr, newPrivateKey } from '../pki/keys';
import type { Log } from '../system/log';
import { withGateway, type GatewayClient } from './client';

export interface Credentials {
  root: string;
  certificate: string;
  key: string;
}

/** What differs between a node and a proxy. */
export interface IdentitySource {
  request: (csr: string) => Promise<EnrolmentReply>;
  /** Saves, atomically, whichever parts of the credentials must survive a restart. */
  save: (credentials: Credentials) => Promise<void>;
}

/** The key and certificate with which a site calls the gateway, and their renewal. */
export class SiteIdentity {
  /** Reconnects the site's Temporal worker with the current certificate. The worker session sets this. */
  reconnect: () => Promise<void> = () => Promise.resolve();
  private readonly renewing = new Mutex();
  /** Cached, because the worker session asks every second. */
  private expiry: { certificate?: string; at: number } = { at: 0 };

  constructor(
    readonly gateway: GatewayClient,
    private readonly source: IdentitySource,
    private readonly log: Log,
  ) {}

  get fingerprint(): string | undefined {
    const { certificate } = this.gateway.route;
    return certificate && fingerprintOf(certificate);
  }

  get expiresAt(): number {
    const { certificate } = this.gateway.route;
    if (certificate !== this.expiry.certificate)
      this.expiry = {
        certificate,
        at: certificate ? Date.parse(new X509Certificate(certificate).validTo) : 0,
      };
    return this.expiry.at;
  }

  /**
   * Replaces the certificate whose fingerprint is `replaces`. If that has been done already, it only reconnects and
   * tells the gateway, so it is safe to repeat.
   */
  renew(replaces: string | undefined): Promise<void> {
    return this.renewing.runExclusive(async () => {
      if (replaces === this.fingerprint) await this.replace();
      await this.reconnect();
      await this.gateway.post('/v1/identity/adoption', {}, z.unknown());
    });
  }

  /** Makes a call, and if the gateway finds the certificate out of date, renews it and calls again. */
  async upToDate<Value>(call: () => Promise<Value>): Promise<Value> {
    const { fingerprint } = this;
    try {
      return await call();
    } catch (error) {
      if (!hasCode(error, 'Unauthorized')) throw error;
    }
    await this.renew(fingerprint);
    return call();
  }

  /** Nothing changes here until the new pair has passed a handshake, so a failure leaves the old one in use. */
  private async replace(): Promise<void> {
    const { gateway, source } = this;
    const key = await newPrivateKey();
    const { certificate, root = gateway.route.root ?? '' } = await source.request(createCsr(key, 'site'));
    const route = { ...gateway.route, root, certificate, key };
    await withGateway(gateway.addresses, route, (trial) =>
      trial.post('/v1/identity/trial', {}, z.unknown()),
    ).catch((error: unknown) => {
      throw new BeachheadError(
        'Unavailable',
        `The new certificate failed its trial, so the old one stays. ${messageOf(error)}`,
      );
    });
    await source.save({ root, certificate, key });
    gateway.reroute(route);
    this.log.info(`Has a new certificate, until ${formatTime(this.expiresAt)}`);
  }
}
