/** Stored secrets as operators see them, and what uses them. */
import { z } from 'zod';
import { BeachheadError } from '../errors';
import type { NodeRecord } from '../nodes/record';
import { registrySecretOf } from '../proxies/registry/secrets';
import { secretName } from '../values/names';

const USERS_NAMED = 10;

export const secretView = z.object({
  name: z.string(),
  storedAt: z.string(),
  usedBy: z.array(z.string()).describe('Such as "proxy proxy.example.com" or "schedule cobblerSync"'),
});

export type SecretView = z.output<typeof secretView>;

/**
 * The secrets that a record or a workflow's input names. Every field that names one ends in `Secret`, so a new field
 * counts with no change here.
 */
export function secretsIn(value: unknown): string[] {
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([field, inner]: [string, unknown]) => {
    // Operators choose the keys of these, and kubeadm's documents have secrets of another kind.
    if (field === 'labels' || field === 'configuration') return [];
    if (field === 'registrySecrets' && Array.isArray(inner))
      return inner.flatMap((each) => nameIn(registrySecretOf(String(each)).secret));
    return field.endsWith('Secret') ? nameIn(inner) : secretsIn(inner);
  });
}

/** An input that was typed in the Temporal UI has not been parsed. */
function nameIn(value: unknown): string[] {
  const { data } = secretName.safeParse(value);
  return data === undefined ? [] : [data];
}

/**
 * The secrets of a node's join, but for its HTTP proxy's, which `node set` may have replaced. Once a host has joined, it
 * needs no engine's credentials, and its cluster's record has its certificate.
 */
export function secretsOfJoin({ join: { state, request } }: NodeRecord): string[] {
  return state === 'done' ? [] : secretsIn({ ...request, httpProxySecret: undefined });
}

export function secretsOfWorkflow(type: string, input: unknown): string[] {
  if (type !== 'cobblerSync') return secretsIn(input);
  // The password has a default name, and is used only with a URL.
  const { url, passwordSecret = 'cobbler' } = (input ?? {}) as Record<string, unknown>;
  return url === undefined ? [] : nameIn(passwordSecret);
}

export function describeUsers(users: string[], most: number): string {
  return users.slice(0, most).join(', ') + (users.length > most ? ` and ${users.length - most} more` : '');
}

export function secretInUse(name: string, users: string[]): BeachheadError {
  return new BeachheadError(
    'Conflict',
    `The secret ${name} is in use by ${describeUsers(users, USERS_NAMED)}. ` +
      'Give each another secret, or remove it or let it end, and then try again.',
  );
}
