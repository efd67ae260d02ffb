/** The entries of the audit trail, and which of them a question is about. */
import { z } from 'zod';
import { attempt } from '../errors';
import { period } from '../values/moments';
import { wholeNumber } from '../values/quantities';
import { operationView } from '../views';

/** An `apply` may change 15,000 sites. A list has this many of them, and all of one subject's. */
const MOST_LISTED = 100;

const change = z.object({
  subject: z.string().optional().describe('Present if the request changes several'),
  field: z.string(),
  before: z.string().optional(),
  after: z.string().optional(),
});

export type AuditedChange = z.output<typeof change>;

export const auditEntry = z.object({
  at: z.iso.datetime(),
  token: z.string().describe("The token's name, or the person's"),
  address: z.string(),
  action: z.string(),
  request: z.string().describe('The method and the path'),
  subject: z.string().optional(),
  sites: z.array(z.string()).optional().describe('The nodes, proxies and clusters that it reached'),
  changes: z.array(change).optional().describe('What it asked for, beside what was there'),
  status: z.int().optional().describe('Absent if the server stopped before it had answered'),
  operation: z.string().optional(),
});

export type AuditEntry = z.output<typeof auditEntry>;

export const auditView = auditEntry.extend({
  operationState: operationView.shape.state.optional().describe('Present while Temporal keeps its history'),
  omitted: z.int().optional().describe('How many of its sites and changes are not listed here'),
});

export type AuditView = z.output<typeof auditView>;

const name = z.string().trim().toLowerCase().min(1, 'must not be empty').max(300);

export const auditQuery = z.strictObject({
  subject: name
    .optional()
    .describe('The name of a node, proxy, cluster, token or secret, or the id of an operation'),
  actor: name.optional().describe('The name of a token or a person'),
  ...period,
  limit: wholeNumber(1, 10_000).default(50),
  page: z
    .string()
    .regex(/^\d{8}T\d{9}Z-[\da-f]+$/, 'must be taken from the link to the next page')
    .optional(),
});

export type AuditQuery = z.output<typeof auditQuery>;

/** The names by which `subject` finds an entry. Those in its path are all that a refused request has. */
export function namesIn({ request, subject, sites = [], operation }: AuditEntry): string[] {
  const [, first, second] = /^\w+ \/api\/v1\/[\w-]+\/([^/?]+)(?:\/members\/([^/?]+))?/.exec(request) ?? [];
  const inPath = [first, second].map((part) => part && attempt(() => decodeURIComponent(part)));
  return [...new Set([...inPath, subject, operation, ...sites].flatMap((each) => each?.toLowerCase() ?? []))];
}

export function answers({ subject, actor }: AuditQuery, entry: AuditEntry): boolean {
  const isActor = actor === undefined || actor === entry.token.toLowerCase();
  return isActor && (subject === undefined || namesIn(entry).includes(subject));
}

export function viewOfEntry(entry: AuditEntry, { subject }: AuditQuery): AuditView {
  const isOneOfMany = subject !== undefined && entry.sites?.includes(subject);
  const changes = entry.changes?.filter((each) => !isOneOfMany || (each.subject ?? subject) === subject);
  const listedSites = entry.sites?.slice(0, MOST_LISTED);
  const listedChanges = changes?.slice(0, MOST_LISTED);
  const countOf = (...lists: (unknown[] | undefined)[]): number => lists.flatMap((list) => list ?? []).length;
  const omitted = countOf(entry.sites, changes) - countOf(listedSites, listedChanges);
  return { ...entry, sites: listedSites, changes: listedChanges, omitted: omitted || undefined };
}
