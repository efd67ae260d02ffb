/** The entries of the audit trail. */
import { z } from 'zod';

export const auditEntry = z.object({
  at: z.iso.datetime(),
  token: z.string().describe("The token's name"),
  address: z.string(),
  action: z.string(),
  request: z.string().describe('The method and the path'),
  subject: z.string().optional(),
  status: z.int().optional().describe('Absent if the server stopped before it had answered'),
  operation: z.string().optional(),
});

export type AuditEntry = z.output<typeof auditEntry>;
