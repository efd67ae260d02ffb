import { z } from 'zod';
import { BeachheadError } from '../../model/errors';
import { hasExpired, tokenRequest, tokenView } from '../../model/fleet/access';
import { millisecondsOf } from '../../model/values/quantities';
import type { OperatorParts, Routes } from './routes';

export function tokenRoutes(app: Routes, { fleet: { apiTokens } }: OperatorParts): void {
  app.post(
    '/tokens',
    {
      schema: {
        summary: 'Make an API token',
        body: tokenRequest,
        response: { 200: tokenView.omit({ createdAt: true, sso: true }).extend({ token: z.string() }) },
      },
    },
    async ({ body: { ttl, ...rights } }) => {
      const { name } = rights;
      const now = Date.now();
      const namesakes = (await apiTokens.list()).filter((each) => each.name === name);
      if (name === 'local' || namesakes.some((each) => !hasExpired(each, now)))
        throw new BeachheadError('Conflict', `There is a token named ${name}. Choose another name.`);
      if (namesakes.length > 0) await apiTokens.revokeAll(name);
      const expiresAt = ttl === undefined ? undefined : new Date(now + millisecondsOf(ttl)).toISOString();
      return { ...rights, expiresAt, token: await apiTokens.create({ ...rights, expiresAt }) };
    },
  );

  app.get('/tokens', { schema: { summary: 'List API tokens', response: { 200: z.array(tokenView) } } }, () =>
    apiTokens.list(),
  );

  app.delete(
    '/tokens/:name',
    {
      schema: {
        summary: "Revoke an API token, or all of a person's sign-ins",
        params: z.strictObject({ name: z.string().trim().toLowerCase().min(1, 'is required').max(300) }),
        response: { 200: z.object({ name: z.string() }) },
      },
    },
    async ({ params: { name } }) => {
      await apiTokens.revoke(name);
      return { name };
    },
  );
}
