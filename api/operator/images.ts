import { randomUUID } from 'node:crypto';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { capped } from '../../adapters/system/streams';
import { imageRole, platformsOf, type ImageSource } from '../../model/fleet/images';
import { MAX_BYTES } from '../../model/limits';
import { imageView, type ImageView } from '../../model/views';
import { leaveUnread } from '../conventions';
import { BINARY, checkUpload, type OperatorParts, type Routes } from './routes';

export function imageRoutes(app: Routes, { fleet, uploadFolder }: OperatorParts): void {
  app.get(
    '/images',
    { schema: { summary: 'List the images that sites get', response: { 200: z.array(imageView) } } },
    async () => {
      const views: ImageView[] = [];
      for (const role of imageRole.options) {
        const source = await fleet.images.find(role);
        if (source) views.push(viewOf(role, source));
      }
      return views;
    },
  );

  void app.register((uploads: Routes, _, done) => {
    // The archive is streamed to disk by the handler, not read into memory by a parser.
    uploads.addContentTypeParser(BINARY, leaveUnread);
    uploads.post(
      '/images',
      {
        schema: {
          summary: 'Upload what "docker save" wrote',
          consumes: [BINARY],
          response: { 200: imageView },
        },
      },
      async ({ raw, headers }) => {
        checkUpload(headers, 'archive', MAX_BYTES.image);
        const path = join(uploadFolder, randomUUID());
        await mkdir(uploadFolder, { recursive: true });
        try {
          await writeFile(path, capped(raw, MAX_BYTES.image, 'The archive'));
          const record = await fleet.images.push(path);
          return viewOf(record.role, record);
        } finally {
          await rm(path, { force: true });
        }
      },
    );
    done();
  });
}

function viewOf(role: string, image: ImageSource): ImageView {
  const { reference, archive } = image;
  if (!archive) return { role, reference, source: 'registry' };
  return { role, reference, source: 'store', size: archive.size, platforms: platformsOf(image) };
}
