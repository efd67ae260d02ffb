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
  commandLine: 64 * KiB,
  /** For each of standard output and standard error. */
  commandOutput: MiB,
  answers: 64 * KiB,
  certificateFile: 64 * KiB,
  proxyReport: MiB,
  rpcReply: 4 * MiB,
  repositoryIndex: 16 * MiB,
  image: 2048 * MiB,
  /** The largest layer, unpacked, that gets deltas. Server and site each hold two such layers in memory. */
  deltaLayer: 64 * MiB,
  bootBlob: 8 * MiB,
  bootManifest: 64 * MiB,
  bootConfiguration: 16 * MiB,
  /** A boot loader's configuration from a parent, which the proxy rewrites in memory. */
  bootMenu: 4 * MiB,
  clusterConfiguration: 64 * KiB,
  admission: 256 * KiB,
  clusterState: 16 * 1024 * MiB,
  /** What a node may fetch from a slot in one request. More than that goes in parts. */
  wholeSlot: 128 * MiB,
  slotPart: MiB,
  fleetFile: 16 * MiB,
  /** One value in YAML, or one line of CSV. */
  textValue: 256 * KiB,
} as const;

export const MAX_TARBALL_ENTRIES = 64;
export const MAX_JOIN_ATTEMPTS = 20;
export const MAX_INVITATION_USES = 5000;
export const MAX_CNAMES = 50;
export const MAX_LABELS = 32;
export const MAX_CLIENTS = 5000;
export const MAX_TARGETS = 1000;
export const MAX_REPOSITORIES = 50;
export const MAX_LOG_LINES = 10_000;
export const WRONG_SECRETS_PER_MINUTE = 30;
export const MAX_BOOT_FILES = 100_000;
export const MAX_TFTP_TRANSFERS = 500;
export const MAX_SERVER_NAMES = 50;
export const MAX_MEMBERS = 100;
export const MAX_DECLARED_CONTAINERS = 20;
export const MAX_FLEET_ENTRIES = 30_000;
export const MAX_FLEET_LINES = 1_000_000;
export const MAX_FLEET_WORDS = 1_000_000;
/** For each of plan and apply. */
export const FLEET_FILES_AT_ONCE = 2;
export const FLEET_FILE_READER = { heapMiB: 1024, seconds: 60 };
export const MAX_FLEET_CHANGES = 3000;
/** An upgrade's result lists every node, and Temporal refuses payloads over 2 MB. */
export const MAX_UPGRADED_NODES = 5000;

export const MAX_YAML_DEPTH = 64;

export interface YamlLimits {
  /** Values, punctuation marks, runs of spaces and line ends. */
  tokens: number;
  /** In one list or mapping. */
  items: number;
  /** These two count an alias as all that it stands for. */
  values: number;
  characters: number;
}

export const YAML_LIMITS = {
  /** Its words are counted before it is parsed, which is much quicker than counting its tokens. */
  fleetFile: { tokens: Infinity, items: MAX_FLEET_ENTRIES, values: 2_000_000, characters: 64 * MiB },
  /** Low enough to parse on the server's main thread. */
  tarball: { tokens: 5000, items: 1000, values: 5000, characters: MiB },
  other: { tokens: 100_000, items: 10_000, values: 50_000, characters: MiB },
} satisfies Record<string, YamlLimits>;

/** What one client may have open at a gateway. */
export const GATEWAY_SHARE = {
  site: { connections: 32, requests: 32 },
  anonymous: { connections: 256, requests: 128 },
} as const;
