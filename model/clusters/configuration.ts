/** The one configuration that serves every node of a cluster. */

import { z } from 'zod';
import { invalid } from '../errors';
import { MAX_DECLARED_CONTAINERS } from '../limits';
import { Broken, typedText } from '../values/parse';
import { certificateLifetime, flag, offlineTime, port, waitingTime, wholeNumber } from '../values/quantities';
import { quoted } from '../values/text';
import type { DriverName } from './drivers';
import { initOf, kubeadmDocuments, MISSING_ENDPOINT } from './kubeadm-file';

const shaped = (pattern: RegExp, rule: string): z.ZodString =>
  z.string().trim().max(500).regex(pattern, rule);

/** A mapping whose keys must match a pattern. With a schema for the keys, zod's error would not state the rule. */
function named<Value extends z.ZodType>(
  pattern: RegExp,
  rule: string,
  value: Value,
): z.ZodRecord<z.ZodString, Value> {
  return z
    .record(z.string(), value)
    .refine((each) => Object.keys(each).every((key) => pattern.test(key)), `each name ${rule}`);
}

const portMapping = typedText((text): string | Broken => {
  const ports = /^(\d+):(\d+)(?:\/(?:tcp|udp))?$/.exec(text)?.slice(1).map(Number);
  return ports?.every((each) => each > 0 && each < 65536)
    ? text
    : new Broken('must be HOST_PORT:PORT, such as 8080:80 or 53:53/udp');
});

export const declaredContainer = z.strictObject({
  image: shaped(/^[a-z\d][\w./:@-]*$/, 'must name an image, such as REGISTRY/NAME:TAG'),
  command: z.array(z.string()).optional(),
  environment: named(/^[^\s=]+$/, 'must have no space and no "="', z.string()).optional(),
  volumes: z
    .array(shaped(/^(\/|\w)[^:]*:\/[^:]*(:r[ow])?$/, 'must be SOURCE:/PATH, with ":ro" if it is only read'))
    .optional(),
  ports: z.array(portMapping).optional(),
  network: z.enum(['bridge', 'host']).optional(),
});

export type DeclaredContainer = z.output<typeof declaredContainer>;

const containers = named(
  /^[a-z\d][\w.-]{0,62}$/i,
  'must be up to 63 letters, digits, ".", "_" and "-"',
  declaredContainer,
)
  .refine(
    (all) => Object.keys(all).length <= MAX_DECLARED_CONTAINERS,
    `must be at most ${MAX_DECLARED_CONTAINERS}`,
  )
  .default({});

export const clusterConfiguration = z.strictObject({
  managers: z.strictObject({ drain: flag.optional(), containers }).prefault({}),
  agents: z.strictObject({ containers }).prefault({}),
  controller: z
    .strictObject({ port: port.default(2376), certificateLifetime: certificateLifetime.default('1d') })
    .prefault({}),
  backup: z
    .strictObject({ every: offlineTime.default('12h'), keep: wholeNumber(1, 1000).default(14) })
    .prefault({}),
  recoverAfter: waitingTime.default('1m').describe('How long quorum must have been lost before a recovery'),
  addressPools: z
    .array(
      shaped(
        /^(\d{1,3}\.){3}\d{1,3}\/(1?\d|2[0-4])$/,
        'must be a network of /24 or wider, such as 172.30.0.0/16',
      ),
    )
    .max(20)
    .optional(),
  kubeadm: kubeadmDocuments.optional().describe("The documents of kubeadm's own file"),
  install: z
    .string()
    .max(2000)
    .optional()
    .describe('For an upgrade: a shell command that installs $PACKAGE at $VERSION on a host'),
});

export type ClusterConfiguration = z.output<typeof clusterConfiguration>;

export function checkFitsDriver(
  driver: DriverName,
  initNode: string,
  { kubeadm, install, addressPools }: ClusterConfiguration,
): void {
  const [stray] = Object.entries(driver === 'swarm' ? { kubeadm, install } : { addressPools }).filter(
    ([, value]) => value !== undefined,
  );
  if (stray) throw invalid(`configuration.${stray[0]}: has no use with the ${driver} driver`);
  if (driver === 'swarm') return;
  if (!kubeadm)
    throw invalid(
      `configuration.kubeadm: is required; give kubeadm's file with --config. As it is, ${MISSING_ENDPOINT}`,
    );
  const named = initOf(kubeadm).nodeRegistration?.name;
  if (named && named.toLowerCase() !== initNode)
    throw invalid(
      `configuration.kubeadm: nodeRegistration.name is ${quoted(named)}, and the init node is ${initNode}. Make them the same, or leave that field out`,
    );
}

/** In YAML, a key whose contents are missing or commented out is null. Such keys are treated as absent. */
export const configurationFile = z.preprocess(withoutNulls, clusterConfiguration);

function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, each]) => (each === null ? [] : [[key, withoutNulls(each)]])),
  );
}
