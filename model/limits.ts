const KiB = 1024;
const MiB = 1024 * KiB;

/** Size limits in bytes. docs/reference/limits.md lists them for operators. */
export const MAX_BYTES = {
  apiBody: 256 * KiB,
  secret: 64 * KiB,
  caBundle: 64 * KiB,
  gatewayBody: 64 * KiB,
  csr: 8 * KiB,
  workerCall: 256 * KiB,
  tarball: MiB,
  unpackedTarball: 4 * MiB,
  logs: 4 * MiB,
  answers: 64 * KiB,
  certificateFile: 64 * KiB,
  proxyReport: MiB,
  rpcReply: 4 * MiB,
  repositoryIndex: 16 * MiB,
  image: 2048 * MiB,
  bootBlob: 8 * MiB,
  bootManifest: 64 * MiB,
  bootConfiguration: 16 * MiB,
  clusterConfiguration: 64 * KiB,
  admission: 256 * KiB,
  clusterState: 16 * 1024 * MiB,
  /** What a node may fetch from a slot in one request. More than that goes in parts. */
  wholeSlot: 128 * MiB,
  slotPart: MiB,
  fleetFile: 16 * MiB,
} as const;

export const MAX_TARBALL_ENTRIES = 64;
export const MAX_JOIN_ATTEMPTS = 20;
export const MAX_CNAMES = 50;
export const MAX_LABELS = 32;
export const MAX_CLIENTS = 5000;
export const MAX_TARGETS = 1000;
export const MAX_REPOSITORIES = 50;
export const MAX_LOG_LINES = 10_000;
export const WRONG_SECRETS_PER_MINUTE = 30;
export const MAX_BOOT_FILES = 100_000;
export const MAX_SERVER_NAMES = 50;
export const MAX_MEMBERS = 100;
export const MAX_DECLARED_CONTAINERS = 20;
export const MAX_FLEET_ENTRIES = 30_000;
export const MAX_FLEET_CHANGES = 3000;
/** An upgrade's result lists every node, and Temporal refuses payloads over 2 MB. */
export const MAX_UPGRADED_NODES = 5000;

/** What one client may have open at a gateway. */
export const GATEWAY_SHARE = {
  site: { connections: 32, requests: 32 },
  anonymous: { connections: 256, requests: 128 },
} as const;
