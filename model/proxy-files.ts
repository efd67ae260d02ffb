/** The four files of a proxy's configuration directory, as its container reads them. */
import { z } from 'zod';
import { webAddress } from './addresses';
import { fqdn } from './names';
import { megabytes, port } from './quantities';

export const PROXY_CONFIG_DIRECTORY = '/etc/uyuni';
export const PROXY_CACHE_DIRECTORY = '/var/cache/beachhead';

/** Answered by the proxy itself, whatever the state of its parent. */
export const PROXY_HEALTH_PATH = '/.beachhead/health';

export const configYaml = z.object({
  server: webAddress,
  proxy_fqdn: fqdn,
  max_cache_size_mb: megabytes,
  ca_crt: z.string().optional(),
});

export const httpdYaml = z.object({
  httpd: z.object({ server_crt: z.string(), server_key: z.string() }),
});

/** What Uyuni's three files have no key for. */
export const beachheadYaml = z.object({
  format: z.literal([1, '1']),
  parent: z.object({ url: webAddress, ca_crt: z.string().optional() }),
  ports: z.object({ http: port, https: port }),
  gateway: z.object({
    addresses: z.array(z.string()),
    ca_crt: z.string(),
    identity: z.string(),
    enrolment_key: z.string(),
  }),
});
