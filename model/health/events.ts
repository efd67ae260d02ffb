/** What `beachhead events` lists, and what the webhook gets. These are public: fields are only ever added. */
import { z } from 'zod';
import { lookBack, wholeNumber } from '../values/quantities';
import { health, subjectKind } from './verdict';

export const healthEvent = z.object({
  at: z.iso.datetime(),
  type: z
    .enum(['started', 'ended', 'repaired'])
    .describe('A problem started or ended, or a node made a repair'),
  kind: subjectKind,
  name: z.string(),
  health: health
    .optional()
    .describe("The subject's health afterwards. Absent for a repair, or if it is removed."),
  code: z.string().optional().describe("The problem's code"),
  message: z.string(),
  since: z.string().optional().describe('When the problem began'),
  command: z.string().optional(),
  onHost: z.string().optional(),
});

export type HealthEvent = z.output<typeof healthEvent>;

export const eventsQuery = z.strictObject({
  name: z
    .string()
    .trim()
    .toLowerCase()
    .max(300)
    .optional()
    .describe('A node, a proxy, a cluster or "server"'),
  since: lookBack.default('7d').describe('How far back to look, such as 90m or 30d'),
  limit: wholeNumber(1, 10_000).default(200),
});

export type EventsQuery = z.output<typeof eventsQuery>;
