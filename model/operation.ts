import { z } from 'zod';
import { escapeMarkdown } from './text';
import { WAIT_KINDS, type WaitingOn } from './waits';

/** The workflow types that change something. `operation list` leaves the others out. */
export const OPERATION_TYPES = [
  'join',
  'adoptNode',
  'removeNode',
  'onboardProxy',
  'importProxy',
  'adoptProxy',
  'updateProxy',
  'removeProxy',
  'warmProxies',
  'purgeProxies',
  'cobblerSync',
  'renewCertificates',
  'revokeCertificate',
  'rotateCa',
  'createCluster',
  'adoptCluster',
  'updateCluster',
  'upgradeCluster',
  'removeCluster',
  'setMember',
  'removeMember',
  'settleMember',
  'welcomeMember',
  'backUpCluster',
  'forceRecovery',
  'catchUpGeneration',
  'applyFleet',
  'upgradeFleet',
  'upgradeSite',
] as const;

export const SEARCH_ATTRIBUTES = { node: 'BeachheadNode', proxy: 'BeachheadProxy' } as const;

/** The names by which the server talks to running workflows. */
export const MESSAGES = {
  steps: 'steps',
  claim: 'claim',
  offer: 'offer',
  upload: 'upload',
  approve: 'approve',
} as const;

export const waitingOn = z.object({
  kind: z.enum(WAIT_KINDS),
  name: z.string(),
  since: z.string(),
  until: z.string().optional(),
  operation: z.string().optional(),
}) satisfies z.ZodType<WaitingOn>;

/** The failure type of an activity that polls, and whose condition does not hold yet. */
export const NOT_YET = 'NotYet';

export const step = z.object({
  label: z.string(),
  state: z.enum(['running', 'done', 'failed']),
  /** Why it waits, or how it ended. */
  note: z.string().optional(),
  waitingOn: waitingOn.optional(),
});

export type Step = z.output<typeof step>;

function describeStep({ label, note }: Step): string {
  return note === undefined ? label : `${label}: ${note}`;
}

/** What the Temporal UI shows under "Current Details". */
export function stepsAsMarkdown(summary: string, steps: Step[]): string {
  const lines = steps
    .slice(-40)
    .map((each) => `- ${escapeMarkdown(describeStep(each).slice(0, 300))} (${each.state})`);
  return [`**${escapeMarkdown(summary)}**`, '', ...lines].join('\n');
}
