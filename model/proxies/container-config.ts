/** What a call of Uyuni's `proxy.containerConfig` asks for, in terms of a proxy's settings. */
import { z } from 'zod';
import { email, subject, type Subject } from '../certificates/subject';
import { BeachheadError } from '../errors';
import { MAX_CNAMES } from '../limits';
import { webAddress } from '../values/addresses';
import { fqdn, type Fqdn } from '../values/names';
import { parseInput } from '../values/parse';
import { megabytes, port } from '../values/quantities';
import type { ProxyView } from '../views';
import type { ProxyRequest } from './record';
import type { ProxySpec } from './setting-schemas';
import type { UyuniServer } from './uyuni';

const isUnset = (value: unknown): boolean => value === null || (typeof value === 'string' && !value.trim());

/** Uyuni's clients send an empty string, or null, for what the user left out. */
function unlessEmpty<Schema extends z.ZodType>(schema: Schema): z.ZodType<z.output<Schema>> {
  return z.preprocess((value) => (isUnset(value) ? undefined : value), schema);
}

/** Uyuni takes a single value as a list of one. */
function listOf<Item extends z.ZodType>(item: Item, most: number): z.ZodType<z.output<Item>[]> {
  return z.preprocess((value) => [value].flat().filter((each) => !isUnset(each)), z.array(item).max(most));
}

const common = z.object({
  proxyName: fqdn,
  proxyPort: port,
  server: webAddress,
  maxCache: megabytes,
  email: unlessEmpty(email.optional()),
});

const ownCertificate = z.object({
  rootCA: unlessEmpty(z.string().optional()),
  intermediateCAs: listOf(z.string(), 10),
  proxyCrt: unlessEmpty(z.string()),
  proxyKey: unlessEmpty(z.string().refine((text) => !text.includes('ENCRYPTED'), 'must be unencrypted')),
});

const generatedCertificate = z.object({
  caCrt: unlessEmpty(z.string()),
  caKey: unlessEmpty(z.string()),
  // Both clients send a password file whole, and OpenSSL reads only the first line of such a file.
  caPassword: z
    .string()
    .max(1000)
    .nullable()
    .transform((text) => text?.split(/\r?\n/)[0] ?? ''),
  cnames: listOf(fqdn, MAX_CNAMES),
  country: unlessEmpty(subject.shape.country),
  state: unlessEmpty(subject.shape.state),
  city: unlessEmpty(subject.shape.city),
  org: unlessEmpty(subject.shape.organisation),
  orgUnit: unlessEmpty(subject.shape.unit),
  sslEmail: unlessEmpty(subject.shape.email),
});

export interface SigningRequest {
  caCrt: string;
  caKey: string;
  caPassword: string;
  cnames: Fqdn[];
  subject: Subject;
}

export type ContainerConfig = z.output<typeof common> & {
  own?: z.output<typeof ownCertificate>;
  signing?: SigningRequest;
};

/** `fields` must have the names of one of the method's forms. */
export function readContainerConfig(fields: Record<string, unknown>): ContainerConfig {
  const config = parseInput(common, fields);
  if ('proxyCrt' in fields) return { ...config, own: parseInput(ownCertificate, fields) };
  if (!('caCrt' in fields)) return config;
  const { country, state, city, org, orgUnit, sslEmail, ...rest } = parseInput(generatedCertificate, fields);
  const named = { country, state, city, organisation: org, unit: orgUnit, email: sslEmail };
  return { ...config, signing: { ...rest, subject: named } };
}

/** All but the certificate. Settings for which Uyuni's call has no parameter keep their values or their defaults. */
export function settingsFor(
  config: ContainerConfig,
  existing: ProxySpec | undefined,
  uyuni: UyuniServer | undefined,
): ProxyRequest {
  const { proxyName, proxyPort, server, maxCache } = config;
  // Uyuni's clients give the parent as a bare name, which must not drop a port that is on record for that name.
  const known = [existing?.server, uyuni?.url].find(
    (url) => url && `https://${new URL(url).hostname}` === server,
  );
  return {
    fqdn: proxyName,
    server: known ?? server,
    sshPort: proxyPort,
    maxCacheMb: maxCache,
    email: config.email ?? null,
    // The parent may be a stock proxy, which only Uyuni knows. Uyuni then refuses a parent that is not its own.
    ...(uyuni && { uyuni: true, serverCa: existing?.serverCa ?? uyuni.ca }),
  };
}

/** Refuses a call that would affect more than the tarball that it returns. */
export function checkReplaceable(name: Fqdn, cnames: string[], proxies: ProxyView[]): void {
  const names = [name, ...cnames];
  for (const other of proxies) {
    if (other.fqdn === name && other.node !== undefined)
      throw new BeachheadError(
        'Conflict',
        `${name} runs on the node ${other.node}, and this call would change it while it serves. ` +
          `Use "beachhead proxy set ${name}".`,
      );
    const shared = [other.fqdn, ...other.cnames].find((each) => names.includes(each));
    if (other.fqdn !== name && shared !== undefined)
      throw new BeachheadError(
        'Conflict',
        `${shared} is a name of the proxy ${other.fqdn}, and Uyuni takes two proxies that share a name for one ` +
          `system. Leave that name out, or first remove it from ${other.fqdn}.`,
      );
  }
}
