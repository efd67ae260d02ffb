import { z } from 'zod';
import { cobblerLogin } from './boot/sync';
import { backupSettings } from './fleet/backup-settings';
import { pinnedImage } from './fleet/images';
import { oidcSettings } from './fleet/single-sign-on';
import { hostPort, webAddress, webhookUrl } from './values/addresses';
import { certificateLifetime, gracePeriod, keepingTime, waitingTime } from './values/quantities';

const text = z.string().trim().min(1, 'must not be empty');

const flag = z.stringbool('must be true or false');

const addresses = z.preprocess(
  (value) => (typeof value === 'string' ? value.split(',') : value),
  z.array(hostPort).min(1).max(8),
);

/** Every setting whose name ends in "File" is a path: secrets never sit in the settings themselves. */
const SETTING_GROUPS = {
  temporal: z.strictObject({
    address: hostPort
      .optional()
      .describe('`HOST:PORT` of a running Temporal. Without it, the server runs an embedded one.'),
    namespace: text.default('default').describe("The fleet's namespace. Each fleet needs one of its own."),
    program: text
      .optional()
      .describe(
        'The `temporal` program that runs the embedded Temporal. Without it, the server finds or installs one.',
      ),
    trustLocalUsers: flag
      .default(false)
      .describe(
        'Lets the embedded Temporal run where it cannot be isolated. Every user of the machine can then control the fleet.',
      ),
    uiAddress: hostPort
      .optional()
      .describe("`HOST:PORT` of an outside Temporal's UI, which the server then offers behind its sign-in."),
    uiUrl: webAddress
      .optional()
      .describe(
        "The base of links to workflow runs. By default it is `/temporal` at the API's address; an outside Temporal has no links unless this or `uiAddress` is set.",
      ),
    tls: flag
      .optional()
      .describe(
        'Turns TLS to Temporal on or off. By default it is on if a CA, a certificate or an API key is given.',
      ),
    serverName: text
      .optional()
      .describe("The name to expect in Temporal's certificate. By default it is the host in `address`."),
    caFile: text
      .optional()
      .describe("The CA that signed Temporal's certificate. By default the system's CAs are used."),
    certFile: text.optional().describe('A client certificate, for mutual TLS.'),
    keyFile: text.optional().describe("That certificate's private key."),
    apiKeyFile: text.optional().describe('A file that holds an API key for Temporal.'),
  }),
  s3: z.strictObject({
    bucket: text
      .optional()
      .describe(
        'The bucket that holds the store. It must exist. Without it, the store is a folder in the data directory.',
      ),
    prefix: text.optional().describe('A prefix for every key, so that several fleets can share a bucket.'),
    region: text
      .optional()
      .describe(
        "The bucket's region. By default it is `AWS_REGION` or `AWS_DEFAULT_REGION`, or else `us-east-1`.",
      ),
    endpoint: webAddress.optional().describe('The URL of any S3 server. By default it is AWS.'),
    siteEndpoint: webAddress
      .optional()
      .describe(
        'The URL at which sites reach the bucket. By default it is `endpoint`. A loopback address is never offered to sites.',
      ),
    presign: flag
      .default(true)
      .describe(
        'Lets sites download straight from the bucket by presigned URLs. With `false`, everything goes through the gateway.',
      ),
    accessKeyId: text
      .optional()
      .describe("The access key's id. Without it, the AWS SDK looks for credentials in its usual places."),
    secretAccessKeyFile: text.optional().describe("A file that holds that access key's secret."),
  }),
  parent: z.strictObject({
    server: webAddress
      .optional()
      .describe('The parent of a proxy that names none, unless an Uyuni server is connected.'),
    caFile: text.optional().describe("The CA to trust for a proxy's parent, if the proxy names none."),
  }),
  cobbler: z.strictObject({
    every: waitingTime
      .optional()
      .describe(
        'How often the Schedule `cobblerSync` syncs the boot files. Without it, there is no schedule. A run is skipped while the previous one is still going.',
      ),
    url: cobblerLogin.url.describe(
      'The API of the Cobbler on which each scheduled run starts a sync. Without it, a run distributes the newest snapshot again.',
    ),
    user: cobblerLogin.user.describe('The user that logs in to that Cobbler.'),
    passwordSecret: cobblerLogin.passwordSecret.describe(
      "The stored secret that holds that user's password.",
    ),
    caFile: text.optional().describe("That Cobbler's private CA."),
  }),
  certificates: z.strictObject({
    lifetime: certificateLifetime
      .default('365d')
      .describe(
        'The lifetime of every certificate that has no setting of its own, except the CAs. The minimum is `5s`.',
      ),
    nodeLifetime: certificateLifetime
      .optional()
      .describe("The lifetime of a node's identity. By default it is `lifetime`."),
    proxyLifetime: certificateLifetime
      .optional()
      .describe(
        'The lifetime of the certificate that a proxy shows its clients. By default it is `lifetime`.',
      ),
    proxyIdentityLifetime: certificateLifetime
      .optional()
      .describe(
        'The lifetime of the certificate that a proxy shows the gateway. By default it is one day, or `lifetime` if that is shorter.',
      ),
    serverLifetime: certificateLifetime
      .optional()
      .describe("The lifetime of the gateway's and the API's certificates. By default it is `lifetime`."),
    every: waitingTime
      .optional()
      .describe(
        'The time between renewal sweeps. By default it is one hour, or a twelfth of the shortest lifetime if that is less.',
      ),
    grace: gracePeriod
      .default('180d')
      .describe('For how long after its certificate has expired a node can still renew it by itself.'),
    warnBefore: gracePeriod
      .default('30d')
      .describe('How long before a certificate that you supplied expires the warnings begin.'),
    webhook: webhookUrl.optional().describe('The URL that receives a POST for each certificate warning.'),
    webhookFile: text
      .optional()
      .describe('A file that holds that URL. Use it in place of `webhook` if the URL is a secret.'),
  }),
  health: z.strictObject({
    webhook: webhookUrl
      .optional()
      .describe(
        "The URL that receives a POST when problems start or end. Slack's and Teams' incoming webhooks work.",
      ),
    webhookFile: text
      .optional()
      .describe('A file that holds that URL. Use it in place of `webhook` if the URL is a secret.'),
    gather: waitingTime
      .default('1m')
      .describe(
        'How long a problem must last before it is announced. Problems that start within this time of each other make one message.',
      ),
    settle: waitingTime
      .default('10m')
      .describe(
        'How long a problem must be gone before its end is announced. If it returns sooner, it is still the same problem.',
      ),
  }),
  backup: backupSettings,
  oidc: oidcSettings,
  retention: z.strictObject({
    events: keepingTime.default('90d').describe('How long events are kept.'),
    audit: keepingTime.default('730d').describe('How long entries stay in the audit trail.'),
    images: keepingTime
      .default('30d')
      .describe(
        'How long an image stays in the store after it has been replaced and the last proxy has left it.',
      ),
  }),
  images: z.strictObject({
    node: pinnedImage
      .optional()
      .describe(
        "The node worker's image in a registry, as `REGISTRY/NAME@sha256:DIGEST`. Without it, sites get the image in the store.",
      ),
    proxy: pinnedImage
      .optional()
      .describe(
        "The proxy's image in a registry, in the same form. Without it, sites get the image in the store.",
      ),
  }),
};

