import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { z } from 'zod';
import { parseYamlAs } from '../adapters/formats/yaml-file';
import { sha256 } from '../adapters/pki/digest';
import { stampOf, unlessMissing } from '../adapters/system/files';
import { tftpSourceOf, withParent } from '../model/boot/on-demand';
import type { Redirection } from '../model/boot/redirection';
import { BeachheadError } from '../model/errors';
import { DEFAULT_OFFLINE } from '../model/proxies/cache/freshness';
import {
  beachheadYaml,
  DEFAULT_SSH_PORT,
  configYaml,
  httpdYaml,
  PLACED_FILES,
  TFTP_PORT,
  sshYaml,
  type GatewayAccess,
} from '../model/proxies/files';
import { UYUNI_PREFIXES } from '../model/proxies/forwarding';
import { registryOf, type Registry } from '../model/proxies/registry/settings';
import type { ParentTrust } from '../model/sites/gateway';
import { endpointOf } from '../model/values/addresses';
import { millisecondsOf, SECOND } from '../model/values/quantities';

/** Uyuni's mgrpxy moves these values out of the YAML files and mounts them here. They override the YAML. */
const MOUNTED = {
  ca: '/etc/pki/trust/anchors/RHN-ORG-TRUSTED-SSL-CERT',
  certificate: '/etc/apache2/ssl.crt/server.crt',
  key: '/etc/apache2/ssl.key/server.key',
  systemId: '/etc/sysconfig/rhn/systemid',
};

export interface CacheSettings {
  fqdn: string;
  parent: string;
  /** CAs to trust for the parent, beside the system's. */
  parentCas: string[];
  /** Changes to those CAs that the server has sent since the tarball was made. */
  renewedCas?: ParentTrust;
  httpProxy?: string;
  capacity: number;
  offline: number;
  timeout: number;
  salt: boolean;
  /** Set only if Uyuni issued the system id. */
  systemId?: string;
  /** The prefixes of the paths that it forwards, if not all. */
  forwarded?: string[];
  /** Set if it serves its parent's boot files by TFTP. */
  tftp?: { port: number; redirection: Redirection };
  /** Set if it mirrors any. */
  registries?: RegistrySettings[];
}

export interface RegistrySettings extends Registry {
  /** USER:PASSWORD, with which the proxy pulls for every client. */
  login?: string;
}

export interface SaltSettings {
  master: string;
}

export interface SshSettings {
  port: number;
  /** The public keys that may log in. */
  authorised: string[];
  /** All are offered onward. The first is the host key, and `publicKey` is its half. */
  privateKeys: string[];
  publicKey: string;
}

export interface WorkerSettings {
  fqdn: string;
  gateway: GatewayAccess;
  httpsPort: number;
  /** The key for `RenewedFiles`, derived from the tarball's enrolment key, roots and certificate. */
  sealingKey: string;
  httpProxy?: string;
  /** Set if it serves synced boot files. */
  boot?: BootSettings;
}

export type BootSettings = Pick<Redirection, 'fqdn' | 'from' | 'parentPort' | 'ports' | 'salt'>;

/** Each service gets its own part, and so no secret that it has no use for. */
export interface ProxyConfiguration {
  ports: { http: number; https: number };
  cache: CacheSettings;
  salt?: SaltSettings;
  ssh?: SshSettings;
  worker?: WorkerSettings;
}

