/** When a restored server may trust its records again, and how it describes sites that are missing from them. */
import { z } from 'zod';
import { countOf } from '../values/text';

export const ON_HOLD =
  'The server was restored from a backup. It is on hold until half of its nodes have shown what was revoked since, ' +
  'or until "beachhead server resume" is run on its machine.';

export const holdView = z.object({
  nodes: z.int().describe('Those that have joined and are not revoked'),
  heard: z.int().describe('Those of them that have shown their revocation list'),
});

export type HoldView = z.output<typeof holdView>;

export const resumption = z.object({
  resumed: z.boolean().describe('False if there was no hold'),
  warnings: z.array(z.string()),
});

export type Resumption = z.output<typeof resumption>;

/**
 * How many nodes must show their revocation lists to end the hold. It is half of them, but at least two if there are
 * two, because a single node could be the stolen one. With no nodes the hold never ends by itself, since nobody can
 * tell what was revoked.
 */
export function nodesNeeded(nodes: number): number {
  return nodes <= 1 ? 1 : Math.max(2, Math.ceil(nodes / 2));
}

export function describeHold({ nodes, heard }: HoldView): string {
  return `${heard} of ${countOf(nodes, 'node')} ${heard === 1 ? 'has' : 'have'} shown what was revoked since the backup`;
}

export const unknownSite = z.object({
  kind: z.enum(['node', 'proxy']),
  name: z.string(),
  node: z.string().optional().describe('The node that says that it has the proxy'),
  lastContact: z.iso.datetime(),
  command: z.string().describe('What brings it into the fleet'),
});

export type UnknownSite = z.output<typeof unknownSite>;

interface ObservedSite extends Pick<UnknownSite, 'kind' | 'name' | 'node'> {
  /** The proxy's node has a sealed copy of its record. */
  hasCopy?: boolean;
}

/** `onRecord` is true if the fleet has a record of another proxy with the same name. */
export function commandToAdopt({ kind, name, node, hasCopy }: ObservedSite, onRecord: boolean): string {
  if (kind === 'node' || hasCopy) return `beachhead ${kind} adopt ${name}`;
  return `beachhead proxy ${onRecord ? 'set' : 'add'} ${name}${node === undefined ? '' : ` --node ${node}`}`;
}

export function describeUnknown({ kind, name, node, command }: UnknownSite): string {
  const place = node === undefined ? '' : ` on ${node}`;
  return `The ${kind} ${name} runs${place}, and the server has no record of that. To manage it, run "${command}".`;
}