const fields = z.strictObject({
  listen: hostPort
    .default('127.0.0.1:7480')
    .describe(
      'Where the API and the web page listen. They use TLS unless the address is on loopback. Port 0 picks a free port.',
    ),
  gateway: hostPort.default('0.0.0.0:7443').describe('Where the gateway listens for sites.'),
  advertise: addresses
    .optional()
    .describe(
      "Where sites reach the gateway: one `HOST:PORT`, or a list of up to eight. By default it is this machine's name with the gateway's port. Sites learn a new list when they check in.",
    ),
  peerAddress: hostPort
    .optional()
    .describe(
      "Where other servers reach this server's own gateway, to pass a tunnel on. By default it is the gateway's address, with this machine's name in place of a wildcard.",
    ),
  logLevel: text
    .toLowerCase()
    .pipe(z.enum(['debug', 'info', 'warn', 'error']))
    .default('info')
    .describe('`debug`, `info`, `warn` or `error`. The log is JSON lines on standard error.'),
  temporal: SETTING_GROUPS.temporal.prefault({}),
  s3: SETTING_GROUPS.s3.prefault({}),
  parent: SETTING_GROUPS.parent.prefault({}),
  cobbler: SETTING_GROUPS.cobbler.prefault({}),
  certificates: SETTING_GROUPS.certificates.prefault({}),
  health: SETTING_GROUPS.health.prefault({}),
  backup: SETTING_GROUPS.backup.prefault({}),
  oidc: SETTING_GROUPS.oidc.prefault({}),
  retention: SETTING_GROUPS.retention.prefault({}),
  images: SETTING_GROUPS.images.prefault({}),
});

