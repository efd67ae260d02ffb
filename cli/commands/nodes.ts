import type { Command } from 'commander';
import { callApi, send } from '../../client/api';
import { startOperation } from '../../client/operations';
import type { MemberStatus } from '../../model/clusters/reports';
import { BeachheadError, hasCode } from '../../model/errors';
import type { UplinkFields } from '../../model/fleet/addresses';
import type { AccessFields } from '../../model/nodes/access';
import { segment } from '../../model/operations/routes';
import { problemsIn } from '../../model/sites/uplinks';
import { countOf, formatBytes, formatTime } from '../../model/values/text';
import type { CertificateView, JoinLineView, NodeStatus, NodeView } from '../../model/views';
import { describeComponents, DESTROYED, memberFields, withMemberOptions } from '../cluster-options';
import { NO_WAIT, resultOf, runOperation } from '../follow';
import { describeHealth, healthCell, reasonCell } from '../health';
import {
  HTTP_PROXY,
  HTTP_PROXY_SECRET,
  LABEL,
  labelsIn,
  LINK_LIMITS,
  unsetFields,
  unsetOption,
} from '../options';
import { fields, output, pairs, print, table, tell, time, warn } from '../output';
import { addNodeInviting, mentionWaitingHosts } from './invitations';
import { addNodeLogs } from './node-logs';
import { addNodeRun } from './node-run';
import { addNodeTunnel } from './node-tunnel';
import { addNodeAdoption, reportUnknown } from './restoring';

const UNSETTABLE = { ...LINK_LIMITS, 'http-proxy': { httpProxy: null } };

type Extras = UplinkFields & AccessFields;

const pathOf = (name: string): string => `/nodes/${segment('name', name)}`;

export function addNodeCommands(program: Command): void {
  const node = program.command('node').description('join, inspect and remove hosts');

  const add = node
    .command('add <name>')
    .description('print the line that joins a host')
    .option(
      '--ttl <duration>',
      'how long each secret lasts, such as 14d for a host being shipped (default: 1h)',
    )
    .option('--attempts <count>', 'how many secrets to issue before giving up (default: 5)')
    .option('--replace', 'for a rebuilt, dead or stolen host: revoke it, and move its proxies to the new one')
    .option('--engine <url>', 'ssh://USER@HOST or tcp://HOST: the server starts the worker there itself')
    .option('--engine-secret <name>', "the stored secret with the engine's credentials")
    .option(...HTTP_PROXY)
    .option(...HTTP_PROXY_SECRET)
    .option('--cluster <name>', 'the cluster that it is to be in');
  withMemberOptions(add).action(async (name: string, options: { engine?: string; role?: string }) => {
    showInvitation(await startOperation('join', { name, ...memberFields(options) }), options.engine);
  });

  node
    .command('token <name>')
    .description('print the current line, starting the join again if it has ended')
    .action(async (name: string) => {
      showInvitation(await callApi('POST', `${pathOf(name)}/token`));
    });

  node
    .command('wait <name>')
    .description("follow a node's join to its end")
    .action(async (name: string) => {
      await awaitJoin(name);
      print(await callApi<NodeView>('GET', pathOf(name)), (view) => `${view.name} is ${view.state}.`);
    });

  addNodeInviting(node);

  node
    .command('list')
    .description('list nodes')
    .action(async () => {
      const [unknown] = await Promise.all([reportUnknown('node'), mentionWaitingHosts()]);
      print(await callApi<NodeView[]>('GET', '/nodes'), (nodes) =>
        table(
          ['NAME', 'STATE', 'HEALTH', 'LAST CONTACT', 'ADDRESS', 'VERSION', 'REASON'],
          [
            ...nodes.map((each) => [
              each.name,
              each.state,
              healthCell(each),
              time(each.lastContact),
              each.address,
              each.version,
              reasonCell(each),
            ]),
            ...unknown.map((each) => [
              each.name,
              'unknown',
              'unknown',
              time(each.lastContact),
              undefined,
              undefined,
              undefined,
            ]),
          ],
          'No nodes yet. Add one with "beachhead node add NAME".',
        ),
      );
    });

  node
    .command('set <name>')
    .description(
      "change a node's labels, its HTTP proxy, its access, and what its upgrades may take of its link",
    )
    .option(...LABEL)
    .option('--access <on|off>', 'whether admins may use "node run" and "node tunnel" on it (default: off)')
    .option('--bandwidth <rate>', 'the most that fetching images may take, such as 2Mbit')
    .option('--window <hours>', 'when it may be upgraded, such as "22:00-05:00 Europe/Berlin"')
    .option(...HTTP_PROXY)
    .option(...HTTP_PROXY_SECRET)
    .option(...unsetOption(UNSETTABLE))
    .action(async (name: string, { label, unset, ...settings }: { label?: string[]; unset?: string[] }) => {
      const body = {
        ...unsetFields(UNSETTABLE, unset),
        ...settings,
        labels: labelsIn(label),
      };
      print(await callApi<NodeView & Extras>('PATCH', pathOf(name), body), (view) =>
        fields({ Name: view.name, ...settingsOf(view) }),
      );
      if ('httpProxy' in body && !output.json)
        tell(
          `\n${name} tries this at its next check-in. "beachhead node status ${name}" then shows the outcome.`,
        );
    });

  node
    .command('status <name>')
    .description('ask a node what it runs')
    .action(async (name: string) => {
      print(await callApi<NodeStatus & Extras>('GET', `${pathOf(name)}/status`), describeStatus);
    });

  node
    .command('certs <name>')
    .description('list the certificates of a node and its proxies')
    .action(async (name: string) => {
      print(await callApi<CertificateView[]>('GET', `${pathOf(name)}/certificates`), (certificates) =>
        table(
          ['ROLE', 'SUBJECT', 'EXPIRES', 'SHA-256'],
          certificates.map((each) => [each.role, each.subject, time(each.notAfter), each.fingerprint]),
        ),
      );
    });

  node
    .command('images <name>')
    .description("list Beachhead's images on a node")
    .action(async (name: string) => {
      const { host, state } = await callApi<NodeStatus>('GET', `${pathOf(name)}/status`);
      if (!host)
        throw new BeachheadError('Unavailable', `${name} is ${state}, so it cannot say which images it has.`);
      print(host.images, (images) =>
        table(
          ['ROLE', 'IMAGE', 'SIZE'],
          images.map((each) => [each.role, each.reference, formatBytes(each.size)]),
        ),
      );
    });

  addNodeLogs(node);

  node
    .command('support <name>')
    .description("save a node's status, operations and logs, with secrets removed")
    .option('-o, --output <file>', 'where to save them (default: NAME-support.tar.gz)')
    .action(async (name: string, { output: file = `${name}-support.tar.gz` }: { output?: string }) => {
      const bundle = await send('GET', `${pathOf(name)}/support`);
      await (await import('../../adapters/system/files.js')).writeAtomically(file, bundle);
      print(
        { file },
        () => `Saved ${file}. It names hosts and addresses, so look through it before you send it.`,
      );
    });

  addNodeRun(node);
  addNodeTunnel(node);
  addNodeAdoption(node);

  node
    .command('remove <name>')
    .description('revoke and forget a node, online or not')
    .option(...DESTROYED)
    .option(...NO_WAIT)
    .action(async (name: string, options: { wait: boolean; destroyed?: boolean }) => {
      await runOperation(
        'removeNode',
        { name, destroyed: options.destroyed },
        options,
        (result) => `${result.name} is removed. To clear the host itself, run "beachhead uninstall" there.`,
      );
    });
}

