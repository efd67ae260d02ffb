/** Lists sites that have called but are not on record, and checks whether one can be adopted. */
import { mapConcurrently } from '../../adapters/store/collection';
import type { Fleet } from '../../adapters/store/fleet';
import type { Observation } from '../../adapters/store/unknown-sites';
import { BeachheadError } from '../../model/errors';
import { ignoreDamage } from '../../model/fleet/damage';
import { commandToAdopt, type UnknownSite } from '../../model/fleet/restore';
import { revisionsOf } from '../../model/proxies/record';
import type { Fqdn, NodeName } from '../../model/values/names';
import { DAY } from '../../model/values/quantities';

/** An unknown site that has been silent for this long is no longer listed, until it calls again. */
const LISTED_FOR = DAY;

export async function listUnknown(fleet: Fleet): Promise<UnknownSite[]> {
  const views = await mapConcurrently(await fleet.unknown.all(), (seen) =>
    viewOf(fleet, seen).catch(ignoreDamage),
  );
  return views.filter((view) => view !== undefined);
}

export async function isUnknownNode(fleet: Fleet, name: NodeName): Promise<boolean> {
  const seen = await fleet.unknown.get({ kind: 'node', name });
  return seen !== undefined && (await viewOf(fleet, seen)) !== undefined;
}

export async function requireUnknownNode(
  fleet: Fleet,
  name: NodeName,
): Promise<{ incarnation: string; certificate: string }> {
  await fleet.hold.refuse('Conflict');
  const seen = await fleet.unknown.get({ kind: 'node', name });
  const { incarnation, certificate } = seen ?? {};
  if (seen && incarnation && certificate && (await viewOf(fleet, seen))) return { incarnation, certificate };
  throw new BeachheadError('NotFound', `No unknown host has called as ${name}. See "beachhead node list".`);
}

/** Gives the node that has the proxy. */
export async function requireUnknownProxy(fleet: Fleet, name: Fqdn): Promise<NodeName> {
  await fleet.hold.refuse('Conflict');
  const seen = await fleet.unknown.get({ kind: 'proxy', name });
  const view = seen && (await viewOf(fleet, seen));
  if (!view)
    throw new BeachheadError(
      'NotFound',
      `No unknown proxy named ${name} was seen. See "beachhead proxy list".`,
    );
  if (seen.node !== undefined && seen.hasCopy) return seen.node;
  throw new BeachheadError(
    'Conflict',
    `No node on record has a copy of the record of ${name}. If its node is unknown too, adopt that first. ` +
      `Otherwise run "${view.command}" with its settings, which keeps its cache.`,
  );
}

/** Gives nothing for a site that has since been put on record or revoked, or has gone silent. */
async function viewOf(fleet: Fleet, seen: Observation): Promise<UnknownSite | undefined> {
  const { kind, name, node, incarnation, at } = seen;
  if (Date.now() - Date.parse(at) > LISTED_FOR) return undefined;
  const revisions = kind === 'proxy' ? revisionsOf(await fleet.proxies.get(name)) : [];
  const onRecord =
    kind === 'node'
      ? (await fleet.nodes.get(name))?.identity?.incarnation === incarnation
      : revisions.some(
          (each) => each.incarnation === incarnation && (node === undefined || each.spec.node === node),
        );
  const identity = { kind, name, incarnation: incarnation ?? 'none' };
  // A proxy that was revoked after the backup, and not by this store, still serves. So it stays listed for as long as
  // its node has it.
  const { revocations } = fleet;
  const ended = await (node === undefined ? revocations.has(identity) : revocations.wasRevokedHere(identity));
  if (onRecord || ended) return undefined;
  return { kind, name, node, lastContact: at, command: commandToAdopt(seen, revisions.length > 0) };
}
