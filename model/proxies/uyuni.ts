import { z } from 'zod';
import { BeachheadError } from '../errors';
import { webAddress } from '../values/addresses';
import { secretName, type Fqdn } from '../values/names';
import { sshYaml } from './files';
import { caBundle } from './settings';

export const uyuniRequest = z.strictObject({
  // People paste the address of the API, or of the page that they are on.
  url: z
    .string()
    .transform((text) => text.replace(/(?<=\w)\/(rpc\/api|rhn)(\/.*)?\s*$/, ''))
    .pipe(webAddress),
  user: z.string().trim().min(1, 'is required').max(200),
  passwordSecret: secretName,
  ca: caBundle.optional().describe("The server's CA, as PEM text"),
});

export const uyuniRecord = uyuniRequest.extend({ format: z.literal(1), url: z.string() });

export type UyuniServer = z.output<typeof uyuniRequest>;

/** The parts of a proxy's configuration that only Uyuni can make. */
export const registration = z.object({
  systemId: z.string(),
  serverVersion: z.string().optional(),
  replaceFqdns: z.array(z.string()).optional(),
  ssh: sshYaml.shape.ssh.partial().optional(),
  /** The private keys that later registrations made, the newest first. `ssh` keeps the first pair. */
  laterKeys: z.array(z.string()).optional(),
});

export type Registration = z.output<typeof registration>;

export const NOT_CARRIED = [
  'Traditional clients and jabber are not carried.',
  'The stock proxy\'s cache is not taken over. Fill the new one with "beachhead proxy warm".',
];

export function uyuniCaNeeded(fqdn: Fqdn, imported: boolean): BeachheadError {
  return new BeachheadError(
    'InvalidInput',
    `tls: ${fqdn} is under Uyuni, whose clients trust only Uyuni's CA, and ` +
      `${imported ? 'the CA that has been imported is another' : 'that has not been imported'}. ` +
      'Import it with "beachhead cert import-ca", bring a certificate with --cert and --key, ' +
      "or ask for Beachhead's own CA with --our-ca.",
  );
}
