/** Where things are inside the container, and whose they are. */
import { PROXY_CACHE_DIRECTORY, PROXY_LOG_DIRECTORY, PROXY_SERVICE_LOG } from '../model/proxies/files';

/** Each user id is also its group's id. Only the supervisor runs as root, and it opens no socket. */
export const USERS = { ssh: 10022, tftp: 10069, web: 10080, salt: 10450, worker: 10743 };

export const RUN_DIRECTORY = '/run/beachhead';

export const RUN = {
  web: `${RUN_DIRECTORY}/web`,
  salt: `${RUN_DIRECTORY}/salt`,
  /** The home of the account that the Dockerfile makes. */
  ssh: `${RUN_DIRECTORY}/ssh`,
  worker: `${RUN_DIRECTORY}/worker`,
  /** Shared by the cache and the worker. */
  control: `${RUN_DIRECTORY}/control`,
  /** Status files from the supervisor and the Salt broker, which the worker reports to the server. */
  notes: `${RUN_DIRECTORY}/notes`,
};

export const FILES = {
  nginxConfig: `${RUN.web}/nginx.conf`,
  nginxPid: `${RUN.web}/nginx.pid`,
  /** The chain and its key in one file, so that they only ever change together. */
  tls: `${RUN.web}/tls.pem`,
  tlsCandidate: `${RUN.web}/candidate.pem`,
  candidateConfig: `${RUN.web}/candidate.conf`,
  cacheSocket: `${RUN.web}/cache.sock`,
  controlSocket: `${RUN.control}/control.sock`,
  containerId: `${RUN.worker}/container-id`,
  /** TLS updates from the server. One is first put on trial, and is kept in the volume once a handshake succeeds. */
  tlsOnTrial: `${RUN.worker}/renewed`,
  tlsKept: `${PROXY_CACHE_DIRECTORY}/tls/renewed`,
  presented: `${RUN.notes}/presented`,
  tlsNote: `${RUN.notes}/tls`,
  saltNote: `${RUN.notes}/salt`,
  saltFault: `${RUN.notes}/salt-fault`,
  sshFault: `${RUN.notes}/ssh-fault`,
  lastSaltMaster: `${PROXY_CACHE_DIRECTORY}/salt/master`,
  accessLog: `${PROXY_LOG_DIRECTORY}/access.log`,
  serviceLog: PROXY_SERVICE_LOG,
};

export const SSH_FILES = {
  serverConfig: `${RUN.ssh}/sshd_config`,
  clientConfig: `${RUN.ssh}/ssh_config`,
  authorised: `${RUN.ssh}/authorized_keys`,
  publicKey: `${RUN.ssh}/public-key`,
  knownHosts: `${RUN.ssh}/known_hosts`,
};

export const CACHE = {
  objects: `${PROXY_CACHE_DIRECTORY}/objects`,
  /** Two trees of links by path, from which nginx serves packages by itself. */
  open: `${PROXY_CACHE_DIRECTORY}/open`,
  channels: `${PROXY_CACHE_DIRECTORY}/channels`,
  state: `${PROXY_CACHE_DIRECTORY}/state`,
};

/** The worker's part of the cache volume. The image's /srv/tftpboot is a link to the current tree. */
export const BOOT_DIRECTORY = `${PROXY_CACHE_DIRECTORY}/boot`;
export const TFTP_ROOT = `${BOOT_DIRECTORY}/current/served`;

/**
 * Internal locations between nginx and the cache, which no client can request. "verdict" is the authorisation check,
 * and "blob" is that check for a part of an image.
 */
export const INTERNAL = {
  objects: '/.beachhead/objects',
  authorisation: '/.beachhead/verdict',
  blob: '/.beachhead/blob',
};

/** Where engines get their tokens for the registry mirror. */
export const TOKEN_PATH = '/.beachhead/token';
