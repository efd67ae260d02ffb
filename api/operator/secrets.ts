import { z } from 'zod';
import { secretView } from '../../model/fleet/secrets';
import { MAX_BYTES } from '../../model/limits';
import { secretName } from '../../model/values/names';
import { formatBytes } from '../../model/values/text';
import { listSecrets, removeSecret } from '../../services/fleet/secrets';
import type { OperatorParts, Routes } from './routes';

const secretValue = z
  .string()
  .min(1, 'must not be empty')
  .max(MAX_BYTES.secret, `must be at most ${formatBytes(MAX_BYTES.secret)}`);

export function secretRoutes(app: Routes, parts: OperatorParts): void {
  const named = z.object({ name: secretName });

  app.get(
    '/secrets',
    {
      schema: {
        summary: 'List stored secrets, without their values',
        response: { 200: z.array(secretView) },
      },
    },
    () => listSecrets(parts),
  );

  app.put(
    '/secrets/:name',
    {
      schema: {
        summary: 'Store a secret for workflows to name',
        params: named,
        body: z.strictObject({ value: secretValue }),
        response: { 200: z.object({ name: z.string() }) },
      },
    },
    async ({ params: { name }, body }) => {
      await parts.fleet.secrets.set(name, body.value);
      return { name };
    },
  );

  app.delete(
    '/secrets/:name',
    {
      schema: {
        summary: 'Remove a secret that nothing uses',
        params: named,
        response: { 200: z.object({ name: z.string() }) },
      },
    },
    async ({ params: { name } }) => {
      await removeSecret(parts, name);
      return { name };
    },
  );
}
