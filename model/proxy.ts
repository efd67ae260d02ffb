import { z } from 'zod';
import { httpProxyAddress, httpProxyUrl, webAddress } from './addresses';
import { email, subject } from './certificate-subject';
import { BeachheadError } from './errors';
import { DEFAULT_OFFLINE } from './freshness';
import { randomId, sha256Hex } from './identity';
import { blobReference, imageSource } from './image';
import { labelChanges } from './labels';
import { MAX_BYTES, MAX_CNAMES } from './limits';
import { bandwidth, maintenanceWindow } from './link-policy';
import { fqdn, nodeName, secretName } from './names';
import { megabytes, offlineTime, port } from './quantities';
import { formatBytes } from './text';
import type { ProxyView } from './views';

/** PEM text. What is in it is checked on the server, since workflows cannot read certificates. */
export const caBundle = z
  .string()
  .max(MAX_BYTES.caBundle, `must be at most ${formatBytes(MAX_BYTES.caBundle)}`)
  .refine((text) => !text.includes('PRIVATE KEY'), 'holds a private key; give certificates only')
  .refine((text) => text.includes('-----BEGIN CERTIFICATE-----'), 'must hold a certificate in PEM form');

const TLS_MODES = ['generated', 'own', 'none'] as const;

export const proxyName = z.strictObject({ fqdn });

/**
 * The input of `onboardProxy`, where omitted fields take defaults, and of `updateProxy`, where they stay.
 * Null takes a setting away.
 */
export const proxyRequest = proxyName.extend({
  server: webAddress.optional().describe('The parent: a host name (HTTPS on 443) or a URL'),
  serverCa: caBundle.optional().describe("The parent's private CA, as PEM text"),
  node: nodeName.nullish().describe('The node that runs the container'),
  cnames: z.array(fqdn).max(MAX_CNAMES).optional().describe('Further names for the certificate'),
  maxCacheMb: megabytes.optional(),
  email: email.nullish(),
  httpPort: port.optional(),
  httpsPort: port.optional(),
  tls: z.string().trim().toLowerCase().pipe(z.enum(TLS_MODES, 'must be generated, own or none')).optional(),
  subject: subject.optional(),
  ourCa: z.boolean().optional().describe("Sign with Beachhead's own CA, whatever has been imported"),
  certificate: caBundle.optional().describe('Your own certificate, with its intermediates and root'),
  keySecret: secretName.optional().describe("The stored secret with that certificate's unencrypted key"),
  httpProxy: httpProxyAddress.nullish(),
  httpProxySecret: secretName.optional().describe("The stored secret with the HTTP proxy's password"),
  offline: offlineTime.optional().describe('For how long to serve while the parent cannot be reached'),
  salt: z.boolean().optional(),
  tftp: z.boolean().optional().describe("Serve Cobbler's boot files"),
  uyuni: z.boolean().optional().describe('Register it at the connected Uyuni server'),
  labels: labelChanges.optional(),
  bandwidth: bandwidth.nullish(),
  window: maintenanceWindow.nullish(),
});

export type ProxyRequest = z.output<typeof proxyRequest>;

/** The input of `importProxy`. The secret holds what Uyuni made for the proxy. */
export const importRequest = proxyRequest.extend({ registrationSecret: secretName });

export const broughtFile = z.string().describe('PEM text, or any other form in base64');

export const keyPassword = {
  password: z.string().max(1000).optional().describe("The key's password"),
  passwordSecret: secretName.optional().describe("The stored secret with the key's password"),
};

/** What the API takes. Unlike a workflow's input it may hold secrets, which the API stores and then names. */
export const proxyForm = proxyRequest.extend({
  certificate: broughtFile.optional(),
  key: broughtFile.optional(),
  ca: z.array(broughtFile).max(10).optional().describe("The certificate's intermediates and root"),
  ...keyPassword,
  httpProxy: httpProxyUrl.nullish(),
});

