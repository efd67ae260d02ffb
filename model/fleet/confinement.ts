/** What a caller with a selector may ask for. Each function passes whatever a caller with none asks. */
import { BeachheadError, invalid } from '../errors';
import { MAX_TARGETS } from '../limits';
import type { Targets } from '../proxies/jobs';
import type { ProxyRequest } from '../proxies/record';
import { labelsOf, selects, withLabelChanges, type Labels } from '../values/labels';
import { Scope, type PlacedProxy, type Site } from './scope';

type LabelChanges = Record<string, string | null>;

/** For root on a node, or its removal. Either would reach the other nodes of its cluster. */
export function obstacleToControl(scope: Scope, name: string): BeachheadError | undefined {
  if (!scope.isInSharedCluster(name)) return undefined;
  return refused(`${name} is in a cluster that has nodes outside ${scope.selector ?? ''}.`);
}

export function checkControl(scope: Scope, name: string): void {
  const obstacle = obstacleToControl(scope, name);
  if (obstacle) throw obstacle;
}

/** For a request that adds a site, or repeats itself. Names are unique in the whole fleet, so this much has to show. */
export function checkNameIsFree(scope: Scope, site: Site): void {
  // A cluster may wait for its first node, and would take whichever host got that name.
  const isAwaited =
    site.kind === 'node' && !scope.layout.nodes.has(site.name) && scope.isInSharedCluster(site.name);
  if (scope.isOutside(site) || isAwaited) throw nameIsTaken(site.name);
}

export function nameIsTaken(name: string): BeachheadError {
  return new BeachheadError('Conflict', `The name ${name} is taken. Choose another.`);
}

/** The labels that a new node needs, to be within the selector of whoever adds it. */
export function labelsForNewNode({ selector, layout }: Scope, name: string): Labels | undefined {
  return selector === undefined || layout.nodes.has(name) ? undefined : labelsOf(selector);
}

/** The scope as it will be once nodes have these changes to their labels. */
export function afterLabelling(scope: Scope, changes: [node: string, labels?: LabelChanges][]): Scope {
  const { selector, layout } = scope;
  if (selector === undefined) return scope;
  const nodes = new Map(layout.nodes);
  for (const [name, labels = {}] of changes) nodes.set(name, withLabelChanges(nodes.get(name), labels));
  return new Scope(selector, { ...layout, nodes });
}

/** Throws if the node, or a proxy on it, is not within the scope that `afterLabelling` gave. */
export function checkStaysWithin(after: Scope, name: string): void {
  if (!after.has({ kind: 'node', name })) throw wouldLeave(after, name);
}

/** Gives a proxy that is being added the selector's labels, unless it has them from its node or its request. */
export function withOwnLabels<Request extends ProxyRequest>(scope: Scope, request: Request): Request {
  if (scope.selector === undefined || scope.admitsProxy(placed(request, undefined))) return request;
  return { ...request, labels: { ...labelsOf(scope.selector), ...request.labels } };
}

/** For adding a proxy or changing one. */
export function checkPlacement(scope: Scope, request: ProxyRequest): void {
  if (scope.selector === undefined) return;
  const { fqdn, node, server, cnames = [] } = request;
  checkNameIsFree(scope, { kind: 'proxy', name: fqdn });
  const before = scope.layout.proxies.get(fqdn);
  if (node && node !== before?.node && !scope.has({ kind: 'node', name: node }))
    throw invalid(`node: there is no node named ${node} within ${scope.selector}`);
  if (!scope.admitsProxy(placed(request, before))) throw wouldLeave(scope, fqdn);

  const { own, others } = scope.proxyNames;
  // The proxy's certificate would let it pose as the other.
  const had = before ? [fqdn, ...(before.cnames ?? [])] : [];
  const taken = [fqdn, ...cnames].find(
    (name) => !had.includes(name) && (others.served.has(name) || others.parents.has(name)),
  );
  if (taken !== undefined) throw nameIsTaken(taken);
  const parent = server && new URL(server).hostname;
  if (parent && others.served.has(parent) && !own.parents.has(parent))
    throw refused(`server: ${parent} is no parent for the proxies of ${scope.selector}.`);
}

/** Turns "all", or a selector, into names. A workflow knows nothing of its caller, and would take the whole fleet. */
export function asTargets<Name extends string>(scope: Scope, kind: 'node' | 'proxy', chosen: Name[]): Name[] {
  const names = chosen.filter((name) => scope.has({ kind, name }));
  if (names.length > MAX_TARGETS)
    throw invalid(`selector: chooses ${names.length}, and the limit is ${MAX_TARGETS}; choose fewer`);
  if (names.length > 0) return names;
  throw new BeachheadError(
    'NotFound',
    `No ${kind} of ${scope.selector ?? 'the fleet'} is chosen. See "beachhead ${kind} list".`,
  );
}

export function proxiesWithin<Form extends Targets>(scope: Scope, form: Form): Form {
  if (scope.selector === undefined) return form;
  const { fqdns, selector } = form;
  for (const name of fqdns ?? []) scope.require({ kind: 'proxy', name });
  const chosen = [...scope.layout.proxies].flatMap(([fqdn, proxy]) =>
    proxy?.state !== 'onboarding' && (selector === undefined || selects(selector, proxy?.labels)) ? fqdn : [],
  );
  return { ...form, all: undefined, selector: undefined, fqdns: fqdns ?? asTargets(scope, 'proxy', chosen) };
}

function placed({ node, labels = {} }: ProxyRequest, before: PlacedProxy | undefined): PlacedProxy {
  return {
    node: node === undefined ? before?.node : (node ?? undefined),
    labels: withLabelChanges(before?.labels, labels),
  };
}

function wouldLeave({ selector = '' }: Scope, name: string): BeachheadError {
  return refused(`labels: ${name} would not be within ${selector}.`);
}

function refused(reason: string): BeachheadError {
  return new BeachheadError('Refused', `${reason} This needs a token with no selector.`);
}
