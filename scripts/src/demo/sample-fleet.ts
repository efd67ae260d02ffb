/** A made-up chain of shops on a real server. Its sites have real identities and report to the gateway, but run nothing. */
import { z } from 'zod';
import { withGateway } from '../../../adapters/gateway/client';
import { mapConcurrently } from '../../../adapters/store/collection';
import type { Fleet } from '../../../adapters/store/fleet';
import { trafficDaysIn } from '../../../adapters/store/traffic';
import { dayOf, type Traffic } from '../../../model/fleet/savings';
import type { CheckInRequest } from '../../../model/nodes/check-in';
import { DAY, HOUR } from '../../../model/values/quantities';
import { VERSION } from '../../../model/version';
import type { OwnServer } from '../bench/own-server';
import { proxyOf, siteMaker, type SiteSecrets } from '../bench/site-records';

const SITES = Array.from({ length: 240 }, (_, index) => index + 1);
const REGIONS = ['north', 'east', 'south', 'west'];
const GiB = 2 ** 30;

/** For how many hours each has been off. */
const OFFLINE = new Map([
  [17, 5],
  [142, 1],
  [203, 0.4],
]);
const FULL_DISK = 88;
const PARENT_AWAY = [61, 62];

/** Most of it is fetched on the day of the week on which the shops take their updates. */
function trafficOf(site: number, daysAgo: number): Traffic {
  const served =
    ([3, 2, 4, 9, 5, 2, 1][daysAgo % 7] ?? 0) *
    (8 + ((daysAgo * 5 + site) % 4) + ((daysAgo * 3) % 5)) *
    0.03 *
    GiB;
  return [Math.round(served), Math.round(served / 8)];
}

export async function fillWithShops(server: OwnServer): Promise<void> {
  const { fleet } = server;
  const makeSite = await siteMaker(server);
  const secrets = new Map<number, SiteSecrets>();
  await server.restart(async () => {
    await mapConcurrently(SITES, async (site) => {
      const made = await makeSite(site);
      const { name } = made.node;
      await fleet.nodeSettings.put(name, {
        format: 1,
        labels: { region: REGIONS[site % REGIONS.length] ?? '' },
      });
      secrets.set(site, made);
    });
    for (let daysAgo = 2; daysAgo < 30; daysAgo++) {
      const proxies = Object.fromEntries(SITES.map((site) => [proxyOf(site), trafficOf(site, daysAgo)]));
      await trafficDaysIn(fleet.store).put(dayOf(Date.now() - daysAgo * DAY), { format: 1, proxies });
    }
  });
  await mapConcurrently([...secrets], ([site, held]) => report(site, held));
  await server.restart(async () => {
    await mapConcurrently([...secrets], ([site, held]) => backdate(fleet, site, held));
    // The server has noted that each site had yet to report. Without these, it notes only what is wrong now.
    const noted = await Promise.all(['events/', 'health/'].map((folder) => fleet.store.list(folder)));
    await mapConcurrently(noted.flat(), (key) => fleet.store.delete(key));
  });
}

async function report(site: number, { gateways, root, key, node, proxy }: SiteSecrets): Promise<void> {
  const post = (certificate: string, path: string, body: object): Promise<unknown> =>
    withGateway(gateways, { root, key, certificate }, (gateway) => gateway.post(path, body, z.unknown()));
  const disk: CheckInRequest['disk'] = {
    totalBytes: 120 * GiB,
    freeBytes: (site === FULL_DISK ? 3 : 70) * GiB,
  };
  const seen = { fqdn: proxy.name, incarnations: [proxy.incarnation], seen: { condition: 'serving' } };
  await post(node.certificate, '/v1/check-in', { version: VERSION, proxies: [seen], disk });
  const [servedBytes, fetchedBytes] = trafficOf(site, 0);
  await post(proxy.certificate, '/v1/proxy-check-in', {
    ledger: proxy.container,
    version: VERSION,
    counters: { hits: 700, misses: 100, servedBytes, fetchedBytes },
    cache: { usedBytes: 31 * GiB, files: 9000 },
    parent: PARENT_AWAY.includes(site)
      ? { reachable: false, problem: 'The connection timed out.' }
      : { reachable: true },
    clients: [],
    problems: [],
  });
}

/** Gives a site yesterday's traffic, and one that is off an older last report. */
async function backdate(fleet: Fleet, site: number, { node, proxy }: SiteSecrets): Promise<void> {
  const [contact, status] = await Promise.all([
    fleet.contacts.get(node.name),
    fleet.statuses.get(proxy.name),
  ]);
  if (!contact || !status) throw new Error(`The server has no report of ${node.name}.`);
  const at = new Date(Date.now() - (OFFLINE.get(site) ?? 0) * HOUR).toISOString();
  const [servedBytes, fetchedBytes] = trafficOf(site, 1);
  const yesterday = { ...status.totals, day: dayOf(Date.now() - DAY), servedBytes, fetchedBytes };
  await fleet.contacts.put(node.name, { ...contact, at });
  await fleet.statuses.put(proxy.name, { ...status, at, days: [yesterday, ...status.days] });
}