/** The mounted directory is all the configuration that there is. Without our own file, the proxy is unmanaged. */
export async function readConfiguration(directory: string): Promise<ProxyConfiguration> {
  const config = await requireDocument(directory, 'config.yaml', configYaml);
  const { httpd } = await requireDocument(directory, 'httpd.yaml', httpdYaml);
  const ours = await readDocument(directory, 'beachhead.yaml', beachheadYaml);
  const text = async (path: string): Promise<string | undefined> =>
    (await unlessMissing(readFile(path)))?.toString();

  const fqdn = config.proxy_fqdn;
  const httpProxy = ours?.http_proxy;
  const parent = ours?.parent?.url ?? config.server;
  const salt = ours?.salt ?? true;
  const underUyuni = ours?.uyuni ?? ours?.gateway === undefined;
  const systemId = underUyuni ? ((await text(MOUNTED.systemId)) ?? httpd.system_id) : undefined;
  const { ssh: sshPort = DEFAULT_SSH_PORT, ...ports } = ours?.ports ?? { http: 80, https: 443 };
  const boot = {
    fqdn,
    ports,
    salt,
    from: config.replace_fqdns ?? [],
    parentPort: endpointOf(new URL(parent)).port,
  };
  const tftpFrom = tftpSourceOf(ours);
  const logins = new Map(Object.entries(ours?.registry_logins ?? {}));
  const registries = (ours?.registries ?? [])
    .map(registryOf)
    .map((registry) => ({ ...registry, login: logins.get(registry.name) }));

  return {
    ports,
    cache: {
      fqdn,
      parent,
      httpProxy,
      salt,
      parentCas: [(await text(MOUNTED.ca)) ?? config.ca_crt, ours?.parent?.ca_crt].filter(
        (pem) => pem !== undefined,
      ),
      capacity: config.max_cache_size_mb * 1024 * 1024,
      offline: millisecondsOf(ours?.offline ?? DEFAULT_OFFLINE),
      timeout: config.timeout * SECOND,
      systemId,
      forwarded: systemId === undefined ? undefined : [...UYUNI_PREFIXES, ...(ours?.allow_paths ?? [])],
      tftp: tftpFrom === 'parent' ? { port: TFTP_PORT, redirection: withParent(boot, parent) } : undefined,
      registries: registries.length > 0 ? registries : undefined,
    },
    salt: salt ? { master: endpointOf(new URL(parent)).host } : undefined,
    ssh: (ours?.ssh ?? salt) ? await readSshSettings(directory, sshPort, ours?.ssh_keys) : undefined,
    worker: ours?.gateway && {
      fqdn,
      httpProxy,
      gateway: ours.gateway,
      httpsPort: ports.https,
      sealingKey: sha256(JSON.stringify([ours.gateway, httpd.server_crt])),
      boot: tftpFrom === 'sync' ? boot : undefined,
    },
  };
}

/** A proxy that Uyuni has made no key for does not carry Salt SSH. */
async function readSshSettings(
  directory: string,
  port: number,
  further: z.output<typeof beachheadYaml>['ssh_keys'],
): Promise<SshSettings | undefined> {
  const keys = (await readDocument(directory, 'ssh.yaml', sshYaml.partial()))?.ssh;
  if (keys?.server_ssh_push === undefined) return undefined;
  return {
    port,
    authorised: [keys.server_ssh_key_pub ?? '', ...(further?.authorised ?? [])],
    privateKeys: [keys.server_ssh_push, ...(further?.identities ?? [])],
    publicKey: keys.server_ssh_push_pub ?? '',
  };
}

function tlsPlaces(directory: string): { certificate: string; key: string }[] {
  return [
    { certificate: join(directory, PLACED_FILES.certificate), key: join(directory, PLACED_FILES.key) },
    MOUNTED,
  ];
}

/** Changes whenever `readTlsFiles` could give something else, and costs no reading. */
export function tlsFilesStamp(directory: string): string {
  return stampOf([
    join(directory, 'httpd.yaml'),
    ...tlsPlaces(directory).flatMap(({ certificate, key }) => [certificate, key]),
  ]);
}

export interface TlsFiles {
  certificate?: Buffer | string;
  key?: Buffer | string;
}

/** The certificate and key as they were found, unchecked. Files win over the YAML. */
export async function readTlsFiles(
  directory: string,
  { skipPlaced = false } = {},
): Promise<TlsFiles & { placed: boolean }> {
  for (const { certificate, key } of skipPlaced ? [MOUNTED] : tlsPlaces(directory)) {
    const found = {
      certificate: await unlessMissing(readFile(certificate)),
      key: await unlessMissing(readFile(key)),
    };
    if (found.certificate) return { ...found, placed: certificate !== MOUNTED.certificate };
  }
  const { server_crt: certificate, server_key: key } = (
    await requireDocument(directory, 'httpd.yaml', httpdYaml)
  ).httpd;
  return { certificate, key, placed: false };
}

async function requireDocument<Schema extends z.ZodType>(
  directory: string,
  name: string,
  schema: Schema,
): Promise<z.output<Schema>> {
  const document = await readDocument(directory, name, schema);
  if (document !== undefined) return document;
  throw new BeachheadError(
    'Misconfigured',
    `${directory} has no ${name}. Unpack the proxy's tarball, and mount that folder there.`,
  );
}

async function readDocument<Schema extends z.ZodType>(
  directory: string,
  name: string,
  schema: Schema,
): Promise<z.output<Schema> | undefined> {
  const path = join(directory, name);
  const bytes = await unlessMissing(readFile(path));
  return bytes && parseYamlAs(schema, bytes, path);
}
