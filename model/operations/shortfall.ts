/**
 * An operation on many targets runs to its end even if some of them fail, so Temporal calls it completed. Its state, in
 * the API and so in the CLI and on the page, comes from its result.
 */
import { titleOf, type Outcome } from '../certificates/requests';
import type { SiteOutcome } from '../fleet/upgrade';
import type { CommandOutcome } from '../nodes/commands';
import type { Readiness } from '../proxies/jobs';
import type { OperationType, ResultOf } from './table';

export interface Shortfall {
  /** False if the operation did all that it could, as when the rest waits for a site. */
  failed: boolean;
  message: string;
}

/** A target that the operation did not finish. */
interface Unfinished {
  name: string;
  state: string;
  failed: boolean;
  reason?: string;
}

const TARGETS_NAMED = 3;

const RENEWAL_REASONS: Partial<Record<Outcome['state'], string>> = {
  stored: 'A container takes it up when it next reaches the server.',
  offline: 'The site did not answer.',
  busy: 'Another operation is changing it.',
};

function ofRenewal(outcome: Outcome): Unfinished[] {
  const { state, reason = RENEWAL_REASONS[state] } = outcome;
  return state === 'renewed' ? [] : [{ name: titleOf(outcome), state, reason, failed: state !== 'stored' }];
}

function ofCache({ fqdn, state, reason }: Readiness, dryRun = false): Unfinished[] {
  const asAsked = state === 'ready' || (dryRun && state === 'incomplete');
  return asAsked ? [] : [{ name: fqdn, state, reason, failed: true }];
}

function ofSite({ node, state, reason }: SiteOutcome): Unfinished[] {
  const asAsked = state === 'upgraded' || state === 'outdated';
  return asAsked ? [] : [{ name: node, state, reason, failed: state !== 'waiting' }];
}

function ofCommand({ node, state, reason }: CommandOutcome): Unfinished[] {
  return state === 'succeeded' ? [] : [{ name: node, state, reason, failed: true }];
}

function ofProxy({ fqdn, state }: ResultOf<'onboardProxy'>): Unfinished[] {
  const reason = `Its node does not run it. Start it with "beachhead proxy set ${fqdn}".`;
  return state === 'pending' ? [{ name: fqdn, state, reason, failed: false }] : [];
}

const UNFINISHED: { [Type in OperationType]?: (result: ResultOf<Type>) => Unfinished[] } = {
  renewCertificates: ({ outcomes }) => outcomes.flatMap(ofRenewal),
  renewOne: ofRenewal,
  rotateCa: ({ behind: { count } }) =>
    count === 0
      ? []
      : [{ name: 'Certificates still from the old root', state: String(count), failed: false }],
  onboardProxy: ofProxy,
  importProxy: ofProxy,
  warmProxies: ({ proxies, dryRun }) => proxies.flatMap((each) => ofCache(each, dryRun)),
  fillProxy: ofCache,
  purgeProxies: ({ proxies }) =>
    proxies.flatMap(({ fqdn, state, reason }) =>
      state === 'purged' ? [] : { name: fqdn, state, reason, failed: true },
    ),
  // A proxy that is offline or outside its window catches up by itself.
  cobblerSync: ({ proxies }) =>
    proxies.flatMap(({ fqdn, state, reason }) =>
      state === 'current' ? [] : { name: fqdn, state, reason, failed: state === 'failed' },
    ),
  applyFleet: ({ entries }) =>
    entries.flatMap(({ name, state, reason }) =>
      state === 'done' ? [] : { name, state, reason, failed: state === 'failed' },
    ),
  upgradeFleet: ({ state, sites, warnings }) => [
    ...sites.flatMap(ofSite),
    ...(state === 'halted' ? [{ name: 'The upgrade', state, reason: warnings.at(-1), failed: true }] : []),
  ],
  upgradeSite: ofSite,
  runCommand: ({ nodes }) => nodes.flatMap(ofCommand),
  runOnNode: ofCommand,
  adoptCluster: ({ joining }) => joining.map((name) => ({ name, state: 'joining', failed: false })),
};

/** Whether the results of this type of workflow can hold failures or unfinished work. */
export function canFallShort(type: string): type is OperationType {
  return Object.hasOwn(UNFINISHED, type);
}

export function shortfallOf<Type extends OperationType>(
  type: Type,
  result: ResultOf<Type>,
): Shortfall | undefined {
  // Failures come first, so that they are among the few targets that are named.
  const unfinished = (UNFINISHED[type]?.(result) ?? []).sort((a, b) => Number(b.failed) - Number(a.failed));
  const [worst] = unfinished;
  if (!worst) return undefined;
  const named = unfinished
    .slice(0, TARGETS_NAMED)
    .map(({ name, state, reason }) => `${name}: ${state}${reason ? ` (${brief(reason)})` : ''}`);
  const rest = unfinished.length - named.length;
  return { failed: worst.failed, message: `${named.join('; ')}${rest > 0 ? `; and ${rest} more` : ''}.` };
}

function brief(reason: string): string {
  return reason
    .replace(/\n[^]*/, '')
    .replace(/\.$/, '')
    .slice(0, 250);
}
