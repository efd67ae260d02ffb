import { request } from 'undici';
import { z } from 'zod';
import { Collection } from '../../adapters/store/collection';
import type { ObjectStore } from '../../adapters/store/object-store';
import { authorizationOf, discard } from '../../adapters/system/http-client';
import { pathOf, type Alert } from '../../model/certificates/requests';
import { BeachheadError } from '../../model/errors';
import { describeLinkFailure } from '../../model/sites/link-failures';
import { DAY, SECOND } from '../../model/values/quantities';

/** An alert whose cause persists is sent again after this long. */
const REPEAT_AFTER = DAY;

const sentRecord = z.object({ format: z.literal(1), at: z.number(), fingerprint: z.string().optional() });

/** Sends each alert to the operator's webhook once a day. If a delivery fails, the next sweep tries again. */
export class Webhook {
  private readonly sent: Collection<typeof sentRecord>;

  constructor(
    store: ObjectStore,
    private readonly url: URL,
  ) {
    this.sent = new Collection(store, 'alerts', sentRecord);
  }

  async shouldSend(alert: Alert): Promise<boolean> {
    const last = await this.sent.get(nameOf(alert));
    return !last || last.fingerprint !== alert.fingerprint || Date.now() - last.at > REPEAT_AFTER;
  }

  async send(alert: Alert): Promise<void> {
    if (!(await this.shouldSend(alert))) return;
    const headers = { 'content-type': 'application/json', authorization: authorizationOf(this.url) };
    // Name only the host: the rest of the URL may be a secret, and error messages go into workflow histories.
    const webhook = `The webhook at ${this.url.host}`;
    const call = {
      method: 'POST',
      headers,
      body: JSON.stringify(alert),
      signal: AbortSignal.timeout(10 * SECOND),
    };
    const reply = await request(this.url.origin + this.url.pathname + this.url.search, {
      ...call,
      reset: true,
    }).catch((error: unknown) => {
      throw new BeachheadError('Unavailable', describeLinkFailure(webhook, error));
    });
    discard(reply);
    if (reply.statusCode >= 300)
      throw new BeachheadError('Unavailable', `${webhook} answers ${reply.statusCode}.`);
    await this.sent.put(nameOf(alert), { format: 1, at: Date.now(), fingerprint: alert.fingerprint });
  }
}

function nameOf(alert: Alert): string {
  return `${alert.event}/${pathOf(alert)}`;
}
