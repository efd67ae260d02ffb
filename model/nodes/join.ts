import { z } from 'zod';
import { driverId, memberSettings } from '../clusters/record';
import { BeachheadError } from '../errors';
import { MAX_JOIN_ATTEMPTS } from '../limits';
import { engineUrl, httpProxyAddress, httpProxyUrl } from '../values/addresses';
import { clusterName, nodeName, secretName } from '../values/names';
import { MINUTE, SECOND, secretLifetime, wholeNumber } from '../values/quantities';

const CLUSTER_FIELDS = [...memberSettings.keyof().options, 'cluster', 'swarmNode'] as const;

export const httpProxySecret = secretName
  .optional()
  .describe("The stored secret with the HTTP proxy's password");

export const joinRequest = z
  .strictObject({
    name: nodeName,
    ttl: secretLifetime.default('1h').describe('How long each secret lasts'),
    attempts: wholeNumber(1, MAX_JOIN_ATTEMPTS).default(5).describe('Secrets to issue before giving up'),
    replace: z.boolean().default(false).describe("Revoke the present host's and its proxies' identities"),
    engine: engineUrl.optional().describe('An engine on which the server starts the worker itself'),
    engineSecret: secretName.optional().describe("The stored secret that holds the engine's credentials"),
    httpProxy: httpProxyAddress
      .optional()
      .describe('The HTTP proxy through which the host reaches the gateway'),
    httpProxySecret,
    cluster: clusterName.optional().describe('The cluster that it is to be in'),
    ...memberSettings.shape,
    swarmNode: driverId
      .optional()
      .describe("The host's id in the cluster's swarm, through which its secret is sent"),
  })
  .superRefine((request, context) => {
    if (request.cluster !== undefined) return;
    for (const field of CLUSTER_FIELDS.filter((each) => request[each] !== undefined))
      context.addIssue({ code: 'custom', path: [field], message: 'has no use without a cluster' });
  })
  .refine(({ engine, engineSecret }) => engine !== undefined || engineSecret === undefined, {
    path: ['engineSecret'],
    error: 'has no use without an engine',
  })
  .refine(({ engine, engineSecret }) => !engine?.startsWith('tcp:') || engineSecret !== undefined, {
    path: ['engineSecret'],
    error:
      'is required for a tcp:// engine; store one with "cat ca.pem cert.pem key.pem | beachhead secret set NAME"',
  });

/** What the API takes. The API stores a password in `httpProxy` as a secret, and gives the workflow only its name. */
export const joinForm = joinRequest.safeExtend({ httpProxy: httpProxyUrl.optional() });

export type JoinRequest = z.output<typeof joinRequest>;

export function sameJoin(a: JoinRequest, b: JoinRequest): boolean {
  return joinRequest.keyof().options.every((key) => String(a[key]) === String(b[key]));
}

/** For repeating a join that has finished. By then the cluster's record has the node's settings, which may be newer. */
export function withoutClusterFields(request: JoinRequest): JoinRequest {
  return { ...request, ...Object.fromEntries(CLUSTER_FIELDS.map((field) => [field, undefined])) };
}

/** Identifies the join secret that is valid now. The server derives the secret itself from these fields. */
export interface Offer {
  invitation: string;
  attempt: number;
  expiresAt: number;
}

/** A host's claim to the node's name: a new key with a valid secret, or the certificate that it already has. */
export type Claim =
  | { by: 'key'; invitation: string; attempt: number; keyDigest: string }
  | { by: 'certificate'; incarnation: string };

export interface JoinState {
  node: string;
  offer: Offer | undefined;
  winner: Claim | undefined;
}

/** The first claim on an open offer wins. The winning key may repeat its claim, in case the reply was lost. */
export function refusalOf(
  claim: Claim,
  { node, offer, winner }: JoinState,
  now: number,
): BeachheadError | undefined {
  if (winner) {
    const again = claim.by === 'key' && winner.by === 'key' && claim.keyDigest === winner.keyDigest;
    return again ? undefined : secretUsed(node);
  }
  if (claim.by === 'certificate') return undefined;
  const open =
    offer?.invitation === claim.invitation && offer.attempt === claim.attempt && now < offer.expiresAt;
  return open ? undefined : secretExpired(node);
}

export function pauseBefore(attempt: number): number {
  return Math.min(2 ** (attempt - 1) * SECOND, 5 * MINUTE);
}

function newLineAdvice(node: string): string {
  return `Run "beachhead node token ${node}" on the server for a new line.`;
}

export function secretUsed(node: string): BeachheadError {
  return new BeachheadError(
    'SecretUsed',
    `This secret for ${node} has been used already. ${newLineAdvice(node)}`,
  );
}

export function secretExpired(node: string): BeachheadError {
  return new BeachheadError('SecretExpired', `This secret for ${node} has expired. ${newLineAdvice(node)}`);
}

export function secretInvalid(node: string): BeachheadError {
  return new BeachheadError(
    'SecretInvalid',
    `This is not a current secret for ${node}. ${newLineAdvice(node)}`,
  );
}
