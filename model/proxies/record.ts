import { z } from 'zod';
import { randomId, sha256Hex } from '../certificates/identity';
import { BeachheadError } from '../errors';
import { blobReference, imageSource } from '../fleet/images';
import { httpProxyUrl } from '../values/addresses';
import { fqdn, secretName } from '../values/names';
import type { ProxyView } from '../views';
import { proxySpec, requestShape, shownSettings, type ContainerSettings } from './setting-schemas';

export const proxyName = z.strictObject({ fqdn });

/**
 * The input of `onboardProxy`, where omitted fields take defaults, and of `updateProxy`, where they stay.
 * Null takes a setting away.
 */
export const proxyRequest = proxyName.extend(requestShape);

export type ProxyRequest = z.output<typeof proxyRequest>;

/** The input of `importProxy`. The secret holds what Uyuni made for the proxy. */
export const importRequest = proxyRequest.extend({ registrationSecret: secretName });

export const userSuppliedFile = z.string().describe('PEM text, or any other form in base64');

export const keyPassword = {
  password: z.string().max(1000).optional().describe("The key's password"),
  passwordSecret: secretName.optional().describe("The stored secret with the key's password"),
};

/** What the API takes. It may hold secrets: the API stores them, and gives the workflow only their names. */
export const proxyForm = proxyRequest.extend({
  certificate: userSuppliedFile.optional(),
  key: userSuppliedFile.optional(),
  ca: z.array(userSuppliedFile).max(10).optional().describe("The certificate's intermediates and root"),
  ...keyPassword,
  httpProxy: httpProxyUrl.nullish(),
});

export type ProxyForm = z.output<typeof proxyForm>;

/**
 * Salt's ports are fixed. A proxy with both HTTP and HTTPS on other ports than the usual ones probably shares its host,
 * so by default it does not take Salt's.
 */
export function carriesSalt({
  salt,
  httpPort,
  httpsPort,
}: Pick<ContainerSettings, 'salt' | 'httpPort' | 'httpsPort'>): boolean {
  return salt ?? (httpPort === 80 || httpsPort === 443);
}

/** Only Uyuni makes the keys for it. */
export function carriesSsh(spec: ContainerSettings): boolean {
  return spec.uyuni && (spec.ssh ?? carriesSalt(spec));
}

/** Whether it serves the snapshots of `cobbler sync`. */
export function syncsBootFiles({ tftp, tftpFrom }: Pick<ContainerSettings, 'tftp' | 'tftpFrom'>): boolean {
  return tftp && tftpFrom === 'sync';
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
  /** The registration that Uyuni made for the proxy, sealed. */
  registration: z.string().optional(),
  tarball: blobReference,
  /**
   * A digest of the tarball without its certificates, which a running container can reload. If this digest changes, the
   * proxy needs a new container.
   */
  configuration: sha256Hex.optional(),
  /** A digest of the fleet's roots as they were when the tarball was packed. */
  roots: sha256Hex.optional(),
  /** The gateway's addresses as they were when the tarball was packed. */
  gateways: z.array(z.string()).optional(),
  image: imageSource.optional(),
});

export type Revision = z.output<typeof revision>;

/** A revision that an operation is preparing. It becomes current in one write, or is dropped whole. */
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
  return {
    fqdn: record.fqdn,
    state: !record.current ? 'onboarding' : record.undeployed ? 'pending' : 'ready',
    ...shownSettings.parse(shown.spec),
    salt: carriesSalt(shown.spec),
    ssh: carriesSsh(shown.spec),
    fingerprint: record.current?.certificate?.fingerprint,
    tarballDigest: record.current?.tarball.digest,
    image: record.current?.image?.reference,
  };
}