export type Settings = z.output<typeof fields>;

/** Half a group is a mistake. Ignoring it could start a second, empty fleet on the embedded defaults. */
const NEEDS: [group: keyof typeof SETTING_GROUPS, given: string, needed: string][] = [
  ['temporal', 'certFile', 'keyFile'],
  ['temporal', 'keyFile', 'certFile'],
  ['temporal', 'certFile', 'address'],
  ['temporal', 'apiKeyFile', 'address'],
  ['temporal', 'caFile', 'address'],
  ['temporal', 'tls', 'address'],
  ['temporal', 'uiAddress', 'address'],
  ['cobbler', 'url', 'every'],
  ['s3', 'prefix', 'bucket'],
  ['s3', 'endpoint', 'bucket'],
  ['s3', 'accessKeyId', 'bucket'],
  ['s3', 'accessKeyId', 'secretAccessKeyFile'],
  ['s3', 'secretAccessKeyFile', 'accessKeyId'],
  ['oidc', 'issuer', 'clientId'],
  ['oidc', 'issuer', 'groups'],
  ['oidc', 'clientId', 'issuer'],
  ['oidc', 'groups', 'issuer'],
  ['backup', 'prefix', 'bucket'],
  ['backup', 'endpoint', 'bucket'],
  ['backup', 'accessKeyId', 'bucket'],
  ['backup', 'accessKeyId', 'secretAccessKeyFile'],
  ['backup', 'secretAccessKeyFile', 'accessKeyId'],
];

export const settings = fields.superRefine((parsed, context) => {
  for (const [group, given, needed] of NEEDS) {
    const values: Record<string, unknown> = parsed[group];
    if (values[given] === undefined || values[needed] !== undefined) continue;
    context.addIssue({
      code: 'custom',
      path: [group, needed],
      message: `is required with ${group}.${given}`,
    });
  }
});

export interface SettingField {
  path: string[];
  /** Its environment variable, such as BEACHHEAD_S3_ACCESS_KEY_ID. */
  variable: string;
  schema: z.ZodType;
}

function fieldAt(path: string[], schema: z.ZodType): SettingField {
  return { path, variable: `BEACHHEAD_${path.join('_').replace(/[A-Z]/g, '_$&').toUpperCase()}`, schema };
}

/** Every single setting, those inside a group included. */
export const SETTING_FIELDS: readonly SettingField[] = Object.entries(fields.shape).flatMap(
  ([name, schema]) =>
    name in SETTING_GROUPS
      ? Object.entries<z.ZodType>(SETTING_GROUPS[name as keyof typeof SETTING_GROUPS].shape).map(
          ([inner, each]) => fieldAt([name, inner], each),
        )
      : [fieldAt([name], schema)],
);

/** Maps each setting's environment variable to its path. */
export const SETTING_VARIABLES: ReadonlyMap<string, string[]> = new Map(
  SETTING_FIELDS.map(({ variable, path }) => [variable, path]),
);
