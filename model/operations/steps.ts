import { z } from 'zod';
import { escapeMarkdown } from '../values/text';
import { WAIT_KINDS, type WaitingOn } from './waits';

export const SEARCH_ATTRIBUTES = { node: 'BeachheadNode', proxy: 'BeachheadProxy' } as const;

/** The names by which the server talks to running workflows. */
export const MESSAGES = {
  steps: 'steps',
  claim: 'claim',
  offer: 'offer',
  admitted: 'admitted',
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

/** The failure type of a site's activity whose engine hangs. The gateway passes on a failure's type, and no details. */
export const ENGINE_HANGS = 'EngineHangs';

export const step = z.object({
  label: z.string(),
  /**
   * A `skipped` step did nothing, since it had no need or no way to. A `deferred` one left work that goes on by itself.
   * An `info` line, such as one of a plan, is no step.
   */
  state: z.enum(['running', 'done', 'failed', 'skipped', 'deferred', 'info']),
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
