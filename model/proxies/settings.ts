/** Every setting of a proxy, once. Its flag, JSON field, fleet-file column, default and effect follow from this. */
import { z } from 'zod';
import { email, subject } from '../certificates/subject';
import { MAX_BYTES, MAX_CNAMES } from '../limits';
import { httpProxyAddress, webAddress } from '../values/addresses';
import { labelChanges } from '../values/labels';
import { bandwidth, maintenanceWindow } from '../values/link-policy';
import { fqdn, nodeName, secretName } from '../values/names';
import { megabytes, offlineTime, port } from '../values/quantities';
import { formatBytes } from '../values/text';
import { DEFAULT_OFFLINE } from './cache/freshness';
import { DEFAULT_SSH_PORT, tftpSource } from './files';
import { MAX_ALLOWED_PATHS, pathPrefix } from './forwarding';
import { registrySecretSetting } from './registry/secrets';
import { MAX_REGISTRIES, registrySetting } from './registry/settings';

/** PEM text. What is in it is checked on the server, since workflows cannot read certificates. */
export const caBundle = z
  .string()
  .max(MAX_BYTES.caBundle, `must be at most ${formatBytes(MAX_BYTES.caBundle)}`)
  .refine((text) => !text.includes('PRIVATE KEY'), 'holds a private key; give certificates only')
  .refine((text) => text.includes('-----BEGIN CERTIFICATE-----'), 'must hold a certificate in PEM form');

const TLS_MODES = ['generated', 'own', 'none'] as const;

export interface ProxySetting {
  help: string;
  /** What a request may give. Without it, only the server sets this. */
  input?: z.ZodType;
  /** What the record holds, with the default. */
  stored: z.ZodType;
  /** A flag with no value is a switch, and has a `--no-` form. A list's flag may be repeated. */
  flag?: string;
  /** Further names for its column in a fleet file, in lower case and without spaces. */
  columns?: readonly string[];
  /** Its label in `proxy show`. Absent if that command formats the setting itself, or does not show it. */
  title?: string;
  /** A request can unset it with null. */
  removable?: true;
  /** Too long or too private to show. */
  hidden?: true;
  /** The container reads it at start-up, so a change may need a new container. Only these go into the tarball. */
  container?: true;
  /** What must be renewed when the setting changes. */
  renews?: readonly ('identity' | 'certificate' | 'registration' | 'limits')[];
}

const text = z.string().optional();

