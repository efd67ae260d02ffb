/** The four files of a proxy's configuration directory, as its container reads them. */
import { z } from 'zod';
import { hostPort, httpProxyUrl, webAddress } from '../values/addresses';
import { fqdn } from '../values/names';
import { flag, megabytes, offlineTime, port, wholeNumber } from '../values/quantities';
import { pathPrefix } from './forwarding';
import { registrySetting } from './registry/settings';

export const PROXY_CONFIG_DIRECTORY = '/etc/uyuni';
export const PROXY_CACHE_DIRECTORY = '/var/cache/beachhead';
export const PROXY_LOG_DIRECTORY = '/var/log/beachhead';
export const PROXY_SERVICE_LOG = `${PROXY_LOG_DIRECTORY}/services.log`;

/** A certificate and its key that are put in the configuration directory by hand. */
export const PLACED_FILES = { certificate: 'server.crt', key: 'server.key' };

/** Answered by the proxy itself, whatever the state of its parent. */
export const PROXY_HEALTH_PATH = '/.beachhead/health';

export const SALT_PORTS = { publish: 4505, request: 4506 };
export const DEFAULT_SSH_PORT = 8022;
export const TFTP_PORT = 69;

/** Boot files come from the snapshots of `cobbler sync`, or from the parent as machines ask for them. */
export const tftpSource = z.enum(['sync', 'parent'], 'must be sync or parent');

/** A YAML key with an empty value is treated as absent. */
const text = z
  .string()
  .nullish()
  .transform((value) => (value?.trim() ? value : undefined));

export const configYaml = z.object({
  server: webAddress,
  proxy_fqdn: fqdn,
  max_cache_size_mb: megabytes,
  email: text,
  server_version: text,
  ca_crt: text,
  replace_fqdns: z.array(z.string()).nullish(),
  timeout: wholeNumber(1, 3600).default(120),
});

export const httpdYaml = z.object({
  httpd: z.object({ system_id: text, server_crt: text, server_key: text }),
});

export const sshYaml = z.object({
  ssh: z.object({ server_ssh_key_pub: text, server_ssh_push: text, server_ssh_push_pub: text }),
});

export const gatewayAccess = z.object({
  addresses: z.array(hostPort).min(1),
  ca_crt: z.string(),
  identity: z.string(),
  enrolment_key: z.string(),
});

export type GatewayAccess = z.output<typeof gatewayAccess>;

/** Beachhead's own settings, for which Uyuni's three files have no keys. */
export const beachheadYaml = z.object({
  format: z.literal([1, '1']),
  parent: z.object({ url: webAddress, ca_crt: text }).optional(),
  ports: z.object({ http: port, https: port, ssh: port.optional() }).optional(),
  http_proxy: httpProxyUrl.optional(),
  offline: offlineTime.optional(),
  salt: flag.optional(),
  ssh: flag.optional(),
  /** Beside those of ssh.yaml: public keys that may log in, and private keys for onward connections. */
  ssh_keys: z
    .object({ authorised: z.array(z.string()).optional(), identities: z.array(z.string()).optional() })
    .optional(),
  allow_paths: z.array(pathPrefix).optional(),
  registries: z.array(registrySetting).optional(),
  /** USER:PASSWORD, by the registry's name. */
  registry_logins: z.record(z.string(), z.string().includes(':', 'must be USER:PASSWORD')).optional(),
  tftp: flag.optional(),
  tftp_from: tftpSource.optional(),
  /** Whether an Uyuni server issued the system id, so that logging in with it can work. */
  uyuni: flag.optional(),
  gateway: gatewayAccess.optional(),
});
