import { z } from 'zod';
import { cobblerLogin } from './boot/sync';
import { pinnedImage } from './fleet/images';
import { hostPort, webAddress, webhookUrl } from './values/addresses';
import { certificateLifetime, gracePeriod, waitingTime } from './values/quantities';

const text = z.string().trim().min(1, 'must not be empty');

const flag = z.stringbool('must be true or false');

const addresses = z.preprocess(
  (value) => (typeof value === 'string' ? value.split(',') : value),
  z.array(hostPort).min(1).max(8),
);

/** Every setting whose name ends in "File" is a path: secrets never sit in the settings themselves. */
const SETTING_GROUPS = {
  temporal: z.strictObject({
    address: hostPort.optional(),
    namespace: text.default('default'),
    program: text.optional(),
    trustLocalUsers: flag.default(false),
    uiAddress: hostPort.optional(),
    uiUrl: webAddress.optional(),
    tls: flag.optional(),
    serverName: text.optional(),
    caFile: text.optional(),
    certFile: text.optional(),
    keyFile: text.optional(),
    apiKeyFile: text.optional(),
  }),
  s3: z.strictObject({
    bucket: text.optional(),
    prefix: text.optional(),
    region: text.default('us-east-1'),
    endpoint: webAddress.optional(),
    siteEndpoint: webAddress.optional(),
    presign: flag.default(true),
    accessKeyId: text.optional(),
    secretAccessKeyFile: text.optional(),
  }),
  parent: z.strictObject({ server: webAddress.optional(), caFile: text.optional() }),
  cobbler: z.strictObject({ every: waitingTime.optional(), ...cobblerLogin, caFile: text.optional() }),
  certificates: z.strictObject({
    lifetime: certificateLifetime.default('365d'),
    nodeLifetime: certificateLifetime.optional(),
    proxyLifetime: certificateLifetime.optional(),
    proxyIdentityLifetime: certificateLifetime.optional(),
    serverLifetime: certificateLifetime.optional(),
    every: waitingTime.optional(),
    grace: gracePeriod.default('180d'),
    warnBefore: gracePeriod.default('30d'),
    webhook: webhookUrl.optional(),
    webhookFile: text.optional(),
  }),
  images: z.strictObject({ node: pinnedImage.optional(), proxy: pinnedImage.optional() }),
};

const fields = z.strictObject({
  listen: hostPort.default('127.0.0.1:7480'),
  gateway: hostPort.default('0.0.0.0:7443'),
  advertise: addresses.optional(),
  logLevel: text
    .toLowerCase()
    .pipe(z.enum(['debug', 'info', 'warn', 'error']))
    .default('info'),
  temporal: SETTING_GROUPS.temporal.prefault({}),
  s3: SETTING_GROUPS.s3.prefault({}),
  parent: SETTING_GROUPS.parent.prefault({}),
  cobbler: SETTING_GROUPS.cobbler.prefault({}),
  certificates: SETTING_GROUPS.certificates.prefault({}),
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

/** Maps each setting's environment variable, such as BEACHHEAD_S3_ACCESS_KEY_ID, to its path. */
export const SETTING_VARIABLES: ReadonlyMap<string, string[]> = new Map(
  Object.keys(fields.shape)
    .flatMap((name) =>
      name in SETTING_GROUPS
        ? Object.keys(SETTING_GROUPS[name as keyof typeof SETTING_GROUPS].shape).map((inner) => [name, inner])
        : [[name]],
    )
    .map((path) => [`BEACHHEAD_${path.join('_').replace(/[A-Z]/g, '_$&').toUpperCase()}`, path]),
);
