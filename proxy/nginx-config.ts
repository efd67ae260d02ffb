import { endpointOf, joinHostPort } from '../model/addresses';
import { PROXY_CACHE_DIRECTORY, PROXY_HEALTH_PATH } from '../model/proxy-files';
import type { ProxyConfiguration } from './configuration';

export const RUN_DIRECTORY = '/run/beachhead';

export const RUN_FILES = {
  config: `${RUN_DIRECTORY}/nginx.conf`,
  certificate: `${RUN_DIRECTORY}/server.crt`,
  key: `${RUN_DIRECTORY}/server.key`,
  parentCas: `${RUN_DIRECTORY}/parent-cas.crt`,
};

export interface Surroundings {
  /** nginx would refuse to start while the parent's name does not resolve, so it is given addresses. */
  parentAddresses: string[];
  ipv6: boolean;
}

/** Every value that goes in has been parsed into a form in which nginx sees no syntax. */
export function renderNginxConfig(
  proxy: ProxyConfiguration,
  { parentAddresses, ipv6 }: Surroundings,
): string {
  const { parent, ports } = proxy;
  const { host, port } = endpointOf(parent);
  const prefix = parent.pathname.replace(/\/$/, '');
  const servers = parentAddresses.map(
    (address) => `server ${joinHostPort({ host: address, port })} max_fails=0;`,
  );
  const listens = (ipv6 ? ['', '[::]:'] : ['']).map(
    (any) => `listen ${any}${ports.http}; listen ${any}${ports.https} ssl;`,
  );

  return `daemon off;
user www-data;
worker_processes auto;
pid ${RUN_DIRECTORY}/nginx.pid;
error_log stderr error;

events { worker_connections 4096; }

http {
  # The query is left out of the log, because zypper sends its token there.
  log_format packages '$remote_addr [$time_iso8601] $request_method "$uri" $status $body_bytes_sent $upstream_cache_status';
  access_log /dev/stdout packages;
  server_tokens off;
  sendfile on;
  client_max_body_size 100m;

  proxy_cache_path ${PROXY_CACHE_DIRECTORY}/packages levels=1:2 keys_zone=packages:32m
    max_size=${proxy.maxCacheMb}m inactive=365d use_temp_path=off;

  # A package never changes under its name, and metadata does. The cache cannot check credentials,
  # so a request that may carry any neither reads nor fills it.
  map "$args$http_authorization$http_x_mgr_auth$http_cookie" $anonymous { "" 1; default 0; }
  map "$anonymous$uri" $zone { "~*^1/.*\\.(rpm|drpm|deb|udeb|ddeb)$" packages; default off; }

  upstream parent {
    ${servers.join('\n    ') || 'server 127.0.0.1:1 down;'}
    keepalive 16;
  }

  server {
    ${listens.join('\n    ')}
    ssl_certificate ${RUN_FILES.certificate};
    ssl_certificate_key ${RUN_FILES.key};
    ssl_protocols TLSv1.2 TLSv1.3;
    ssl_session_cache shared:sessions:4m;

    location = ${PROXY_HEALTH_PATH} { access_log off; return 200 "ok\\n"; }

    location / {
      proxy_pass ${parent.protocol}//parent${prefix}$request_uri;
      proxy_http_version 1.1;
      proxy_set_header Host "${parent.host}";
      proxy_set_header Connection "";
      proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
      proxy_redirect "${parent.origin}${prefix}/" /;
      proxy_connect_timeout 15s;
      proxy_read_timeout 120s;

      proxy_ssl_verify on;
      proxy_ssl_verify_depth 5;
      proxy_ssl_trusted_certificate ${RUN_FILES.parentCas};
      proxy_ssl_name "${host}";
      proxy_ssl_server_name on;

      proxy_cache $zone;
      proxy_cache_key "${parent.origin}${prefix}$request_uri";
      proxy_cache_valid 200 7d;
      proxy_ignore_headers Cache-Control Expires;
      proxy_cache_revalidate on;
      proxy_cache_use_stale error timeout http_500 http_502 http_503 http_504;
      # With the default five seconds, each client of a slow download would start its own.
      proxy_cache_lock on;
      proxy_cache_lock_age 1h;
      proxy_cache_lock_timeout 1h;
      add_header X-Cache-Status $upstream_cache_status always;
    }
  }
}
`;
}
