import { z } from 'zod';
import { webAddress } from './addresses';
import { BeachheadError } from './errors';
import { randomId, sha256Hex } from './identity';
import { blobReference, imageSource } from './image';
import { MAX_BYTES, MAX_CNAMES } from './limits';
import { fqdn, nodeName } from './names';
import { Broken, typedText } from './parse';
import { megabytes, port } from './quantities';
import { formatBytes } from './text';
import type { ProxyView } from './views';

const email = typedText((text): string | Broken =>
  /^[^\s@<>]{1,64}@[^\s@<>]{1,253}$/.test(text)
    ? text
    : new Broken('must be an address such as ops@example.com'),
);

/** PEM text. What is in it is checked on the server, since workflows cannot read certificates. */
const caBundle = z
  .string()
  .max(MAX_BYTES.caBundle, `must be at most ${formatBytes(MAX_BYTES.caBundle)}`)
  .refine((text) => !text.includes('PRIVATE KEY'), 'holds a private key; give certificates only')
  .refine((text) => text.includes('-----BEGIN CERTIFICATE-----'), 'must hold a certificate in PEM form');

export const proxyName = z.strictObject({ fqdn });

/** The input of `onboardProxy`, where omitted fields take defaults, and of `updateProxy`, where they stay. */
export const proxyRequest = proxyName.extend({
  server: webAddress.optional().describe('The parent: a host name (HTTPS on 443) or a URL'),
  serverCa: caBundle.optional().describe("The parent's private CA, as PEM text"),
  node: nodeName.optional().describe('The node that runs the container'),
  cnames: z.array(fqdn).max(MAX_CNAMES).optional().describe('Further names for the certificate'),
  maxCacheMb: megabytes.optional(),
  email: email.optional(),
  httpPort: port.optional(),
  httpsPort: port.optional(),
});

export type ProxyRequest = z.output<typeof proxyRequest>;

export const proxySpec = z.object({
  server: z.string(),
  serverCa: z.string().optional(),
  node: nodeName.optional(),
  cnames: z.array(fqdn),
  maxCacheMb: z.int(),
  email: z.string().optional(),
  httpPort: z.int(),
  httpsPort: z.int(),
});

export type ProxySpec = z.output<typeof proxySpec>;

/** One complete version of a proxy: what was asked for, and everything made for it. */
export const revision = z.object({
  spec: proxySpec,
  incarnation: randomId,
  /** Sealed under the master key. */
  enrolmentKey: z.string(),
  certificate: z.object({ pem: z.string(), fingerprint: sha256Hex, sealedKey: z.string() }),
  tarball: blobReference,
  image: imageSource.optional(),
});

export type Revision = z.output<typeof revision>;

/** A revision in the making. It becomes current in one write, or is dropped whole. */
const draft = revision.partial({ certificate: true, tarball: true }).extend({ operation: z.string() });

export type Draft = z.output<typeof draft>;

export const proxyRecord = z.object({
  format: z.literal(1),
  fqdn,
  current: revision.optional(),
  /** Set while the node is not known to run the current revision. */
  undeployed: z.boolean().optional(),
  draft: draft.optional(),
});

export type ProxyRecord = z.output<typeof proxyRecord>;

/** The revisions that a node may be running or staging. */
export function revisionsOn(node: string, record: ProxyRecord | undefined): (Revision | Draft)[] {
  return [record?.current, record?.draft].filter(
    (each): each is Revision | Draft => each?.spec.node === node,
  );
}

export function viewOfProxy(record: ProxyRecord): ProxyView {
  const shown = record.current ?? record.draft;
  if (!shown) throw new BeachheadError('Corrupt', `The record of ${record.fqdn} is empty. Remove the proxy.`);
  const { server, node, cnames, maxCacheMb, email, httpPort, httpsPort } = shown.spec;
  return {
    fqdn: record.fqdn,
    state: !record.current ? 'onboarding' : record.undeployed ? 'pending' : 'ready',
    ...{ server, node, cnames, maxCacheMb, email, httpPort, httpsPort },
    fingerprint: record.current?.certificate.fingerprint,
    tarballDigest: record.current?.tarball.digest,
    image: record.current?.image?.reference,
  };
}
