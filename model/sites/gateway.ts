/** The bodies of the gateway's HTTP calls. Old workers stay in the field, so fields are only ever added. */
import { z } from 'zod';
import { randomId, sha256Hex } from '../certificates/identity';
import { MAX_BYTES } from '../limits';
import { hostInterfaces } from '../nodes/invitations';
import { nodeName } from '../values/names';
import { formatBytes } from '../values/text';

const csr = z.string().max(MAX_BYTES.csr, `must be at most ${formatBytes(MAX_BYTES.csr)}`);

export const enrolmentRequest = z.object({
  node: nodeName,
  secret: z.string().max(200),
  csr,
  /** They only help an operator to tell invited hosts apart, so an odd network card must not fail a join. */
  interfaces: hostInterfaces.catch([]),
});

export const proxyEnrolmentRequest = z.object({
  identity: z.string().max(400),
  key: z.string().max(200),
  csr,
  /** A random id that distinguishes a container that renews from a new container. */
  container: randomId,
});

export const identityRenewalRequest = z.object({ csr });

/**
 * A proxy reports the certificate that it presents. With `wants`, it asks for a new certificate, by fingerprint, that a
 * workflow is trying out and has not committed yet.
 */
export const tlsEnquiry = z.object({
  presents: z
    .string()
    .max(MAX_BYTES.certificateFile / 2)
    .optional(),
  wants: sha256Hex.optional(),
});

/** The parts of a proxy's tarball that change while its container runs. */
export const tlsUpdate = z.object({
  /**
   * Absent if the proxy presents the right certificate, and null if the server has none for it. `brought` means that
   * the certificate is user-supplied.
   */
  certificate: z
    .object({ pem: z.string(), key: z.string(), root: z.string(), brought: z.boolean() })
    .nullish(),
  /** CAs to trust for the parent beside those of the tarball, and CAs to trust no longer. */
  parentCas: z.array(z.string()),
  retiredCas: z.array(z.string()),
});

export type TlsUpdate = z.output<typeof tlsUpdate>;
export type ParentTrust = Omit<TlsUpdate, 'certificate'>;

/** Trades a workflow's ticket for the secret that it stands for. */
export const ticketRequest = z.object({ ticket: z.string().max(4000) });

export const ticketReply = z.object({ value: z.string() });

/** `root` is the fleet CA, which a rotation changes. */
export const enrolmentReply = z.object({ certificate: z.string(), root: z.string().optional() });
export type EnrolmentReply = z.output<typeof enrolmentReply>;

/**
 * Asks whether a join has failed. The digest of the used secret shows that the caller took part in the join, and cannot
 * be used to enrol.
 */
export const joinEnquiry = z.object({ node: nodeName, secretDigest: sha256Hex });

/** The answer to `joinEnquiry`. */
export const joinNews = z.object({ failure: z.string().optional() });

export const errorReply = z.object({ error: z.object({ code: z.string(), message: z.string() }) });

/** Carries the key to one sealed object, which lets a node read it straight from the bucket. */
export const OBJECT_KEY_HEADER = 'beachhead-object-key';

/** Carries the server's time in seconds since 1970, which a shell script can compare. */
export const TIME_HEADER = 'beachhead-time';