export type ProxyForm = z.output<typeof proxyForm>;

export const proxySpec = z.object({
  server: z.string(),
  serverCa: z.string().optional(),
  node: nodeName.optional(),
  cnames: z.array(fqdn).default([]),
  maxCacheMb: z.int().default(102400),
  email: z.string().optional(),
  httpPort: z.int().default(80),
  httpsPort: z.int().default(443),
  tls: z.enum(TLS_MODES).default('generated'),
  subject: subject.default({}),
  ourCa: z.boolean().default(false),
  /** From the leaf up to the root. */
  certificate: z.string().optional(),
  keySecret: z.string().optional(),
  httpProxy: z.string().optional(),
  httpProxySecret: z.string().optional(),
  offline: z.string().default(DEFAULT_OFFLINE),
  salt: z.boolean().optional(),
  tftp: z.boolean().default(false),
  uyuni: z.boolean().default(false),
  registrationSecret: z.string().optional(),
  labels: z.record(z.string(), z.string()).default({}),
  bandwidth: z.string().optional(),
  window: z.string().optional(),
});

export type ProxySpec = z.output<typeof proxySpec>;

/** Salt's ports cannot move, so a proxy that has moved both of its others is taken to share its host. */
export function carriesSalt({ salt, httpPort, httpsPort }: ProxySpec): boolean {
  return salt ?? (httpPort === 80 || httpsPort === 443);
}

/** One complete version of a proxy: what was asked for, and everything made for it. */
export const revision = z.object({
  spec: proxySpec,
  incarnation: randomId,
  /** Sealed under the master key. */
  enrolmentKey: z.string(),
  /** `pem` has the intermediates too. Without `root`, it is from our own serving CA. */
  certificate: z
    .object({ pem: z.string(), fingerprint: sha256Hex, sealedKey: z.string(), root: z.string().optional() })
    .optional(),
  /** What Uyuni made for it, sealed. */
  registration: z.string().optional(),
  tarball: blobReference,
  /** A digest of the tarball without the parts that a running container takes up by itself. */
  configuration: sha256Hex.optional(),
  /** A digest of the fleet's roots as they were when the tarball was packed. */
  roots: sha256Hex.optional(),
  image: imageSource.optional(),
});

export type Revision = z.output<typeof revision>;

/** A revision in the making. It becomes current in one write, or is dropped whole. */
const draft = revision.partial({ tarball: true }).extend({ operation: z.string() });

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

export function revisionsOf(record: ProxyRecord | undefined): (Revision | Draft)[] {
  return [record?.current, record?.draft].filter((each) => each !== undefined);
}

/** The revisions that a node may be running or staging. */
export function revisionsOn(node: string, record: ProxyRecord | undefined): (Revision | Draft)[] {
  return revisionsOf(record).filter(({ spec }) => spec.node === node);
}

export function viewOfProxy(record: ProxyRecord): ProxyView {
  const [shown] = revisionsOf(record);
  if (!shown) throw new BeachheadError('Corrupt', `The record of ${record.fqdn} is empty. Remove the proxy.`);
  const { server, node, cnames, maxCacheMb, email, httpPort, httpsPort } = shown.spec;
  const { tls, subject, httpProxy, offline, tftp, uyuni, labels, bandwidth, window } = shown.spec;
  return {
    fqdn: record.fqdn,
    state: !record.current ? 'onboarding' : record.undeployed ? 'pending' : 'ready',
    server,
    node,
    cnames,
    maxCacheMb,
    email,
    httpPort,
    httpsPort,
    tls,
    subject,
    httpProxy,
    offline,
    salt: carriesSalt(shown.spec),
    tftp,
    uyuni,
    labels,
    bandwidth,
    window,
    fingerprint: record.current?.certificate?.fingerprint,
    tarballDigest: record.current?.tarball.digest,
    image: record.current?.image?.reference,
  };
}