export const PROXY_SETTINGS = {
  server: {
    help: 'the parent: a host name (HTTPS on 443) or a URL',
    flag: '--server <parent>',
    columns: ['parent', 'parentfqdn'],
    input: webAddress,
    stored: z.string(),
    container: true,
    renews: ['registration'],
  },
  serverCa: {
    help: "the parent's private CA",
    flag: '--server-ca <file>',
    input: caBundle,
    stored: text,
    hidden: true,
    container: true,
  },
  node: {
    help: 'the node that runs it',
    flag: '--node <name>',
    input: nodeName,
    stored: nodeName.optional(),
    removable: true,
    // A host that a proxy has left must not keep working keys.
    renews: ['identity', 'certificate', 'limits'],
  },
  cnames: {
    help: 'a further name for its certificate',
    flag: '--cname <name>',
    columns: ['cname'],
    title: 'Other names',
    input: z.array(fqdn).max(MAX_CNAMES),
    stored: z.array(fqdn).default([]),
    renews: ['certificate', 'registration'],
  },
  maxCacheMb: {
    help: 'the most that its cache may hold',
    flag: '--max-cache <mb>',
    columns: ['maxcache'],
    input: megabytes,
    stored: z.int().default(102400),
    container: true,
  },
  email: {
    help: "its administrator's address",
    flag: '--email <address>',
    title: 'E-mail',
    input: email,
    stored: text,
    removable: true,
    container: true,
  },
  httpPort: {
    help: 'its HTTP port',
    flag: '--http-port <port>',
    input: port,
    stored: z.int().default(80),
    container: true,
  },
  httpsPort: {
    help: 'its HTTPS port',
    flag: '--https-port <port>',
    input: port,
    stored: z.int().default(443),
    container: true,
  },
  tls: {
    help: 'where its certificate comes from: generated, own or none',
    flag: '--tls <mode>',
    input: z.string().trim().toLowerCase().pipe(z.enum(TLS_MODES, 'must be generated, own or none')),
    stored: z.enum(TLS_MODES).default('generated'),
    container: true,
    renews: ['certificate'],
  },
  subject: {
    help: "a generated certificate's subject",
    input: subject,
    stored: subject.default({}),
    renews: ['certificate'],
  },
  ourCa: {
    help: "sign with Beachhead's own CA, whatever has been imported",
    flag: '--our-ca',
    input: z.boolean(),
    stored: z.boolean().default(false),
  },
  certificate: {
    help: 'your own certificate, with its intermediates and root',
    input: caBundle,
    stored: text,
    hidden: true,
    renews: ['certificate'],
  },
  keySecret: {
    help: "the stored secret with that certificate's unencrypted key",
    input: secretName,
    stored: text,
    hidden: true,
    renews: ['certificate'],
  },
  httpProxy: {
    help: 'a plain HTTP proxy to go through, as http://[USER[:PASSWORD]@]HOST:PORT',
    flag: '--http-proxy <url>',
    title: 'HTTP proxy',
    input: httpProxyAddress,
    stored: text,
    removable: true,
    container: true,
  },
  httpProxySecret: {
    help: "the stored secret with the HTTP proxy's password",
    flag: '--http-proxy-secret <name>',
    input: secretName,
    stored: text,
    hidden: true,
    container: true,
  },
  offline: {
    help: 'how long to serve while the parent is away',
    flag: '--offline <duration>',
    input: offlineTime,
    stored: z.string().default(DEFAULT_OFFLINE),
    container: true,
  },
  salt: {
    help: 'carry Salt (at first: unless both ports are moved)',
    flag: '--salt',
    input: z.boolean(),
    stored: z.boolean().optional(),
    container: true,
  },
  ssh: {
    help: 'carry Salt SSH (at first: if it is under Uyuni and carries Salt)',
    flag: '--ssh',
    input: z.boolean(),
    stored: z.boolean().optional(),
    container: true,
  },
  sshPort: {
    help: 'its port for Salt SSH',
    flag: '--ssh-port <port>',
    columns: ['proxyport', 'proxysshport'],
    input: port,
    stored: z.int().default(DEFAULT_SSH_PORT),
    container: true,
    renews: ['registration'],
  },
  allowPaths: {
    help: 'a further prefix of paths to forward under Uyuni',
    flag: '--allow-path <prefix>',
    columns: ['allowpath'],
    title: 'Also forwards',
    input: z.array(pathPrefix).max(MAX_ALLOWED_PATHS),
    stored: z.array(z.string()).default([]),
    container: true,
  },
  registries: {
    help: "a registry to mirror, as NAME=URL, or as its host's name alone",
    flag: '--registry <name[=url]>',
    columns: ['registry'],
    title: 'Registries',
    input: z.array(registrySetting).max(MAX_REGISTRIES),
    stored: z.array(z.string()).default([]),
    container: true,
  },
  registrySecrets: {
    help: 'the stored secret with the USER:PASSWORD by which it pulls from that registry',
    flag: '--registry-secret <name=secret>',
    columns: ['registrysecret'],
    title: 'Registry secrets',
    input: z.array(registrySecretSetting).max(MAX_REGISTRIES),
    stored: z.array(z.string()).default([]),
    container: true,
  },
  tftp: {
    help: 'serve boot files on port 69 (at first: if it is under Uyuni and carries Salt)',
    flag: '--tftp',
    input: z.boolean(),
    stored: z.boolean().default(false),
    container: true,
  },
  tftpFrom: {
    help: 'where boot files come from: sync, or parent, as for a new proxy under Uyuni',
    flag: '--tftp-from <source>',
    input: z.string().trim().toLowerCase().pipe(tftpSource),
    stored: tftpSource.default('sync'),
    container: true,
  },
  firewall: {
    help: "open its ports in its node's firewalld or ufw (at first: on)",
    flag: '--firewall',
    input: z.boolean(),
    stored: z.boolean().default(true),
  },
  uyuni: {
    help: 'register it at the connected Uyuni (at first: if its parent leads there)',
    flag: '--uyuni',
    input: z.boolean(),
    stored: z.boolean().default(false),
    container: true,
    renews: ['registration'],
  },
  registrationSecret: {
    help: 'the stored secret with what Uyuni made for an imported proxy',
    stored: text,
    hidden: true,
  },
  labels: {
    help: 'a label for selectors; NAME- takes one away',
    flag: '--label <name=value>',
    columns: ['label'],
    title: 'Labels',
    input: labelChanges,
    stored: z.record(z.string(), z.string()).default({}),
  },
  bandwidth: {
    help: 'the most of the link that warming and boot files may take, such as 2Mbit',
    flag: '--bandwidth <rate>',
    title: 'Bandwidth',
    input: bandwidth,
    stored: text,
    removable: true,
    renews: ['limits'],
  },
  window: {
    help: 'when warming and boot files may use the link, such as "22:00-05:00 Europe/Berlin"',
    flag: '--window <hours>',
    title: 'Window',
    input: maintenanceWindow,
    stored: text,
    removable: true,
    renews: ['limits'],
  },
} as const satisfies Record<string, ProxySetting>;
