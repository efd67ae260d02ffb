/** An invitation is one line for many hosts. A host that runs it asks to join, and gets nothing until it is approved. */
import { z } from 'zod';
import { randomId, sha256Hex } from '../certificates/identity';
import { MAX_INVITATION_USES } from '../limits';
import { httpProxyAddress } from '../values/addresses';
import { labelChanges } from '../values/labels';
import { nodeName, secretName } from '../values/names';
import { Broken, typedText } from '../values/parse';
import { secretLifetime, wholeNumber } from '../values/quantities';
import { httpProxySecret } from './join';

const SHOWN_KEY_DIGITS = 16;

export const INVITATION_DEFAULTS = { uses: 100, ttl: '7d' };

const labels = z.record(z.string(), z.string());

export const invitationForm = z.strictObject({
  name: secretName,
  uses: wholeNumber(1, MAX_INVITATION_USES)
    .optional()
    .describe(`How many hosts may ask (default: ${INVITATION_DEFAULTS.uses})`),
  ttl: secretLifetime.optional().describe(`For how long hosts may ask (default: ${INVITATION_DEFAULTS.ttl})`),
  labels: labelChanges.optional().describe('The labels that each approved host gets'),
  // No password in the URL: it would belong to the invitation, and the nodes that need it outlive that.
  httpProxy: httpProxyAddress.optional().describe('The HTTP proxy through which the hosts reach the gateway'),
  httpProxySecret,
});

export type InvitationForm = z.output<typeof invitationForm>;

/** It is never changed, so no write can bring back one that has been revoked. Its uses are its hosts' records. */
export const invitationRecord = z.object({
  format: z.literal(1),
  id: randomId,
  name: z.string(),
  uses: z.int(),
  ttl: z.string(),
  expiresAt: z.iso.datetime(),
  labels,
  httpProxy: z.string().optional(),
  httpProxySecret: z.string().optional(),
});

export type InvitationRecord = z.output<typeof invitationRecord>;

export const listedInvitation = invitationRecord.omit({ format: true, id: true, ttl: true }).extend({
  state: z.enum(['open', 'used-up', 'expired']),
  used: z.int().describe('Hosts that have asked, whatever the answer was'),
  waiting: z.int(),
});

export type ListedInvitation = z.output<typeof listedInvitation>;

export const issuedInvitation = listedInvitation.extend({
  joinCommand: z.string(),
  cloudInit: z.string().describe('User data that runs the line at the first boot'),
  warnings: z.array(z.string()),
});

export type IssuedInvitation = z.output<typeof issuedInvitation>;

export const MAX_INTERFACES = 4;

/** What a host says of its network cards. Nothing proves it. */
export const hostInterfaces = z
  .array(z.object({ mac: z.mac(), address: z.union([z.ipv4(), z.ipv6()]) }))
  .max(MAX_INTERFACES);

export const askingHost = z.strictObject({
  invitation: randomId,
  keyDigest: sha256Hex,
  name: nodeName,
  /** Where the gateway saw the request come from. */
  address: z.string().max(100),
  interfaces: hostInterfaces,
});

export type AskingHost = z.output<typeof askingHost>;

export const hostRecord = z.object({
  format: z.literal(1),
  ...askingHost.shape,
  askedAt: z.iso.datetime(),
  state: z.enum(['waiting', 'approved', 'rejected']),
});

export type HostRecord = z.output<typeof hostRecord>;

export const waitingHost = z.object({
  name: z.string(),
  key: z.string().describe("The start of the digest of the host's key, which the host shows too"),
  invitation: z.string(),
  labels,
  address: z.string().describe('Where the request came from'),
  interfaces: hostInterfaces.describe('As the host gives them'),
  askedAt: z.string(),
});

export type WaitingHost = z.output<typeof waitingHost>;

export const keyPrefix = typedText((text): string | Broken =>
  /^[\da-f]{8,64}$/i.test(text)
    ? text.toLowerCase()
    : new Broken('must be at least 8 digits of a key that "beachhead node requests" shows'),
).describe('The key of the host that is meant. Required if several ask under the name');

export const hostChoice = z.strictObject({ name: nodeName, key: keyPrefix.optional() });

export type HostChoice = z.output<typeof hostChoice>;

export const hostApproval = askingHost.pick({ name: true, invitation: true, keyDigest: true });

export type HostApproval = z.output<typeof hostApproval>;

export function shownKey(keyDigest: string): string {
  return keyDigest.slice(0, SHOWN_KEY_DIGITS);
}

/** Stands in a line for the node's name. The join script puts the host's name in its place. */
export const OWN_HOST_NAME = '@';

/** cloud-init runs a command once, and at a first boot the link is often not up yet. */
export function cloudInitFor(joinCommand: string): string {
  const retrying = `(n=0; until ${joinCommand}; do [ $((n += 1)) -lt 10 ] || exit 1; sleep 30; done)`;
  // One text, and not a list of words, which would put the secret in the process list.
  return `#cloud-config\nruncmd:\n  - ${JSON.stringify(retrying)}\n`;
}
