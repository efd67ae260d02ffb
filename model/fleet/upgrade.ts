/** Which sites an upgrade concerns, and in what order they go. */
import { z } from 'zod';
import { invalid } from '../errors';
import { MAX_TARGETS, MAX_UPGRADED_NODES } from '../limits';
import { selector, selects } from '../values/labels';
import type { Span } from '../values/link-policy';
import { nodeName, type Fqdn, type NodeName } from '../values/names';
import { MINUTE, wholeNumber } from '../values/quantities';
import type { NodeView, ProxyView } from '../views';
import { imageRole, imageSource, type ImageRole, type ImageSource } from './images';

/** Which nodes an operation takes, and in what waves. `node run` has these too. */
export const nodeChoice = z.strictObject({
  all: z.boolean().default(false),
  nodes: z.array(nodeName).min(1).max(MAX_TARGETS).optional(),
  selector: selector.optional().describe('Chooses a node by its own labels, or by those of a proxy on it'),
  canary: nodeName.optional().describe('The node to go first'),
  wave: wholeNumber(1, 100).default(10).describe('How many nodes go at once after that'),
});

export type NodeChoice = z.output<typeof nodeChoice>;

export const ONE_CHOICE = 'must have one of all, nodes and selector';

export function choosesOneWay({ all, nodes, selector: text }: NodeChoice): boolean {
  return [all, nodes, text].filter(Boolean).length === 1;
}

export const upgradeForm = nodeChoice
  .extend({
    only: imageRole.optional().describe('Upgrade just the node workers, or just the proxies'),
    dryRun: z.boolean().default(false),
  })
  .refine(choosesOneWay, ONE_CHOICE);

export type UpgradeForm = z.output<typeof upgradeForm>;

const images = z.partialRecord(imageRole, imageSource);
export type Images = Partial<Record<ImageRole, ImageSource>>;

export const siteOutcome = z.object({
  node: z.string(),
  /**
   * A `waiting` site upgrades by itself when it is back. A `skipped` site needs an operator, but does not mean that the
   * image is bad.
   */
  state: z.enum(['outdated', 'upgraded', 'waiting', 'skipped', 'failed']),
  reason: z.string().optional(),
  operation: z.string().optional(),
});

export type SiteOutcome = z.output<typeof siteOutcome>;

/** A long upgrade continues as a new run, and `resume` carries its images and its outcomes so far. */
export const upgradeRun = upgradeForm.safeExtend({
  resume: z.object({ images, sites: z.array(siteOutcome) }).optional(),
});

export const siteUpgradeRequest = z.strictObject({ node: nodeName, images, upgrade: z.string().max(1000) });

/** A node, and whether its worker and which of its proxies run an outdated image. */
export interface Site {
  node: NodeName;
  worker: boolean;
  proxies: Fqdn[];
  online: boolean;
  bandwidth?: string;
  window?: string;
}

export type NodeLimits = Pick<Site, 'bandwidth' | 'window'>;

/** A node without its own bandwidth or window uses that of a proxy on it, since they share the link. */
export function nodeLimitsOf(node: NodeLimits, proxies: NodeLimits[]): NodeLimits {
  const limit = (field: keyof NodeLimits): string | undefined =>
    [node, ...proxies].find((each) => each[field])?.[field];
  return { bandwidth: limit('bandwidth'), window: limit('window') };
}

export function siteOf(node: NodeView, proxies: ProxyView[], wanted: Images): Site {
  const behind = proxies.filter(
    ({ state, image }) => state !== 'onboarding' && wanted.proxy && image !== wanted.proxy.reference,
  );
  return {
    node: node.name as NodeName,
    online: node.state === 'ready',
    ...nodeLimitsOf(node, proxies),
    worker: wanted.node !== undefined && node.image !== wanted.node.reference,
    proxies: behind.map(({ fqdn }) => fqdn as Fqdn),
  };
}

export function isChosen(
  { nodes, selector: text }: NodeChoice,
  node: NodeView,
  proxies: ProxyView[],
): boolean {
  if (node.state !== 'ready' && node.state !== 'offline') return false;
  if (text === undefined) return nodes?.includes(node.name as NodeName) ?? true;
  const labels =
    proxies.length > 0 ? proxies.map((each) => ({ ...each.labels, ...node.labels })) : [node.labels];
  return labels.some((each) => selects(text, each));
}

export function isBehind({ worker, proxies }: Site): boolean {
  return worker || proxies.length > 0;
}

/** The chosen nodes that are outdated. Throws if none is chosen, the canary is not outdated, or there are too many. */
export function nodesToUpgrade({ canary }: UpgradeForm, chosen: Site[]): NodeName[] {
  if (chosen.length === 0) throw invalid('nodes: none that has joined is chosen. See "beachhead node list".');
  const behind = chosen.filter(isBehind).map(({ node }) => node);
  if (canary !== undefined && !behind.includes(canary))
    throw invalid(`canary: ${canary} is not among the chosen nodes that are behind`);
  if (behind.length > MAX_UPGRADED_NODES)
    throw invalid(
      `nodes: ${behind.length} are behind, and one upgrade takes ${MAX_UPGRADED_NODES}; choose some with a selector`,
    );
  return behind;
}

export type Wave =
  | { action: 'canary' | 'wave' | 'leave to catch up'; nodes: NodeName[] }
  | { action: 'wait'; until: number }
  | { action: 'end' };

const LOOK_AGAIN_AFTER = 5 * MINUTE;

/**
 * Chooses the next nodes to upgrade. `proved` is true once a site has upgraded successfully. Until then sites go one at
 * a time as canaries, and no offline site is left to upgrade by itself later, unobserved.
 */
export function nextWave(
  sites: Site[],
  { canary, wave }: Pick<UpgradeForm, 'canary' | 'wave'>,
  { proved, now, spanOf }: { proved: boolean; now: number; spanOf: (window: string) => Span },
): Wave {
  if (sites.length === 0) return { action: 'end' };
  const opensAt = ({ window }: Site): number => (window === undefined ? now : spanOf(window).from);
  const chosen = proved ? [] : sites.filter(({ node }) => node === canary);
  const online = (chosen.length > 0 ? chosen : sites).filter((each) => each.online);
  // The canary should try both images, if any site has both to try.
  const breadth = ({ worker, proxies }: Site): number => Number(worker) + Number(proxies.length > 0);
  const ready = online.filter((each) => opensAt(each) <= now).sort((a, b) => breadth(b) - breadth(a));
  const names = (some: Site[], count: number): NodeName[] => some.slice(0, count).map(({ node }) => node);

  if (ready.length > 0) return { action: proved ? 'wave' : 'canary', nodes: names(ready, proved ? wave : 1) };
  if (online.length > 0) return { action: 'wait', until: Math.min(...online.map(opensAt)) };
  return proved
    ? { action: 'leave to catch up', nodes: names(sites, 100) }
    : { action: 'wait', until: now + LOOK_AGAIN_AFTER };
}
