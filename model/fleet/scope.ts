/** Which nodes, proxies and clusters are within a caller's selector. */
import { noSuchCluster, noSuchNode, noSuchProxy } from '../errors';
import { selects, type Labels } from '../values/labels';
import type { Caller } from './access';

export interface Site {
  kind: 'node' | 'proxy' | 'cluster';
  name: string;
}

export interface PlacedProxy {
  node?: string;
  labels?: Labels;
  cnames?: string[];
  server?: string;
  state?: string;
}

/** The fleet's labels, and what runs where. A damaged record has its name and no value. */
export interface Layout {
  nodes: ReadonlyMap<string, Labels | undefined>;
  proxies: ReadonlyMap<string, PlacedProxy | undefined>;
  /** The names of each cluster's nodes. */
  clusters: ReadonlyMap<string, string[] | undefined>;
}

/** Who makes a request, and the sites that they have. */
export interface Asker {
  caller: Caller;
  scope: Scope;
}

/** The names at which some proxies answer, and those of their parents. */
interface ProxyNames {
  served: Set<string>;
  parents: Set<string>;
}

const NO_SUCH = { node: noSuchNode, proxy: noSuchProxy, cluster: noSuchCluster };

/**
 * - A proxy has its node's labels too. If the two disagree, both readings must match.
 * - A node must match by its own labels, and every proxy on it must be within.
 * - A cluster is within if all of its nodes are.
 *
 * What is missing or damaged is within no selector, not even one such as `region!=south`.
 */
export class Scope {
  /** The scope of a caller with no selector. It has everything, and needs no layout. */
  static readonly FLEET = new Scope(undefined, { nodes: new Map(), proxies: new Map(), clusters: new Map() });

  private sharedNodes: Set<string | undefined> | undefined;
  private names: Record<'own' | 'others', ProxyNames> | undefined;

  constructor(
    readonly selector: string | undefined,
    readonly layout: Layout,
  ) {}

  /** Anything of another kind, such as the server, belongs to the whole fleet. */
  has({ kind, name }: { kind: string; name: string }): boolean {
    const { selector, layout } = this;
    if (selector === undefined) return true;
    switch (kind) {
      case 'proxy':
        return this.admitsProxy(layout.proxies.get(name));
      case 'node':
        return this.admitsLabels(layout.nodes.get(name)) && !this.hostsOthers(name);
      case 'cluster':
        return layout.clusters.get(name)?.every((node) => this.has({ kind: 'node', name: node })) ?? false;
      default:
        return false;
    }
  }

  /** Whether it exists and is not within. */
  isOutside(site: Site): boolean {
    const { nodes, proxies, clusters } = this.layout;
    return { node: nodes, proxy: proxies, cluster: clusters }[site.kind].has(site.name) && !this.has(site);
  }

  /** Throws what a missing site would, so that the answer does not tell the two apart. */
  require(site: Site): void {
    if (!this.has(site)) throw NO_SUCH[site.kind](site.name);
  }

  /** Whether a node with these labels, and nothing on it, would be within. */
  admitsLabels(labels: Labels | undefined): boolean {
    return this.selector === undefined || (labels !== undefined && selects(this.selector, labels));
  }

  admitsProxy(proxy: PlacedProxy | undefined): boolean {
    if (this.selector === undefined) return true;
    const ofNode = proxy?.node === undefined ? {} : this.layout.nodes.get(proxy.node);
    if (!proxy || !ofNode) return false;
    return (
      this.admitsLabels({ ...ofNode, ...proxy.labels }) && this.admitsLabels({ ...proxy.labels, ...ofNode })
    );
  }

  /** Whether the node is, or may be, in a cluster that is not within. Root on such a node would reach the cluster's other nodes. */
  isInSharedCluster(node: string): boolean {
    return [...this.layout.clusters].some(
      ([name, nodes]) => (nodes?.includes(node) ?? true) && !this.has({ kind: 'cluster', name }),
    );
  }

  get proxyNames(): Record<'own' | 'others', ProxyNames> {
    if (this.names) return this.names;
    const none = (): ProxyNames => ({ served: new Set(), parents: new Set() });
    const names = { own: none(), others: none() };
    for (const [fqdn, proxy] of this.layout.proxies) {
      const { served, parents } = this.admitsProxy(proxy) ? names.own : names.others;
      for (const name of [fqdn, ...(proxy?.cnames ?? [])]) served.add(name);
      if (proxy?.server !== undefined) parents.add(new URL(proxy.server).hostname);
    }
    return (this.names = names);
  }

  private hostsOthers(node: string): boolean {
    this.sharedNodes ??= new Set(
      [...this.layout.proxies.values()].filter((each) => !this.admitsProxy(each)).map((each) => each?.node),
    );
    return this.sharedNodes.has(node);
  }
}
