import { Mutex } from 'async-mutex';
import { LRUCache } from 'lru-cache';
import pMap from 'p-map';
import { sha256 } from '../../adapters/pki/digest';
import { mapConcurrently } from '../../adapters/store/collection';
import type { Fleet } from '../../adapters/store/fleet';
import { sourceOf, type Listing } from '../../adapters/store/listing';
import { removedTrafficIn, trafficDaysIn, type RemovedProxy } from '../../adapters/store/traffic';
import { ignoreDamage } from '../../model/fleet/damage';
import {
  dayOf,
  daysFrom,
  firstKeptDay,
  rangeOf,
  sumOf,
  viewOfSavings,
  type SavingsQuery,
  type SavingsView,
  type Traffic,
} from '../../model/fleet/savings';
import type { Day } from '../../model/proxies/status';
import { selects } from '../../model/values/labels';
import { DAY, MINUTE } from '../../model/values/quantities';
import { readScope } from './scopes';

/** Today and yesterday: a report may still be on its way to the store at midnight. */
const OPEN_DAYS = 2;

type Days = RemovedProxy['days'];

/**
 * A proxy's status has only its last 30 days, and goes with the proxy. So each day that has closed is copied into one
 * object for the whole fleet.
 */
export class Savings {
  private readonly days;
  /** Closing a day reads every proxy's status, which each open page would otherwise do at midnight. */
  private readonly closing = new Mutex();
  private readonly open: Listing<Days>;
  private readonly removed: Listing<RemovedProxy>;
  /** By selector and day. Labels change, so a sum is kept only for long enough to answer a page that polls. */
  private readonly sums = new LRUCache<string, Traffic>({ max: 20_000, ttl: 10 * MINUTE });

  constructor(private readonly fleet: Fleet) {
    const { store, listings, statuses } = fleet;
    this.days = trafficDaysIn(store);
    this.open = listings.of(
      'traffic',
      sourceOf(statuses, ({ days }) => byDay(days.slice(-OPEN_DAYS))),
    );
    this.removed = listings.of(
      'traffic',
      sourceOf(removedTrafficIn(store), (record) => record),
    );
  }

  async report(query: SavingsQuery, within: string | undefined): Promise<SavingsView> {
    const range = rangeOf(query, Date.now());
    const [lastClosed, open, removed] = await Promise.all([
      this.closing.runExclusive(() => closeDays(this.fleet)),
      this.open.read('recent'),
      this.removed.read('recent').then((all) => [...all.values()].filter((each) => each !== undefined)),
    ]);
    const { isChosen, version } = await this.choice(
      [query.selector, within].flatMap((each) => each ?? []).join(),
      removed,
    );
    const sumIn = (proxies: Record<string, Traffic> = {}): Traffic =>
      sumOf(Object.entries(proxies).flatMap(([fqdn, each]) => (isChosen(fqdn) ? [each] : [])));
    const sumOn = async (day: string): Promise<Traffic> => {
      if (day > lastClosed) return sumIn(trafficOn(day, [...open], removed));
      const key = `${version} ${day}`;
      const sum = this.sums.get(key) ?? sumIn((await this.days.getIfSound(day))?.proxies);
      this.sums.set(key, sum);
      return sum;
    };
    const days = daysFrom(range.from, range.to);
    return viewOfSavings(
      range,
      await pMap(days, async (day) => [day, await sumOn(day)] as [string, Traffic], { concurrency: 4 }),
    );
  }

  /** A proxy counts by the labels that it has now, or had last. `version` changes whenever the choice does. */
  private async choice(
    selector: string,
    removed: RemovedProxy[],
  ): Promise<{ isChosen: (fqdn: string) => boolean; version: string }> {
    if (selector === '') return { isChosen: () => true, version: '' };
    const scope = await readScope(this.fleet, { selector });
    const { proxies } = scope.layout;
    const chosen = new Set([
      ...[...proxies.keys()].filter((name) => scope.has({ kind: 'proxy', name })),
      ...removed.flatMap(({ fqdn, labels }) => (!proxies.has(fqdn) && selects(selector, labels) ? fqdn : [])),
    ]);
    return { isChosen: (fqdn) => chosen.has(fqdn), version: sha256([...chosen].join()) };
  }
}

/** Writes the days that have closed and are not written yet. Returns the last closed day. */
export async function closeDays({ store, statuses }: Fleet): Promise<string> {
  const days = trafficDaysIn(store);
  const last = dayOf(Date.now() - OPEN_DAYS * DAY);
  const written = (await days.names()).at(-1) ?? '';
  if (written >= last) return last;

  const living = await mapConcurrently(await statuses.names(), async (fqdn): Promise<[string, Days]> => [
    fqdn,
    byDay((await statuses.get(fqdn))?.days ?? []),
  ]);
  // After the statuses, so that a proxy which is removed meanwhile is in one or the other.
  const { records: removed } = await removedTrafficIn(store).survey();
  const reported = [...living.map(([, each]) => each), ...removed.map((each) => each.days)].flatMap(
    Object.keys,
  );
  // In order, since the newest one says how far this has come.
  for (const day of [...new Set([...reported, last])].filter((each) => each > written && each <= last).sort())
    await days.put(day, { format: 1, proxies: trafficOn(day, living, removed) });
  return last;
}

/** Call it before a proxy's status and record are deleted. */
export async function keepTrafficOf(fleet: Fleet, fqdn: string): Promise<void> {
  const [status, record] = await Promise.all([
    fleet.statuses.get(fqdn),
    fleet.proxies.get(fqdn).catch(ignoreDamage),
  ]);
  if (!status) return;
  const { incarnation = fqdn, spec } = record?.current ?? {};
  const node = spec?.node && (await fleet.nodeSettings.getIfSound(spec.node));
  const labels = { ...(node ? node.labels : {}), ...spec?.labels };
  const kept = { format: 1, fqdn, removedOn: dayOf(Date.now()), labels, days: byDay(status.days) } as const;
  await removedTrafficIn(fleet.store).put(incarnation, kept);
}

export async function deleteOldTraffic({ store }: Fleet): Promise<void> {
  const days = trafficDaysIn(store);
  const removed = removedTrafficIn(store);
  const first = firstKeptDay(Date.now());
  for (const day of await days.names()) if (day < first) await days.delete(day);
  await mapConcurrently(await removed.names(), async (name) => {
    if (((await removed.getIfSound(name))?.removedOn ?? '') < first) await removed.delete(name);
  });
}

function byDay(days: Day[]): Days {
  return Object.fromEntries(
    days.map(({ day, servedBytes, fetchedBytes }) => [day, [servedBytes, fetchedBytes]]),
  );
}

/** An FQDN that was removed and added again has two sets of counts. */
function trafficOn(
  day: string,
  living: [string, Days | undefined][],
  removed: RemovedProxy[],
): Record<string, Traffic> {
  const proxies: Record<string, Traffic> = {};
  for (const [fqdn, days] of [...living, ...removed.map(({ fqdn, days }) => [fqdn, days] as const)]) {
    const found = days?.[day];
    if (found) proxies[fqdn] = sumOf([found, proxies[fqdn] ?? [0, 0]]);
  }
  return proxies;
}
