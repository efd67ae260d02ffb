import { LRUCache } from 'lru-cache';
import type { Fleet } from '../../adapters/store/fleet';
import type { Rights } from '../../model/fleet/access';
import { Scope } from '../../model/fleet/scope';
import { summariesOf } from './summaries';

/**
 * Each selector's last scope, or a command on a thousand nodes would work it out a thousand times. A listing stays the
 * same object until it changes.
 */
const latest = new LRUCache<string, { listings: unknown[]; scope: Scope }>({ max: 50 });

/** The sites that a caller may see. It costs nothing for a caller with no selector. */
export async function readScope(fleet: Fleet, { selector }: Pick<Rights, 'selector'>): Promise<Scope> {
  if (selector === undefined) return Scope.FLEET;
  const read = summariesOf(fleet);
  const listings = await Promise.all([read.nodes(), read.settings(), read.proxies(), read.clusters()]);
  const known = latest.get(selector);
  if (known?.listings.every((each, at) => each === listings[at])) return known.scope;

  const [nodes, settings, proxies, clusters] = listings;
  const scope = new Scope(selector, {
    nodes: mapValues(nodes, (_, name) => (settings.has(name) ? settings.get(name)?.labels : {})),
    proxies: mapValues(proxies, ({ view }) => view),
    clusters: mapValues(clusters, ({ members, initNode }) => [
      ...members.map(({ name }) => name),
      // A cluster outlives the node that started it.
      ...(members.length === 0 || nodes.has(initNode) ? [initNode] : []),
    ]),
  });
  latest.set(selector, { listings, scope });
  return scope;
}

function mapValues<From, To>(
  all: ReadonlyMap<string, From | undefined>,
  map: (value: From, name: string) => To,
): Map<string, To | undefined> {
  return new Map(Array.from(all, ([name, value]) => [name, value && map(value, name)]));
}
