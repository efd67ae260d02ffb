/** The fleet's certificates by name, and what may be asked about them. */

import { z } from 'zod';
import { BeachheadError } from '../errors';
import { fqdn, nodeName } from '../values/names';
import { Broken, typedText } from '../values/parse';
import { offlineTime } from '../values/quantities';
import { sha256Hex, type Identity } from './identity';

/**
 * `proxy` is the certificate that a proxy presents to its clients, and `proxy-identity` the one that it presents to the
 * gateway. `cluster` stands for the certificates that kubeadm manages.
 */
const LEAF_ROLES = ['node', 'proxy', 'proxy-identity', 'gateway', 'api', 'cluster'] as const;
const role = z.enum([...LEAF_ROLES, 'ca']);

export type Role = z.output<typeof role>;
export type ServerRole = 'gateway' | 'api';

export interface CertificateRef {
  role: Role;
  name: string;
}

export function pathOf({ role: of, name }: CertificateRef): string {
  return `${of}/${name}`;
}

export function isIdentity(of: Role): boolean {
  return of === 'node' || of === 'proxy-identity';
}

export function isAuthority(of: Role): boolean {
  return of === 'ca';
}

export function titleOf({ role: of, name }: CertificateRef): string {
  if (of === 'ca') return `The ${name} CA`;
  if (of === 'cluster') return `A certificate of the cluster ${name}`;
  if (of === 'gateway' || of === 'api') return `The ${of === 'api' ? 'API' : of}'s certificate`;
  return `The ${of === 'proxy' ? 'certificate' : 'identity'} of ${name}`;
}

export const REASONS = {
  age: 'two thirds of its lifetime are gone',
  names: 'its names have changed',
  issuer: 'another CA signs now',
  refused: 'clients refuse it',
  missing: 'there is none on record',
  roots: 'its tarball has other roots than the fleet',
  asked: 'an operator asked',
} as const;

export type Reason = keyof typeof REASONS;

const reason = z.enum(Object.keys(REASONS) as Reason[]);

/** A node's name or a proxy's FQDN, which follow different rules, or "gateway" or "api". */
const holder = typedText((text): string | Broken => {
  const name = fqdn.safeParse(text).data ?? nodeName.safeParse(text).data;
  return name ?? new Broken('must be the name of a node, a proxy or a cluster, or "gateway" or "api"');
});

const leafRole = z.enum(LEAF_ROLES, `must be one of ${LEAF_ROLES.join(', ')}`);

/** One renewal. If `replaces` is set and that certificate has been replaced already, the job does nothing. */
export const job = z.strictObject({ role, name: holder, reason, replaces: sha256Hex.optional() });
export type Job = z.output<typeof job>;

export const outcome = z.object({
  role,
  name: z.string(),
  /** `stored` means that the certificate is renewed on the server, and the proxy installs it when it reconnects. */
  state: z.enum(['renewed', 'stored', 'offline', 'busy', 'failed']),
  reason: z.string().optional(),
});
export type Outcome = z.output<typeof outcome>;

/** A sweep that does not wait for its renewals knows only that they have started. */
const renewal = z.object({ role, name: z.string(), reason, state: z.enum(['renewed', 'started']) });
export type Renewal = z.output<typeof renewal>;

export const tally = z.object({
  checked: z.int(),
  due: z.int(),
  outcomes: z.array(outcome),
  renewals: z
    .array(renewal)
    .optional()
    .describe('The first of those that a sweep renewed or started, and why'),
});
export type Tally = z.output<typeof tally>;

export const renewalRequest = z
  .strictObject({
    name: holder.optional().describe('Renew this one now. Without it, renew all that are due.'),
    role: leafRole.optional().describe("Which of the name's certificates"),
    wait: z
      .boolean()
      .default(false)
      .describe('Have a sweep wait for its renewals, and list those that fell short'),
  })
  .refine((request) => request.role === undefined || request.name !== undefined, {
    path: ['name'],
    error: 'is required with a role',
  });

/** The workflow's input. A long sweep continues as a new run, and `resume` carries its position and counts. */
export const sweepRequest = renewalRequest.safeExtend({
  resume: tally.extend({ after: z.string() }).optional(),
});

