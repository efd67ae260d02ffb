/**
 * Transfers a slot's content in parts, for files too large for one request. An interrupted transfer resumes by part.
 */
import { z } from 'zod';
import { sealFor } from '../../adapters/pki/sealing';
import type { Slots } from '../../adapters/store/slots';
import { randomId, sha256Hex } from '../../model/certificates/identity';
import { blobReference } from '../../model/fleet/images';
import { leaveUnread } from '../conventions';
import type { Callers } from './callers';
import type { GatewayRoutes } from './routes';

const ofSlot = z.object({ slot: randomId });
const ofPart = ofSlot.extend({ index: z.coerce.number().int().nonnegative() });

export function transferRoutes(app: GatewayRoutes, slots: Slots, callers: Callers): void {
  app.post('/v1/slots/:slot/file', { schema: { params: ofSlot, body: blobReference } }, async (request) => {
    const { name } = await callers.identify(request, 'node');
    return { parts: await slots.beginUpload(request.params.slot, name, request.body) };
  });

  void app.register((uploads: GatewayRoutes, _, done) => {
    // The handler reads the body itself, after it has authenticated the sender.
    uploads.addContentTypeParser('application/octet-stream', leaveUnread);
    uploads.put(
      '/v1/slots/:slot/parts/:index',
      { schema: { params: ofPart, querystring: z.object({ digest: sha256Hex }) } },
      async (request) => {
        const { name } = await callers.identify(request, 'node');
        const { slot, index } = request.params;
        await slots.fillPart(slot, name, { digest: request.query.digest, index }, request.raw);
        return {};
      },
    );
    done();
  });

  app.get('/v1/slots/:slot/file', { schema: { params: ofSlot } }, async (request, reply) => {
    const { name, certificate } = await callers.identify(request, 'node');
    const file = Buffer.from(JSON.stringify(await slots.describe(request.params.slot, name)));
    return reply.type('application/octet-stream').send(sealFor(certificate.publicKey, file));
  });

  app.get('/v1/slots/:slot/parts/:index', { schema: { params: ofPart } }, async (request, reply) => {
    const { name, certificate } = await callers.identify(request, 'node');
    const part = await slots.fetchPart(request.params.slot, name, request.params.index);
    return reply.type('application/octet-stream').send(sealFor(certificate.publicKey, part));
  });
}
