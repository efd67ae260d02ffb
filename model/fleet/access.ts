/** The roles of API tokens, and what each may do. */
import { z } from 'zod';
import { BeachheadError } from '../errors';

export const tokenRole = z.enum(['admin', 'read-only', 'uploader'], 'must be admin, read-only or uploader');

export const tokenView = z.object({
  name: z.string(),
  role: tokenRole.default('admin'),
  createdAt: z.iso.datetime(),
});
export type TokenView = z.output<typeof tokenView>;

/**
 * A request that `reveals` fetches a secret. One that `uploads` is one of many parts of a change, and is not audited by
 * itself.
 */
export type Effect = 'reads' | 'reveals' | 'changes' | 'uploads';

/** What a request asks for. */
export interface Permission {
  effect: Effect;
  /** The request is part of publishing boot files, so an uploader may make it. */
  publishes?: boolean;
}

export function refusalOf(token: TokenView, { effect, publishes }: Permission): BeachheadError | undefined {
  switch (token.role) {
    case 'admin':
      return undefined;
    case 'uploader':
      return publishes ? undefined : onlyPublishes(token);
    case 'read-only':
      return effect === 'reads'
        ? undefined
        : new BeachheadError('Refused', `The token ${token.name} is read-only, and this needs an admin's.`);
  }
}

export function onlyPublishes({ name }: TokenView): BeachheadError {
  return new BeachheadError(
    'Refused',
    `The token ${name} can only publish boot files, with "beachhead cobbler sync --tree DIR". Use another for this.`,
  );
}

/** Whether an allowed request goes into the audit trail. Refused requests always do. */
export function isAudited(effect: Effect): boolean {
  return effect === 'changes' || effect === 'reveals';
}
