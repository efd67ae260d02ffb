import { Argument, type Command } from 'commander';
import { callApi } from '../../client/api';
import {
  adviceAfterRevocation,
  alertsOf,
  titleOf,
  type CertificateStatus,
  type Outcome,
} from '../../model/certificates/requests';
import { countOf } from '../../model/values/text';
import { NO_WAIT, runOperation } from '../follow';
import { print, table, time, warn } from '../output';

const WORDS: Record<Outcome['state'], string> = {
  renewed: 'is renewed.',
  stored: 'is renewed on the server. A container takes it up when it next reaches the server.',
  offline: 'is not renewed: the site did not answer.',
  busy: 'is not renewed: another operation is changing the cluster.',
  failed: 'is not renewed.',
};

export function addCertificateCommands(cert: Command): void {
  cert
    .command('list')
    .description('list every certificate, when it expires and when it renews')
    .action(async () => {
      const statuses = await callApi<CertificateStatus[]>('GET', '/certificates');
      print(statuses, () =>
        table(
          ['NAME', 'ROLE', 'STATE', 'EXPIRES', 'RENEWS'],
          statuses.map((each) => [
            ...[each.name, each.role, each.oldRoot ? `${each.state}, old root` : each.state],
            ...[time(each.notAfter), each.renews ? time(each.renewsAt) : 'by hand'],
          ]),
        ),
      );
      warn(statuses.flatMap(alertsOf).map(({ text }) => text));
    });

  cert
    .command('renew [name]')
    .description(
      'renew the certificates of a node, a proxy, "gateway" or "api" now; with no name, all that are due',
    )
    .option('--role <role>', 'only this one of them, as "cert list" names it')
    .option(...NO_WAIT)
    .action(async (name: string | undefined, { role, wait }: { role?: string; wait: boolean }) => {
      await runOperation('renewCertificates', { name, role, wait }, { wait }, ({ checked, due, outcomes }) =>
        [
          ...(name === undefined ? [`${due} of ${countOf(checked, 'certificate')} were due.`] : []),
          ...outcomes.map((each) => `${titleOf(each)} ${WORDS[each.state]} ${each.reason ?? ''}`.trim()),
        ].join('\n'),
      );
    });

  cert
    .command('revoke <name>')
    .description('shut a node or a proxy out of the gateway, and keep its record')
    .option('--role <role>', 'node or proxy, if both have the name')
    .option('--reason <text>', 'to keep with the revocation')
    .option(...NO_WAIT)
    .action(async (name: string, { wait, ...options }: { wait: boolean }) => {
      await runOperation(
        'revokeCertificate',
        { name, ...options },
        { wait },
        (revoked) => `${revoked.name} is revoked. ${adviceAfterRevocation(revoked)}`,
      );
    });

  cert
    .command('rotate-ca')
    .description('replace a root: trust both, reissue, and retire the old one')
    .addArgument(new Argument('<ca>').choices(['fleet', 'serving']))
    .option(
      '--within <duration>',
      'how long to wait for offline sites before retiring the old root (default: 0s)',
    )
    .option(...NO_WAIT)
    .action(async (ca: string, { wait, within }: { wait: boolean; within?: string }) => {
      await runOperation(
        'rotateCa',
        { ca, within },
        { wait },
        ({ fingerprint }) => `The ${ca} CA is now sha256:${fingerprint}.`,
      );
    });
}
