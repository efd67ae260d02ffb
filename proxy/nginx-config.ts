import { CHANNEL_PATTERN, PACKAGE_PATTERN } from '../model/proxies/cache/requests';
import { PROXY_HEALTH_PATH } from '../model/proxies/files';
import { CACHE, FILES, INTERNAL, RUN } from './layout';
import { certificateDirectives, TLS_MODULES } from './tls/nginx-directives';

export interface Front {
  ports: { http: number; https: number };
  /** The file with the certificate and its key. Without one there is no HTTPS port. */
  tls: string | undefined;
  ipv6: boolean;
  workers: number;
  mirrorsRegistries?: boolean;
}

const PRIVATE_NETWORKS = ['127.0.0.0/8', '10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', '::1', 'fc00::/7'];

/**
 * nginx ends TLS and sends every file that is whole. It serves a package by itself if a link to it exists,
 * and asks the cache about all else. Nothing that a user typed goes in here but port numbers.
 */
export function renderNginxConfig({ ports, tls, ipv6, workers, mirrorsRegistries }: Front): string {
  const listens = (ipv6 ? ['', '[::]:'] : ['']).flatMap((any) => [
    `listen ${any}${ports.http};`,
    ...(tls ? [`listen ${any}${ports.https} ssl;`] : []),
  ]);
  const front = tls
    ? certificateDirectives(tls)
    : [...PRIVATE_NETWORKS.map((each) => `set_real_ip_from ${each};`), 'real_ip_header X-Forwarded-For;'];
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (module) => `${module}_temp_path ${RUN.web}/${module};`,
  );

  return `${tls ? TLS_MODULES.join('\n') : ''}
daemon off;
worker_processes ${workers};
pid ${FILES.nginxPid};
error_log stderr error;
pcre_jit on;

events { worker_connections 4096; }

http {
  # The query is left out of the log, because zypper sends its token there.
  map $request_uri $path { "~^([^?]*)" $1; }
  map $request_uri $query { "~[?](.*)" $1; }
  log_format access '$remote_addr [$time_iso8601] $request_method "$path" $status $body_bytes_sent $sent_http_x_cache_status';
  access_log ${FILES.accessLog} access buffer=64k flush=250ms;
  log_not_found off;
  recursive_error_pages on;
  server_tokens off;
  ${temporary.join('\n  ')}

  sendfile on;
  tcp_nopush on;
  output_buffers 1 128k;
  keepalive_requests 10000;
  if_modified_since before;
  types {}
  default_type application/octet-stream;
  # A token that lists many channels is long.
  large_client_header_buffers 4 32k;
  client_max_body_size 100m;

  ssl_protocols TLSv1.2 TLSv1.3;
  # AES-128 is the cheapest, and ChaCha20 is for clients that put it first because they lack AES in hardware.
  ssl_prefer_server_ciphers on;
  ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256;
  ssl_conf_command Options PrioritizeChaCha;
  ssl_session_cache shared:sessions:4m;

  upstream cache { server unix:${FILES.cacheSocket}; keepalive 32; }
  proxy_cache_path ${RUN.web}/verdicts keys_zone=verdicts:2m inactive=1m;
  proxy_http_version 1.1;
  proxy_request_buffering off;
  proxy_read_timeout 10m;
  proxy_redirect off;

  server {
    ${[...listens, ...front].join('\n    ')}

    location ~ "^(?<channel>${CHANNEL_PATTERN})/.*${PACKAGE_PATTERN}" {
      auth_request ${INTERNAL.authorisation};
      ${UNLESS_AUTHORISED}
      root ${CACHE.channels};
      add_header X-Cache-Status HIT always;
    }

    location ~ "${PACKAGE_PATTERN}" {
      # Named parameters may choose other content.
      if ($args ~ =) { return 403; }
      error_page 403 404 405 = @cache;
      root ${CACHE.open};
      add_header X-Cache-Status HIT always;
    }

${mirrorsRegistries ? REGISTRY_LOCATIONS : ''}
    location / { ${TO_CACHE} }
    location @cache { ${TO_CACHE} }
    location = ${PROXY_HEALTH_PATH} { access_log off; ${TO_CACHE} }

    location ^~ ${INTERNAL.objects}/ {
      internal;
      alias ${CACHE.objects}/;
      # The file was replaced just after the cache named it.
      error_page 404 = @cache;
      add_header X-Cache-Status $upstream_http_x_cache_status always;
      add_header Docker-Content-Digest $upstream_http_docker_content_digest;
    }

    location = ${INTERNAL.authorisation} {
      ${ASK_CACHE}
      proxy_set_header X-Channel $channel;
      proxy_set_header X-Query $query;
      proxy_cache_key "$channel\\t$query\\t$http_x_mgr_auth\\t$http_authorization";
    }
  }
}
`;
}

const TO_CACHE = `
      proxy_pass http://cache$request_uri;
      proxy_buffering off;
      proxy_buffer_size 64k;
      proxy_buffers 4 64k;
      proxy_set_header Connection "";
      proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
      proxy_set_header X-Real-IP $remote_addr;
      proxy_set_header X-Real-Origin $scheme://$http_host;
   `;

/** auth_request fails with 500 if its zone is full of other clients' keys. The cache checks each request that it gets. */
const UNLESS_AUTHORISED = 'error_page 403 404 405 500 = @cache;';

/** For auth_request. nginx keeps a yes for as long as the cache says. */
const ASK_CACHE = `
      internal;
      proxy_pass http://cache;
      proxy_pass_request_body off;
      proxy_set_header Connection "";
      proxy_set_header Content-Length "";
      proxy_cache verdicts;
      # The key, with its token, must fit.
      proxy_buffer_size 40k;
      proxy_buffers 4 40k;
      open_file_cache max=200 inactive=5s;
      open_file_cache_valid 1s;
   `;

/** The cache's yes to a request for a blob names the object, and nginx sends that. */
const REGISTRY_LOCATIONS = `
    location ~ "^/v2/.+/blobs/(?<digest>sha256:[0-9a-f]+)$" {
      auth_request ${INTERNAL.blob};
      auth_request_set $object $upstream_http_x_object;
      ${UNLESS_AUTHORISED}
      alias ${CACHE.objects}/$object;
      add_header X-Cache-Status HIT always;
      add_header Docker-Content-Digest $digest;
    }

    location = ${INTERNAL.blob} {
      ${ASK_CACHE}
      proxy_set_header X-Target $request_uri;
      proxy_cache_key "$request_uri\\t$http_authorization";
    }
`;