export const revocationRequest = z.strictObject({
  name: holder,
  role: z.enum(['node', 'proxy'], 'must be node or proxy').optional().describe('If both have the name'),
  reason: z.string().trim().max(200).default('revoked by an operator'),
});

export type RevocationRequest = z.output<typeof revocationRequest>;

export function nothingToRevoke(name: string): BeachheadError {
  const advice = ['gateway', 'api'].includes(name)
    ? 'If a server\'s key is lost, run "beachhead cert rotate-ca fleet".'
    : 'See "beachhead cert list".';
  return new BeachheadError(
    'NotFound',
    `No node or proxy named ${name} has an identity to revoke. ${advice}`,
  );
}

export function adviceAfterRevocation({ kind, name }: Pick<Identity, 'kind' | 'name'>): string {
  return kind === 'node'
    ? `To join it again, run "beachhead node add ${name} --replace".`
    : `To give it new keys, run "beachhead proxy set ${name}".`;
}

/** Warnings that revocation does not stop clients from trusting these proxies' serving certificates. */
export function afterRevoking(proxies: string[]): string[] {
  return proxies.map(
    (name) =>
      `${name} is shut out, but its clients accept its certificate until that expires. If its host is stolen, move its DNS record.`,
  );
}

export const caName = z.enum(['fleet', 'serving'], 'must be fleet or serving');
export type CaName = z.output<typeof caName>;

export const rotationRequest = z.strictObject({
  ca: caName,
  within: offlineTime
    .default('0s')
    .describe('How long to wait for offline sites before retiring the old root'),
});

/** The certificates that are still from the old root: a count of all, and a list of the first ones. */
export const stragglers = z.object({ count: z.int(), listed: z.array(z.object({ role, name: z.string() })) });
export type Stragglers = z.output<typeof stragglers>;

export function describeStragglers({ count, listed }: Stragglers): string {
  const names = listed.slice(0, 10).map(({ name }) => name);
  return names.join(', ') + (count > names.length ? ` and ${count - names.length} more` : '');
}

/** A line of `cert list`. */
export const certificateStatus = z.object({
  role,
  name: z.string(),
  state: z.enum([
    'valid',
    'due',
    'undelivered',
    'expiring',
    'expired',
    'refused',
    'lapsed',
    'revoked',
    'missing',
  ]),
  /** Whether Beachhead renews it. */
  renews: z.boolean(),
  oldRoot: z.boolean(),
  ...z
    .object({
      subject: z.string(),
      names: z.array(z.string()),
      issuer: z.string(),
      root: z.string(),
      serial: z.string(),
      fingerprint: z.string(),
      notAfter: z.string(),
      renewsAt: z.string(),
      reason,
      warning: z.string(),
      failure: z.string(),
    })
    .partial().shape,
});

export type CertificateStatus = z.output<typeof certificateStatus>;

/** What the webhook is sent. Chat services show `text`. */
export interface Alert extends CertificateRef {
  event: 'certificate.expiring' | 'certificate.renewal-failed';
  text: string;
  fingerprint?: string;
  notAfter?: string;
}

export function alertsOf(status: CertificateStatus): Alert[] {
  const { warning, failure, name, fingerprint, notAfter } = status;
  const about = { role: status.role, name, fingerprint, notAfter };
  const alerts: Alert[] = [];
  if (warning) alerts.push({ event: 'certificate.expiring', text: warning, ...about });
  if (failure) {
    const text = `${titleOf(about)} was not renewed. ${failure}`;
    alerts.push({ event: 'certificate.renewal-failed', text, ...about });
  }
  return alerts;
}

export function subjectsOf({ role, name }: CertificateRef): { node?: string; proxy?: string } {
  return role === 'node' ? { node: name } : role.startsWith('proxy') ? { proxy: name } : {};
}

/** The node, proxy or cluster that has a certificate. The kind of any other is its role. */
export function holderOf({ role: of, name }: CertificateRef): { kind: string; name: string } {
  return { kind: of === 'proxy-identity' ? 'proxy' : of, name };
}
