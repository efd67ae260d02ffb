/** Commands for the fleet's CAs and its Uyuni server. */
import { Argument, type Command } from 'commander';
import { callApi } from '../../client/api';
import type { CertificateView, UyuniView } from '../../model/views';
import { keyFields, readCaFile, withKeyOptions, type KeyOptions } from '../options';
import { fields, print, warn } from '../output';
import { addCertificateCommands } from './certificates';

export function addTrustCommands(program: Command): void {
  const cert = program
    .command('cert')
    .description('list, renew and revoke certificates, and manage their CAs');
  addCertificateCommands(cert);
  const authorities = (): Promise<CertificateView[]> => callApi('GET', '/authorities');

  cert
    .command('fingerprint')
    .description(
      'print the SHA-256 fingerprints of the fleet CA, which join lines pin, and of the serving CA',
    )
    .action(async () => {
      const fingerprints = Object.fromEntries(
        (await authorities()).map(({ role, fingerprint }) => [role, fingerprint]),
      );
      print(fingerprints, fields);
    });

  cert
    .command('root')
    .description("print a CA's certificate: the serving CA for proxies' clients, the fleet CA for the API's")
    .addArgument(new Argument('[ca]').choices(['serving', 'fleet']).default('serving'))
    .action(async (wanted: string) => {
      // During a rotation there are two, and whoever checks a certificate needs both.
      const roots = (await authorities()).filter(({ role }) => role.startsWith(wanted));
      const bundle = roots.map(({ pem }) => pem).join('');
      print({ ...roots[0], bundle }, () => bundle.trimEnd());
    });

  withKeyOptions(cert.command('import-ca'), "the CA's")
    .description("make your own CA, such as Uyuni's, the one that signs proxies' certificates")
    .action(async (options: KeyOptions) => {
      const imported = await callApi<CertificateView & { warnings: string[] }>(
        'PUT',
        '/authorities/serving',
        await keyFields(options),
      );
      warn(imported.warnings);
      print(
        imported,
        ({ subject }) => `Proxies' certificates now come from ${subject.replaceAll('\n', ', ')}.`,
      );
    });

  program
    .command('uyuni')
    .description('work with an Uyuni or SUSE Manager server')
    .command('connect <url>')
    .description('store its login and CA, and make it the default parent')
    .requiredOption('--user <user>', 'an administrator of its organisation')
    .requiredOption('--password-secret <name>', "the stored secret with that user's password")
    .option('--ca <file>', 'its CA: RHN-ORG-TRUSTED-SSL-CERT')
    .action(async (url: string, { ca, ...login }: { ca?: string }) => {
      const connected = await callApi<UyuniView>('PUT', '/uyuni', {
        url,
        ...login,
        ca: ca && (await readCaFile('ca', ca)),
      });
      warn(connected.warnings);
      print(connected, (view) => `Logged in to ${view.url} as ${view.user}. It is the default parent now.`);
    });
}
