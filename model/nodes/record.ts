import { z } from 'zod';
import { randomId, sha256Hex } from '../certificates/identity';
import { destroyed } from '../clusters/requests';
import { httpProxyUrl } from '../values/addresses';
import { labelChanges, withLabelChanges } from '../values/labels';
import { bandwidth, maintenanceWindow } from '../values/link-policy';
import { nodeName } from '../values/names';
import { accessSwitch } from './access';
import { httpProxySecret, joinRequest } from './join';

export const nodeRequest = z.strictObject({ name: nodeName });

export const nodeRemoval = nodeRequest.extend({ destroyed });

export const nodeRecord = z.object({
  format: z.literal(1),
  name: nodeName,
  /** Absent until a host has joined, and again once it is being replaced. */
  joinedAt: z.iso.datetime().optional(),
  identity: z.object({ incarnation: randomId, keyDigest: sha256Hex, invitation: randomId }).optional(),
  /** Its removal has begun, so no proxy may be put on it. */
  removing: z.boolean().optional(),
  /** The newest join, running or not. */
  join: z.object({
    operation: z.string(),
    invitation: randomId,
    request: joinRequest,
    state: z.enum(['open', 'done', 'failed']),
    failure: z.string().optional(),
  }),
});

export type NodeRecord = z.output<typeof nodeRecord>;

/** Omitted fields stay, and null takes a setting away. */
export const nodeChange = nodeRequest.extend({
  labels: labelChanges.optional(),
  bandwidth: bandwidth.nullish(),
  window: maintenanceWindow.nullish(),
});

export type NodeChange = z.output<typeof nodeChange>;

/** Access and the HTTP proxy are not part of `nodeChange`, since that is also an entry of a fleet file, and a workflow's input. */
export const nodeChangeForm = nodeChange.omit({ name: true }).extend({
  access: accessSwitch.optional().describe('Whether admins may run commands on it and open tunnels to it'),
  httpProxy: httpProxyUrl.nullish(),
  httpProxySecret,
});

/** Stored apart from the node's record, because a join holds the record's lock until somebody runs its command. */
export const nodeSettings = z.object({
  format: z.literal(1),
  labels: z.record(z.string(), z.string()),
  bandwidth: z.string().optional(),
  window: z.string().optional(),
});

export type NodeSettings = z.output<typeof nodeSettings>;

export function withNodeChanges(
  before: NodeSettings | undefined,
  changes: Omit<NodeChange, 'name'>,
): NodeSettings {
  const labels = withLabelChanges(before?.labels, changes.labels ?? {});
  const after = (field: 'bandwidth' | 'window'): string | undefined =>
    changes[field] === null ? undefined : (changes[field] ?? before?.[field]);
  return { format: 1, labels, bandwidth: after('bandwidth'), window: after('window') };
}
