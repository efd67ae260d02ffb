/** Checks throughout the soak that no connected site is shown as ok once its clients have failed for a minute. */
import { randomUUID } from 'node:crypto';
import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pause } from '../../../adapters/system/waiting';
import { MINUTE, SECOND } from '../../../model/values/quantities';
import type { ListedProxy } from '../../../model/views';
import type { Api } from '../api';
import type { Host } from '../lab/host';
import { PARENT_FOLDER } from '../lab/hub';
import { HOSTS, permanentProxyOf, SERVING_CA } from './fleet';

export class HonestyCheck {
  /** How often a site's clients had failed for a minute, so that its health was looked at. */
  occasions = 0;
  private readonly lies = new Set<string>();

  /** `connectedSince` gives the time from which no fault has kept a site from the server. */
  constructor(
    private readonly api: Api,
    private readonly connectedSince: () => number,
  ) {}

  async run(over: AbortSignal): Promise<void> {
    await Promise.all(HOSTS.map((host) => this.watch(host, over)));
  }

  problems(): string[] {
    return this.occasions > 0
      ? [...this.lies]
      : ['No client failed for a minute, so health was never put to the test'];
  }

  private async watch(host: Host, over: AbortSignal): Promise<void> {
    const fqdn = permanentProxyOf(host);
    let servedAt = Date.now();
    while (!over.aborted) {
      await pause(2 * SECOND, over);
      // Health is read first. Read after a failed download, it might rightly show a proxy that has just come back.
      const failingSince = Math.max(servedAt, this.connectedSince());
      const overdue = Date.now() - failingSince >= MINUTE;
      const shown =
        overdue && (await this.api.call<ListedProxy>('GET', `/proxies/${fqdn}`).catch(() => undefined));
      if (await downloadsNewFile(host)) servedAt = Date.now();
      else if (shown) {
        this.occasions += 1;
        if (shown.health === 'ok')
          this.lies.add(
            `${fqdn} was ok, though no download had worked since ${new Date(failingSince).toISOString()}`,
          );
      }
    }
  }
}

/** No cache has the file, so this needs the parent too. */
async function downloadsNewFile(host: Host): Promise<boolean> {
  const name = `${randomUUID()}.txt`;
  const file = join(PARENT_FOLDER, 'www', name);
  await writeFile(file, name);
  const url = `https://${permanentProxyOf(host)}/${name}`;
  const got = await host
    .run(['curl', '-fsS', '--max-time', '10', '--cacert', SERVING_CA, url])
    .catch(() => '');
  await rm(file);
  return got === name;
}