/** Only the join command goes to standard output, so that it can be piped to the host. */
function showInvitation(invitation: JoinLineView, engine?: string): void {
  const { name, expiresAt, warnings, joinCommand } = invitation;
  warn(warnings);
  if (!output.json) {
    const intro = engine
      ? `The server is starting the worker on ${engine}. Should that fail, paste`
      : 'Paste';
    tell(`${intro} this on ${name}. It works once, until ${formatTime(expiresAt)}.\n`);
  }
  print(invitation, () => joinCommand);
  if (!output.json) tell(`\nFollow the join with "beachhead node wait ${name}".`);
}

async function awaitJoin(name: string): Promise<void> {
  const { operation, joinedAt, failure } = await callApi<NodeView>('GET', pathOf(name));
  try {
    await resultOf(operation.id);
  } catch (error) {
    // Histories expire, and then the record is all that is left of the join.
    if (output.operationFailed || !hasCode(error, 'NotFound')) throw error;
    if (failure === undefined && joinedAt !== undefined) return;
    throw new BeachheadError(
      'JoinGaveUp',
      failure ?? `The join is gone. Run "beachhead node token ${name}".`,
    );
  }
}

function describeStatus({ host, ...status }: NodeStatus & Extras): string {
  const facts = fields({
    Name: status.name,
    State: status.state,
    Joined: time(status.joinedAt),
    'Last contact': time(status.lastContact),
    Address: status.address,
    'Host name': host?.hostname,
    Worker: host?.version ?? status.version,
    Image: status.image,
    ...settingsOf(status),
    ...uplinkOf(status),
    Engine: host && [host.engineKind, host.engine, host.architecture].filter(Boolean).join(' '),
    'Identity expires': time(host?.identity?.expiresAt),
    Cluster: host?.cluster && describeMembership(host.cluster),
    Kubernetes: describeComponents(host?.cluster),
    Proxies: status.proxies.join(', '),
    'Last join failed': status.failure,
  });
  const rows = host?.containers.map((each) => [each.name, each.status, each.image]);
  return [facts, describeHealth(status), rows && table(['CONTAINER', 'STATUS', 'IMAGE'], rows)]
    .filter(Boolean)
    .join('\n\n');
}

function settingsOf({
  labels,
  bandwidth,
  window,
  httpProxy,
  access,
  hostRefusesAccess,
}: NodeView & Extras): Record<string, string | undefined> {
  return {
    Labels: pairs(labels),
    Bandwidth: bandwidth,
    Window: window,
    'HTTP proxy': httpProxy === null ? 'none' : httpProxy,
    Access: hostRefusesAccess ? 'refused by the host' : access,
  };
}

function uplinkOf({ uplink }: UplinkFields): Record<string, string | undefined> {
  if (!uplink) return {};
  const { address, httpProxy } = uplink;
  return {
    Gateway: `${address}, ${httpProxy === undefined ? 'directly' : `through ${httpProxy}`}`,
    'Failed its proof': problemsIn(uplink).join(' '),
  };
}

function describeMembership({
  name,
  role,
  generation,
  quorum,
  leader,
  spareManagers = 0,
}: MemberStatus): string {
  const health = quorum
    ? `led by ${leader ?? ''}, and can lose ${countOf(spareManagers, 'more manager')}`
    : quorum === false
      ? 'with no quorum'
      : 'with quorum unknown';
  return `${name}, ${role === undefined ? 'not joined' : `as ${role}`}; generation ${generation}, ${health}`;
}
