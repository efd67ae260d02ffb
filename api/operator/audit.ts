import type { FastifyReply, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { auditEntry } from '../../model/fleet/audit';
import { wholeNumber } from '../../model/values/quantities';
import type { AuditedOutcome } from '../auditing';
import type { OperatorParts, Routes } from './routes';

export function outcomeOf(request: FastifyRequest, reply: FastifyReply): AuditedOutcome {
  const [, operation] = /\/operations\/(.+)/.exec(String(reply.getHeader('location'))) ?? [];
  return {
    status: reply.statusCode,
    // A body that was refused may hold anything, such as a password in the wrong field.
    subject: reply.statusCode < 300 ? subjectIn(request.body) : undefined,
    operation: operation && decodeURIComponent(operation),
  };
}

export function auditRoutes(app: Routes, { fleet }: OperatorParts): void {
  app.get(
    '/audit',
    {
      schema: {
        summary: 'List who did what, the newest first',
        querystring: z.strictObject({ limit: wholeNumber(1, 10_000).default(50) }),
        response: { 200: z.array(auditEntry) },
      },
    },
    ({ query }) => fleet.audit.newest(query.limit),
  );
}

function subjectIn(body: unknown): string | undefined {
  const { fqdn, name, access, command, nodes, selector } = (body ?? {}) as Record<string, unknown>;
  // The trail outlasts a command's own record, and should still say who had root where.
  if (typeof access === 'string') return `access ${access}`;
  if (Array.isArray(command))
    return Array.isArray(nodes) ? nodes.join() : typeof selector === 'string' ? selector : 'all nodes';
  return [fqdn, name].find((each) => typeof each === 'string');
}
