/** A fleet file from a caller with a selector passes the same checks as single requests do. */
import { BeachheadError } from '../errors';
import type { ProxySpec } from '../proxies/setting-schemas';
import {
  afterLabelling,
  checkControl,
  checkNameIsFree,
  checkPlacement,
  checkStaysWithin,
  labelsForNewNode,
  withOwnLabels,
} from './confinement';
import type { FleetFile, Placed, Section } from './file/entries';
import { checkSecrets, checkSecretsOfProxy } from './privileges';
import type { Asker } from './scope';

export interface Present {
  proxies: ReadonlyMap<string, ProxySpec | undefined>;
  /** By node, the secret that it has as a member of its cluster. */
  certificateSecrets: ReadonlyMap<string, string | undefined>;
}

/** Throws for the first entry that the caller may not have. Returns the file with the selector's labels on new sites. */
export function confinedFile({ caller, scope: before }: Asker, file: FleetFile, present: Present): FleetFile {
  const added = new Set(file.clusters?.map(({ entry }) => entry.name));

  const nodes = each(file.nodes, (entry) => {
    const { name, cluster } = entry;
    checkNameIsFree(before, { kind: 'node', name });
    checkSecrets(caller, entry, { certificateSecret: present.certificateSecrets.get(name) });
    if (cluster !== undefined && !added.has(cluster)) before.require({ kind: 'cluster', name: cluster });
    if (cluster !== undefined) checkControl(before, name);
    const needed = labelsForNewNode(before, name);
    const labels = needed ? { ...needed, ...entry.labels } : entry.labels;
    return { ...entry, labels };
  });

  const scope = afterLabelling(before, nodes?.map(({ entry }) => [entry.name, entry.labels]) ?? []);
  each(nodes, (entry) => {
    checkStaysWithin(scope, entry.name);
    return entry;
  });

  const clusters = each(file.clusters, (entry) => {
    checkNameIsFree(before, { kind: 'cluster', name: entry.name });
    if (before.has({ kind: 'cluster', name: entry.name })) return entry;
    scope.require({ kind: 'node', name: entry.initNode });
    checkControl(before, entry.initNode);
    return entry;
  });

  const proxies = each(file.proxies, (given) => {
    const entry = before.layout.proxies.has(given.fqdn) ? given : withOwnLabels(scope, given);
    checkPlacement(scope, entry);
    checkSecretsOfProxy(caller, entry, present.proxies.get(entry.fqdn));
    return entry;
  });

  return { clusters, nodes, proxies };
}

function each<Of extends Section>(
  entries: Placed<Of>[] | undefined,
  confine: (entry: Placed<Of>['entry']) => Placed<Of>['entry'],
): Placed<Of>[] | undefined {
  return entries?.map((placed) => {
    try {
      return { ...placed, entry: confine(placed.entry) };
    } catch (error) {
      if (!(error instanceof BeachheadError)) throw error;
      throw new BeachheadError(error.code, `line ${placed.line}: ${error.message}`);
    }
  });
}
