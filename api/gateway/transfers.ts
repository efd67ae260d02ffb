/**
 * Transfers a slot's content in parts, for files too large for one request. A request may carry a piece of a part.
 */
import { z } from 'zod';
import { sealFor } from '../../adapters/pki/sealing';
import type { Fleet } from '../../adapters/store/fleet';
import { randomId, sha256Hex } from '../../model/certificates/identity';
import { blobReference } from '../../model/fleet/images';
import type { UploadTerms } from '../../model/sites/transfers';
import { nodeName } from '../../model/values/names';
import { limitsOfNode } from '../../services/fleet/site-limits';
import { leaveUnread } from '../conventions';
import type { Callers } from './callers';
import type { GatewayRoutes } from './routes';

const ofSlot = z.object({ slot: randomId });
const count = z.coerce.number().int().nonnegative();
const ofPart = ofSlot.extend({ index: count });
const ofPiece = z.object({ offset: count.default(0) });

export function transferRoutes(app: GatewayRoutes, fleet: Fleet, callers: Callers): void {
  const { slots } = fleet;
  app.post('/v1/slots/:slot/file', { schema: { params: ofSlot, body: blobReference } }, async (request) => {
    const { name } = await callers.identify(request, 'node');
    const held = await slots.beginUpload(request.params.slot, name, request.body);
    return { held, ...(await limitsOfNode(fleet, nodeName.parse(name))) } satisfies UploadTerms;
  });

  void app.register((uploads: GatewayRoutes, _, done) => {
    // The handler reads the body itself, after it has authenticated the sender.
    uploads.addContentTypeParser('application/octet-stream', leaveUnread);
    uploads.put(
      '/v1/slots/:slot/parts/:index',
      { schema: { params: ofPart, querystring: ofPiece.extend({ digest: sha256Hex }) } },
      async (request) => {
        const { name } = await callers.identify(request, 'node');
        const { slot, index } = request.params;
        await slots.fillPart(slot, name, { ...request.query, index }, request.raw);
        return {};
      },
    );
    done();
  });

  app.get('/v1/slots/:slot/file', { schema: { params: ofSlot } }, async (request, reply) => {
    const { name, certificate } = await callers.identify(request, 'node');
    const file = Buffer.from(JSON.stringify(await slots.describe(request.params.slot, name)));
    return reply.type('application/octet-stream').send(sealFor(certificate, file));
  });

  app.get(
    '/v1/slots/:slot/parts/:index',
    { schema: { params: ofPart, querystring: ofPiece.extend({ length: count.optional() }) } },
    async (request, reply) => {
      const { name, certificate } = await callers.identify(request, 'node');
      const part = await slots.fetchPart(request.params.slot, name, request.params.index);
      const { offset, length = part.length } = request.query;
      return reply
        .type('application/octet-stream')
        .send(sealFor(certificate, part.subarray(offset, offset + length)));
    },
  );
}
