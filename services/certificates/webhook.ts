import { z } from 'zod';
import { Collection } from '../../adapters/store/collection';
import type { ObjectStore } from '../../adapters/store/object-store';
import { postToWebhook } from '../../adapters/system/webhook';
import { pathOf, type Alert } from '../../model/certificates/requests';
import { DAY } from '../../model/values/quantities';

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
    this.sent = new Collection(store, 'alerts', sentRecord, { disposable: true });
  }

  async shouldSend(alert: Alert): Promise<boolean> {
    const last = await this.sent.get(nameOf(alert));
    return !last || last.fingerprint !== alert.fingerprint || Date.now() - last.at > REPEAT_AFTER;
  }

  async send(alert: Alert): Promise<void> {
    if (!(await this.shouldSend(alert))) return;
    await postToWebhook(this.url, alert);
    await this.sent.put(nameOf(alert), { format: 1, at: Date.now(), fingerprint: alert.fingerprint });
  }
}

function nameOf(alert: Alert): string {
  return `${alert.event}/${pathOf(alert)}`;
}
