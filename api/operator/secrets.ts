import { z } from 'zod';
import { MAX_BYTES } from '../../model/limits';
import { secretName } from '../../model/values/names';
import { formatBytes } from '../../model/values/text';
import type { OperatorParts, Routes } from './routes';

const secretValue = z
  .string()
  .min(1, 'must not be empty')
  .max(MAX_BYTES.secret, `must be at most ${formatBytes(MAX_BYTES.secret)}`);

export function secretRoutes(app: Routes, { fleet }: OperatorParts): void {
  app.put(
    '/secrets/:name',
    {
      schema: {
        summary: 'Store a secret for workflows to name',
        params: z.object({ name: secretName }),
        body: z.strictObject({ value: secretValue }),
        response: { 200: z.object({ name: z.string() }) },
      },
    },
    async ({ params: { name }, body }) => {
      await fleet.secrets.set(name, body.value);
      return { name };
    },
  );
}
