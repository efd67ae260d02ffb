import { cancellationSignal } from '../../adapters/gateway/cancellation';
import type { SiteIdentity } from '../../adapters/gateway/site-identity';
import type { BootOutcome, BootSyncRequest } from '../../model/boot/sync';
import { BeachheadError } from '../../model/errors';
import type { Purged, Survey, WarmSpec } from '../../model/proxies/jobs';
import { ticketReply } from '../../model/sites/gateway';
import type { BootSync, Link } from '../../proxy/boot/sync';
import type { WarmJob } from '../../proxy/cache/warming';
import { askCache } from '../../proxy/control';
import type { ProxyReporter } from '../../proxy/reporter';
import type { TlsUpdater } from '../../proxy/tls/updater';

export interface ProxyParts {
  link: Link;
  identity: SiteIdentity;
  tls: TlsUpdater;
  reporter: ProxyReporter;
  boot: BootSync | undefined;
}

/**
 * The activities that run in a proxy's container. Each is safe to run twice. Old containers stay deployed, so only ever
 * add to these.
 */
export const proxyActivities = ({ link, identity, tls, boot, reporter }: ProxyParts) => {
  const { gateway } = link;

  const jobOf = async ({ ticket, ...order }: WarmSpec): Promise<WarmJob> => {
    if (ticket === undefined) return order;
    return { ...order, token: (await gateway.post('/v1/tickets', { ticket }, ticketReply)).value.trim() };
  };

  return {
    /** Does nothing. Its completion tells a workflow that the proxy is online. */
    answer(): Promise<void> {
      return Promise.resolve();
    },

    /** A report goes to the gateway rather than into a history: it may list thousands of clients. */
    checkIn(): Promise<void> {
      return reporter.send();
    },

    renewIdentity({ replaces }: { replaces?: string }): Promise<void> {
      return identity.renew(replaces ?? identity.fingerprint);
    },

    /**
     * Presents the certificate with `fingerprint`, or else the one in the record. The key is fetched from the gateway,
     * so that it never appears in a workflow history.
     */
    presentCertificate({ fingerprint }: { fingerprint?: string }): Promise<void> {
      return tls.update(gateway, fingerprint);
    },

    async surveyCache(order: WarmSpec): Promise<Survey> {
      return askCache('survey', await jobOf(order), cancellationSignal());
    },

    async fillCache(order: WarmSpec): Promise<Survey> {
      return askCache('fill', await jobOf(order), cancellationSignal());
    },

    syncBootFiles(order: BootSyncRequest): Promise<BootOutcome> {
      if (boot) return boot.syncNow(link, order, cancellationSignal());
      throw new BeachheadError(
        'Misconfigured',
        'Its container has a tarball without synced boot files. Give it the new one, from "beachhead proxy config".',
      );
    },

    purgeCache({ path }: { path: string }): Promise<Purged> {
      return askCache('purge', { path: decodeURIComponent(path) });
    },
  } as const;
};

export type ProxyActivities = ReturnType<typeof proxyActivities>;
