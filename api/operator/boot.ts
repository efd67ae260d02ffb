/** Routes by which Cobbler's tree gets into the store, and from there to the proxies. */

import { z } from 'zod';
import { SpareBuffers } from '../../adapters/system/spare-buffers';
import { linkTo } from '../../adapters/temporal/operation-views';
import { COBBLER_LOCKS, storedTree, type Publication, type SyncRequest } from '../../model/boot/sync';
import { sha256Hex } from '../../model/certificates/identity';
import { MAX_BYTES } from '../../model/limits';
import { MESSAGES } from '../../model/operations/steps';
import type { OperationLink } from '../../model/views';
import { tftpProxies } from '../../services/proxies/selection';
import { leaveUnread } from '../conventions';
import { limitUploader } from './access';
import { BINARY, checkUpload, type OperatorParts, type Routes } from './routes';
import type { Starters } from './starting';

export function bootStarters({ fleet, operations }: OperatorParts): Starters {
  /** If a workflow started this Cobbler sync, it is waiting for the trigger's upload, so hand the upload to it. */
  const handOver = async ({
    snapshot,
    serverNames,
    force,
    trigger,
  }: SyncRequest): Promise<OperationLink | undefined> => {
    const holder = trigger ? await operations.holderOf(COBBLER_LOCKS.task) : undefined;
    if (!holder || snapshot === undefined) return undefined;
    const upload: Publication = { snapshot, serverNames, force, trigger, at: Date.now() };
    return (await operations.update<boolean>(holder, MESSAGES.upload, upload)) ? linkTo(holder) : undefined;
  };

  return {
    async cobblerSync(input, { start, request }) {
      const { fqdns, url, snapshot, passwordSecret } = input;
      // An uploader may only publish a snapshot. With a URL, it could have the server send any stored secret to that
      // URL as Cobbler's password.
      await limitUploader(request, () => snapshot !== undefined);
      if (fqdns) await tftpProxies(fleet, fqdns);
      if (url !== undefined) await fleet.secrets.reveal('passwordSecret', passwordSecret);
      else if (snapshot === undefined) await fleet.bootTrees.requireNewest();
      else await fleet.bootTrees.check(snapshot, input);

      const operation = await handOver(input);
      return operation ? { operation } : start(input);
    },
  };
}

export function bootFileRoutes(app: Routes, { fleet }: OperatorParts): void {
  const { bootTrees } = fleet;
  const params = z.object({ digest: sha256Hex });

  app.get(
    '/boot-files',
    {
      schema: {
        summary: 'Name the newest snapshot, and the blobs in the store',
        response: { 200: storedTree },
      },
    },
    () => bootTrees.inventory(),
  );

  app.get(
    '/boot-files/:digest',
    { schema: { summary: 'Download a blob', params } },
    async (request, reply) => {
      const { digest } = request.params;
      // An upload compares its tree with the newest manifest, which another upload may have just replaced.
      await limitUploader(request, async () => {
        const newest = await bootTrees.newest();
        return digest === newest?.snapshot || digest === newest?.previous;
      });
      return reply.type(BINARY).send(await bootTrees.readBlob(digest));
    },
  );

  void app.register((uploads: Routes, _, done) => {
    uploads.addContentTypeParser(BINARY, leaveUnread);
    const buffers = new SpareBuffers(MAX_BYTES.bootBlob);
    uploads.put(
      '/boot-files/:digest',
      {
        schema: { summary: 'Upload a blob', consumes: [BINARY], params, response: { 200: params } },
      },
      async ({ params: { digest }, headers, raw }) => {
        checkUpload(headers, 'blob', MAX_BYTES.bootBlob);
        await buffers.read(raw, 'The blob', (content) => bootTrees.putBlob(digest, content));
        return { digest };
      },
    );
    done();
  });
}
