import type { Command } from 'commander';
import { callApi } from '../../client/api';
import { startOperation } from '../../client/operations';
import { hasCode, invalid, messageOf } from '../../model/errors';
import {
  INVITATION_DEFAULTS,
  type IssuedInvitation,
  type ListedInvitation,
  type WaitingHost,
} from '../../model/nodes/invitations';
import { segment } from '../../model/operations/routes';
import { countOf, formatTime } from '../../model/values/text';
import { HTTP_PROXY, HTTP_PROXY_SECRET, LABEL, labelsIn } from '../options';
import { output, pairs, print, table, tell, time, warn } from '../output';

const KEY = ['--key <key>', 'the key of the host that is meant, if several ask under the name'] as const;

interface InviteOptions {
  uses?: string;
  ttl?: string;
  label?: string[];
  httpProxy?: string;
  httpProxySecret?: string;
  cloudInit?: boolean;
}

type Decided = Pick<WaitingHost, 'name' | 'key'>;

export function addNodeInviting(node: Command): void {
  node
    .command('invite <name>')
    .description('print one line with which many hosts can ask to join')
    .option('--uses <count>', `how many hosts may ask (default: ${INVITATION_DEFAULTS.uses})`)
    .option('--ttl <duration>', `for how long they may ask (default: ${INVITATION_DEFAULTS.ttl})`)
    .option(LABEL[0], 'a label that each approved host gets; may be repeated', LABEL[2])
    .option(HTTP_PROXY[0], 'a plain HTTP proxy that the hosts go through, as http://[USER@]HOST:PORT')
    .option(...HTTP_PROXY_SECRET)
    .option('--cloud-init', 'print the line as user data for cloud-init')
    .action(async (name: string, { label, cloudInit, ...terms }: InviteOptions) => {
      const body = { name, ...terms, labels: labelsIn(label) };
      showInvitation(await callApi('POST', '/invitations', body), cloudInit);
    });

  node
    .command('requests')
    .description('list the invited hosts that wait for approval')
    .action(async () => {
      print(await callApi<WaitingHost[]>('GET', '/join-requests'), describeRequests);
    });

  node
    .command('approve <name...>')
    .description('let invited hosts join')
    .option(...KEY)
    .action((names: string[], { key }: { key?: string }) =>
      decideEach(
        names,
        key,
        (name) => startOperation('approveNode', { name, key }),
        'is approved, and joins within five minutes',
      ),
    );

  node
    .command('reject <name...>')
    .description('turn invited hosts away')
    .option(...KEY)
    .action((names: string[], { key }: { key?: string }) => {
      const query = key === undefined ? '' : `?key=${encodeURIComponent(key)}`;
      const reject = (name: string): Promise<Decided> =>
        callApi('DELETE', `/join-requests/${segment('name', name)}${query}`);
      return decideEach(names, key, reject, 'is rejected');
    });
}

export function addInvitationCommands(program: Command): void {
  const invitation = program.command('invitation').description('list and revoke what "node invite" made');

  invitation
    .command('list')
    .description('list invitations')
    .action(async () => {
      print(await callApi<ListedInvitation[]>('GET', '/invitations'), (invitations) =>
        table(
          ['NAME', 'STATE', 'USED', 'WAITING', 'EXPIRES', 'LABELS'],
          invitations.map(({ name, state, used, uses, waiting, expiresAt, labels }) => [
            name,
            state,
            `${used} of ${uses}`,
            waiting,
            time(expiresAt),
            pairs(labels),
          ]),
          'No invitations. Make one with "beachhead node invite NAME".',
        ),
      );
    });

  invitation
    .command('revoke <name>')
    .description('end an invitation, and turn away the hosts that still wait')
    .action(async (name: string) => {
      const path = `/invitations/${segment('name', name)}`;
      print(await callApi<{ name: string; turnedAway: string[] }>('DELETE', path), (revoked) => {
        const hosts = revoked.turnedAway.length > 0 ? ` Turned away: ${revoked.turnedAway.join(', ')}.` : '';
        return `Revoked ${revoked.name}.${hosts}`;
      });
    });
}

/** Such a host is no node yet, so an operator who looks for it in the list of nodes would not find it. */
export async function mentionWaitingHosts(): Promise<void> {
  if (output.json) return;
  const { length } = await callApi<WaitingHost[]>('GET', '/join-requests').catch(() => []);
  if (length > 0) tell(`Waiting for approval: ${countOf(length, 'host')}. See "beachhead node requests".`);
}

/** Only the line goes to standard output, so that it can be saved or piped. */
function showInvitation(invitation: IssuedInvitation, asCloudInit = false): void {
  const { name, uses, used, expiresAt, warnings, joinCommand, cloudInit } = invitation;
  warn(warnings);
  const intro = asCloudInit ? 'Give this as user data to' : 'Paste this on';
  if (!output.json) tell(`${intro} up to ${countOf(uses - used, 'host')}, until ${formatTime(expiresAt)}.\n`);
  print(invitation, () => (asCloudInit ? cloudInit.trimEnd() : joinCommand));
  if (output.json) return;
  tell('\nEach host asks under its host name, and shows in "beachhead node requests" until you approve it.');
  if (!asCloudInit) tell(`For the same line as user data, run "beachhead node invite ${name} --cloud-init".`);
}

function describeRequests(hosts: WaitingHost[]): string {
  return table(
    ['NAME', 'KEY', 'FROM', 'INTERFACES', 'INVITATION', 'ASKED'],
    hosts.map(({ name, key, address, interfaces, invitation, askedAt }) => [
      name,
      key,
      address,
      interfaces.map((each) => `${each.address} (${each.mac})`).join(', ') || undefined,
      invitation,
      time(askedAt),
    ]),
    'No host is waiting.',
  );
}

/** A name that is refused does not keep the rest of a long list from being decided. */
async function decideEach(
  names: string[],
  key: string | undefined,
  decide: (name: string) => Promise<Decided>,
  outcome: string,
): Promise<void> {
  if (key !== undefined && names.length > 1) throw invalid('key: stands for one host, so give one name');
  const hosts: Decided[] = [];
  const failures: { name: string; reason: string }[] = [];
  for (const name of new Set(names)) {
    try {
      hosts.push(await decide(name));
    } catch (error) {
      if (names.length === 1 || hasCode(error, 'Unauthorized', 'Misconfigured')) throw error;
      failures.push({ name, reason: messageOf(error) });
      process.exitCode = 1;
    }
  }
  print({ hosts, failures }, () =>
    [
      ...hosts.map((host) => `${host.name}, with the key ${host.key}, ${outcome}.`),
      ...failures.map(({ name, reason }) => `${name} is left as it was. ${reason}`),
    ].join('\n'),
  );
}
