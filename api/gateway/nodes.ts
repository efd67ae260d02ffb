/** What a node asks of the server outside of its activities and its check-in. */
import { z } from 'zod';
import { sealFor } from '../../adapters/pki/sealing';
import { randomId } from '../../model/certificates/identity';
import { hasCode } from '../../model/errors';
import type { Claim } from '../../model/nodes/join';
import { MESSAGES } from '../../model/operations/steps';
import type { Services } from '../../services/services';
import { leaveUnread } from '../conventions';
import type { Callers } from './callers';
import type { GatewayRoutes } from './routes';

export function nodeRoutes(app: GatewayRoutes, { fleet, operations }: Services, callers: Callers): void {
  /** A node that has a valid certificate ran a join command. Its open join, if any, continues without a new key. */
  app.post('/v1/rejoin', async (request) => {
    const { name, incarnation } = await callers.identify(request, 'node');
    const { join } = await fleet.requireNode(name);
    // A replacement may be about to revoke this very certificate.
    if (join.state !== 'open' || join.request.replace) return {};
    const claim: Claim = { by: 'certificate', incarnation };
    await operations.update(join.operation, MESSAGES.claim, claim).catch((error: unknown) => {
      if (!hasCode(error, 'SecretUsed')) throw error;
    });
    return {};
  });

  app.get('/v1/slots/:slot', { schema: { params: z.object({ slot: randomId }) } }, async (request, reply) => {
    const { name, certificate } = await callers.identify(request, 'node');
    const content = await fleet.slots.fetch(request.params.slot, name);
    return reply.type('application/octet-stream').send(sealFor(certificate, content));
  });

  void app.register((uploads: GatewayRoutes, _, done) => {
    // The handler reads the body itself, after it has authenticated the sender.
    uploads.addContentTypeParser('application/octet-stream', leaveUnread);
    uploads.put('/v1/slots/:slot', { schema: { params: z.object({ slot: randomId }) } }, async (request) => {
      const { name } = await callers.identify(request, 'node');
      await fleet.slots.fill(request.params.slot, name, request.raw);
      return {};
    });
    done();
  });
}
