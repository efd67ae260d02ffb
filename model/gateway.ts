/** The bodies of the gateway's HTTP calls. Old workers stay in the field, so fields are only ever added. */
import { z } from 'zod';
import { randomId, sha256Hex } from './identity';
import { MAX_BYTES } from './limits';
import { fqdn, nodeName } from './names';
import { DAY } from './quantities';
import { placement } from './site';
import { formatBytes } from './text';

const csr = z.string().max(MAX_BYTES.csr, `must be at most ${formatBytes(MAX_BYTES.csr)}`);

export const enrolmentRequest = z.object({ node: nodeName, secret: z.string().max(200), csr });

export const proxyEnrolmentRequest = z.object({
  identity: z.string().max(400),
  key: z.string().max(200),
  csr,
});

export const PROXY_IDENTITY_LIFETIME = DAY;

/** Trades a workflow's ticket for the secret that it stands for. */
export const ticketRequest = z.object({ ticket: z.string().max(4000) });

export const ticketReply = z.object({ value: z.string() });

export const enrolmentReply = z.object({ certificate: z.string() });

/** Asks how a join is going. The digest of a spent secret proves interest, and is good for nothing else. */
export const joinEnquiry = z.object({ node: nodeName, secretDigest: sha256Hex });

export const joinNews = z.object({ failure: z.string().optional() });

export const checkInRequest = z.object({
  version: z.string().max(50),
  proxies: z.array(z.object({ fqdn, incarnations: z.array(randomId).max(10) })).max(200),
});

export const checkInReply = z.object({ placements: z.record(z.string(), placement) });

export const errorReply = z.object({ error: z.object({ code: z.string(), message: z.string() }) });

/** Carries the key to one sealed object, which lets a node read it straight from the bucket. */
export const OBJECT_KEY_HEADER = 'beachhead-object-key';

/** Carries the server's time in seconds since 1970, which a shell script can compare. */
export const TIME_HEADER = 'beachhead-time';
