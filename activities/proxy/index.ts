import { readFile } from 'node:fs/promises';
import { cancellationSignal } from '@temporalio/activity';
import { z } from 'zod';
import type { GatewayClient } from '../../adapters/site/gateway-client';
import { ticketReply } from '../../model/gateway';
import type { Purged, Survey, WarmOrder } from '../../model/proxy-jobs';
import type { ProxyReport } from '../../model/proxy-status';
import { VERSION } from '../../model/version';
import type { WarmJob } from '../../proxy/cache/warming';
import { askCache } from '../../proxy/control';
import { FILES } from '../../proxy/layout';

/** The steps that run in a proxy's container. Each can run twice. Old ones stay in the field: only add to this. */
export const proxyActivities = (gateway: GatewayClient) => {
  let reportedUpTo = 0;

  const jobOf = async ({ ticket, ...order }: WarmOrder): Promise<WarmJob> => {
    if (ticket === undefined) return order;
    return { ...order, token: (await gateway.post('/v1/tickets', { ticket }, ticketReply)).value.trim() };
  };

  return {
    /** A report goes to the gateway rather than into a history: it may list thousands of clients. */
    async checkIn(): Promise<void> {
      const now = Date.now();
      const { problems, ...cache } = await askCache('report', { since: reportedUpTo });
      const notes = await Promise.all(
        [FILES.tlsNote, FILES.saltNote].map((path) => readFile(path, 'utf8').catch(() => '')),
      );
      const report: ProxyReport = {
        ...cache,
        version: VERSION,
        problems: [...problems, ...notes].filter(Boolean).map((problem) => problem.slice(0, 1000)),
      };
      await gateway.post('/v1/proxy-check-in', report, z.unknown());
      reportedUpTo = now;
    },

    async surveyCache(order: WarmOrder): Promise<Survey> {
      return askCache('survey', await jobOf(order), cancellationSignal());
    },

    async fillCache(order: WarmOrder): Promise<Survey> {
      return askCache('fill', await jobOf(order), cancellationSignal());
    },

    purgeCache({ path }: { path: string }): Promise<Purged> {
      return askCache('purge', { path: decodeURIComponent(path) });
    },
  } as const;
};

export type ProxyActivities = ReturnType<typeof proxyActivities>;
