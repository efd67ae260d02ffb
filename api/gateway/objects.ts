/** The objects of the store that sites may read. */
import { z } from 'zod';
import { bootBlobObject } from '../../adapters/store/boot-trees';
import { imageObject } from '../../adapters/store/images';
import { sha256Hex } from '../../model/certificates/identity';
import { BeachheadError } from '../../model/errors';
import { blobsFor } from '../../model/fleet/images';
import { revisionsOn } from '../../model/proxies/record';
import { OBJECT_KEY_HEADER } from '../../model/sites/gateway';
import { fqdn } from '../../model/values/names';
import type { Services } from '../../services/services';
import type { Callers } from './callers';
import { tftpSpecOf } from './proxies';
import type { GatewayReply, GatewayRoutes } from './routes';

export function objectRoutes(app: GatewayRoutes, { fleet }: Services, callers: Callers): void {
  /** A redirect to the bucket is the caller's choice, since only the caller knows whether it can reach the bucket. */
  const querystring = z.object({ redirect: z.literal('1').optional() });

  const serve = async (
    reply: GatewayReply,
    object: string,
    redirect: boolean,
    range?: string,
  ): Promise<GatewayReply> => {
    const url = redirect ? await fleet.store.presign(object) : undefined;
    if (url !== undefined) return reply.redirect(url, 307);

    // Resuming needs no other form of range.
    const [, from, to] = /^bytes=(\d{1,15})-(\d{1,15})?$/.exec(range ?? '') ?? [];
    const first = Number(from ?? 0);
    const wanted = to === undefined || Number(to) < first ? undefined : Number(to);
    const found = await fleet.store.open(object, first, wanted);
    if (!found) throw new BeachheadError('NotFound', `The store has no ${object}.`);

    const { content, size } = found;
    if (first >= size) {
      content.destroy();
      return reply.code(416).header('content-range', `bytes */${size}`).send();
    }
    const last = Math.min(wanted ?? size, size - 1);
    if (first > 0 || wanted !== undefined)
      void reply.code(206).header('content-range', `bytes ${first}-${last}/${size}`);
    return reply
      .type('application/octet-stream')
      .header('content-length', last + 1 - first)
      .send(content);
  };

  /** One line for the join script: the reference, then the archive's digest, size and packing if it is in the store. */
  const platform = z.object({
    architecture: z
      .string()
      .regex(/^\w{1,20}$/)
      .optional(),
    /** The host has the programs that unpack xz layers. */
    xz: z.literal('1').optional(),
  });
  app.get(
    '/v1/worker-image',
    { schema: { querystring: platform } },
    async ({ query: { architecture, xz } }) => {
      const image = await fleet.images.require('node');
      const { archive, xzArchive } = architecture === undefined ? image : blobsFor(image, architecture);
      if (xz && xzArchive) return `${image.reference} ${xzArchive.digest} ${xzArchive.size} xz\n`;
      return `${[image.reference, ...(archive ? [archive.digest, archive.size] : [])].join(' ')}\n`;
    },
  );

  app.get(
    '/v1/images/:digest',
    { schema: { params: z.object({ digest: sha256Hex }), querystring } },
    async (request, reply) => {
      const { digest } = request.params;
      const redirect = request.query.redirect !== undefined;
      const worker = redirect ? undefined : await fleet.images.find('node');
      const forAnyone = [worker, ...(worker?.others ?? [])].some((each) =>
        [each?.archive?.digest, each?.xzArchive?.digest].includes(digest),
      );
      if (!forAnyone) callers.cutOnRevocation(await callers.identify(request, 'node'), reply.raw);
      return serve(reply, imageObject(digest), redirect, request.headers.range);
    },
  );

  app.get(
    '/v1/boot-files/:digest',
    { schema: { params: z.object({ digest: sha256Hex }), querystring } },
    async (request, reply) => {
      const caller = await callers.identify(request, 'proxy');
      await tftpSpecOf(fleet, caller);
      callers.cutOnRevocation(caller, reply.raw);
      const { params, query, headers } = request;
      return serve(reply, bootBlobObject(params.digest), query.redirect !== undefined, headers.range);
    },
  );

  app.get(
    '/v1/proxies/:fqdn/tarballs/:digest',
    { schema: { params: z.object({ fqdn, digest: sha256Hex }), querystring } },
    async (request, reply) => {
      const { params, query } = request;
      const caller = await callers.identify(request, 'node');
      const own = revisionsOn(caller.name, await fleet.proxies.get(params.fqdn));
      if (!own.some(({ tarball }) => tarball?.digest === params.digest)) {
        throw new BeachheadError('Refused', `This tarball does not belong to ${caller.name}.`);
      }
      const { object, key } = fleet.tarballs.locate(params.fqdn, params.digest);
      return serve(
        reply.header(OBJECT_KEY_HEADER, key.toString('base64')),
        object,
        query.redirect !== undefined,
      );
    },
  );
}
