/** Who calls the server: a role, and perhaps a selector and an expiry. */
import { z } from 'zod';
import { selector } from '../values/labels';
import { secretName } from '../values/names';
import { tokenLifetime } from '../values/quantities';

/** `read-only` is the earlier name of `viewer`. A token keeps the name that it was made with. */
export const tokenRole = z.enum(
  ['viewer', 'operator', 'admin', 'uploader', 'read-only'],
  'must be viewer, operator, admin or uploader',
);
export type TokenRole = z.output<typeof tokenRole>;

export const tokenView = z.object({
  name: z.string(),
  role: tokenRole.default('admin'),
  selector: z.string().optional().describe('It sees and changes only the sites with these labels'),
  createdAt: z.iso.datetime(),
  expiresAt: z.iso.datetime().optional(),
  sso: z.literal(true).optional().describe('A person got it by single sign-on, and it has their name'),
});
export type TokenView = z.output<typeof tokenView>;

export type Caller = Pick<TokenView, 'name' | 'role' | 'selector' | 'expiresAt' | 'sso'>;

/** All that decides what a caller may do. */
export type Rights = Pick<Caller, 'role' | 'selector'>;

export const tokenRequest = z
  .strictObject({
    name: secretName,
    role: tokenRole.default('admin'),
    selector: selector.optional().describe('Confine it to the sites with these labels'),
    ttl: tokenLifetime.optional().describe('How long it works. Without this, until it is revoked.'),
  })
  .refine((request) => request.role !== 'uploader' || request.selector === undefined, {
    path: ['selector'],
    error: 'has no use for an uploader, since boot files are published to the whole fleet',
  });

/** In milliseconds. */
export function timeLeft({ expiresAt }: Pick<Caller, 'expiresAt'>, now: number): number {
  return expiresAt === undefined ? Infinity : Date.parse(expiresAt) - now;
}

export function hasExpired(caller: Pick<Caller, 'expiresAt'>, now: number): boolean {
  return timeLeft(caller, now) <= 0;
}

/** Such a caller is trusted with everything. */
export function isFleetAdmin({ role, selector: confinedTo }: Rights): boolean {
  return role === 'admin' && confinedTo === undefined;
}

export function describeRights({ role, selector: confinedTo }: Rights): string {
  return confinedTo === undefined ? role : `${role} for ${confinedTo}`;
}
