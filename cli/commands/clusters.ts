import type { Command } from 'commander';
import { callApi } from '../../client/api';
import { startOperation } from '../../client/operations';
import type { ClusterStatus, ClusterView } from '../../model/clusters/views';
import type { Verdict } from '../../model/health/verdict';
import { segment } from '../../model/operations/routes';
import { countOf } from '../../model/values/text';
import type { Accepted } from '../../model/views';
import {
  clusterPath,
  CONFIG,
  describeComponents,
  DESTROYED,
  memberFields,
  readConfiguration,
  withMemberOptions,
} from '../cluster-options';
import { conclude, NO_WAIT, runOperation } from '../follow';
import { describeHealth, healthCell, reasonCell, warnOfUnreadable } from '../health';
import { fields, print, table, time, warn } from '../output';
import { addCredentialsCommand } from './cluster-credentials';
import { addRecoveryCommands } from './recovery';

interface Waiting {
  wait: boolean;
}

const memberPath = (name: string, node: string): string =>
  `${clusterPath(name)}/members/${segment('node', node)}`;

export function addClusterCommands(program: Command): void {
  const cluster = program.command('cluster').description("form, inspect and recover sites' clusters");

  cluster
    .command('create <name>')
    .description('make a cluster, which starts when its init node joins it')
    .requiredOption('--driver <driver>', 'swarm or kubeadm')
    .requiredOption('--init-node <node>', 'the one node that may start it, once')
    .option(...CONFIG)
    .option(...NO_WAIT)
    .action(
      async (
        name: string,
        { driver, initNode, config, wait }: Waiting & { driver: string; initNode: string; config?: string },
      ) => {
        const body = {
          name,
          driver: driver.toLowerCase(),
          initNode,
          configuration: await readConfiguration(config),
        };
        await runOperation(
          'createCluster',
          body,
          { wait },
          (made) =>
            `${made.name} is created. Add a new host with "beachhead node add ${made.initNode} --cluster ${made.name}", ` +
            `or one that is a node already with "beachhead cluster join ${made.name} ${made.initNode}".`,
        );
      },
    );

  cluster
    .command('adopt <name>')
    .description('take over a swarm that exists; its other nodes then join by themselves')
    .option('--node <node>', 'one of its managers that has joined the fleet')
    .option(...CONFIG)
    .option(...NO_WAIT)
    .action(async (name: string, { node, config, wait }: Waiting & { node?: string; config?: string }) => {
      const body = { node, configuration: await readConfiguration(config) };
      await runOperation(
        'adoptCluster',
        { name, ...body },
        { wait },
        (adopted) =>
          `${adopted.name} is adopted.${adopted.joining.length > 0 ? ` Joining now: ${adopted.joining.join(', ')}.` : ''}`,
      );
    });

  cluster
    .command('list')
    .description('list clusters, as their nodes last reported')
    .action(async () => {
      await warnOfUnreadable('cluster');
      print(await callApi<(ClusterView & Verdict)[]>('GET', '/clusters'), (clusters) =>
        table(
          ['NAME', 'DRIVER', 'STATE', 'HEALTH', 'NODES', 'SPARE MANAGERS', 'GENERATION', 'REASON'],
          clusters.map((each) => [
            each.name,
            each.driver,
            each.state,
            healthCell(each),
            each.members.length,
            each.spareManagers,
            each.generation,
            reasonCell(each),
          ]),
          'No clusters yet. Make one with "beachhead cluster create".',
        ),
      );
    });

  cluster
    .command('status <name>')
    .description("ask a cluster's nodes how it is")
    .action(async (name: string) => {
      const status = await callApi<ClusterStatus & Verdict>('GET', clusterPath(name));
      print(status, describeStatus);
      warn(
        status.warnings.filter((warning) => !status.problems.some(({ reason }) => reason.includes(warning))),
      );
    });

  cluster
    .command('set <name>')
    .description("change a cluster's configuration or its root")
    .option(...CONFIG)
    .option('--new-root', 'replace the root CA, which ends all credentials')
    .option(...NO_WAIT)
    .action(
      async (name: string, { config, newRoot, wait }: Waiting & { config?: string; newRoot?: boolean }) => {
        const body = { newRoot, configuration: await readConfiguration(config) };
        await runOperation('updateCluster', { name, ...body }, { wait }, (set) => `${set.name} is changed.`);
      },
    );

  cluster
    .command('upgrade <name>')
    .description('upgrade Kubernetes in place, one node at a time')
    .requiredOption('--to <version>', 'the version, such as 1.34.3')
    .option(...NO_WAIT)
    .action(async (name: string, { to, wait }: Waiting & { to: string }) => {
      await runOperation(
        'upgradeCluster',
        { name, version: to },
        { wait },
        (done) => `${done.name} runs Kubernetes ${done.version}.`,
      );
    });

  addMemberCommands(cluster);
  addCredentialsCommand(cluster);
  addRecoveryCommands(cluster);

  cluster
    .command('remove <name>')
    .description('forget a cluster, its root and its backups, and leave it running')
    .option('--destroy', 'also have every node archive its state and leave')
    .option(...NO_WAIT)
    .action(async (name: string, { destroy = false, wait }: Waiting & { destroy?: boolean }) => {
      await runOperation(
        'removeCluster',
        { name, destroy },
        { wait },
        (gone) => `${gone.name} is removed.${destroy ? '' : ' It is still running on its hosts.'}`,
      );
    });
}

function addMemberCommands(cluster: Command): void {
  const report = (started: Accepted, waiting: Waiting): Promise<void> =>
    conclude<'setMember'>(
      started,
      waiting,
      ({ name, node, role }) => `${node} is ${role === 'manager' ? 'a manager' : 'an agent'} of ${name}.`,
    );

  withMemberOptions(cluster.command('join <name> <node>'))
    .description('put a node of the fleet in a cluster, or change its settings there')
    .option(...NO_WAIT)
    .action(async (name: string, node: string, { wait, ...options }: Waiting) => {
      await report(await startOperation('setMember', { name, node, ...memberFields(options) }), { wait });
    });

  for (const [verb, role] of Object.entries({ promote: 'manager', demote: 'agent' })) {
    cluster
      .command(`${verb} <name> <node>`)
      .description(`make a node ${role === 'agent' ? 'an agent' : 'a manager'}, if that keeps quorum`)
      .option(...NO_WAIT)
      .action(async (name: string, node: string, waiting: Waiting) => {
        await report(await callApi('PATCH', memberPath(name, node), { role }), waiting);
      });
  }

  cluster
    .command('leave <name> <node>')
    .description('take a node out of a cluster, if that keeps quorum; it stays in the fleet')
    .option(...DESTROYED)
    .option(...NO_WAIT)
    .action(
      async (name: string, node: string, { destroyed = false, wait }: Waiting & { destroyed?: boolean }) => {
        await runOperation(
          'removeMember',
          { name, node, destroyed },
          { wait },
          (result) => `${result.node} is out of ${result.name}.`,
        );
      },
    );
}

function describeStatus(status: ClusterStatus & Verdict): string {
  const facts = fields({
    Name: status.name,
    State: status.state,
    Driver: status.driver,
    Id: status.id,
    Generation: status.generation,
    Quorum: status.quorum ? `yes; it can lose ${countOf(status.spareManagers, 'more manager')}` : 'no',
    Leader: status.leader,
    'Last backup': time(status.lastBackup) ?? 'none',
  });
  const rows = status.members.map((each) => [
    each.name,
    each.drained ? `${each.role}, drained` : each.role,
    each.state,
    each.host?.version ?? 'no answer',
    each.address,
    each.rootReplica ? 'yes' : undefined,
    time(each.host?.identity?.expiresAt),
  ]);
  const reasons = status.members.flatMap(({ name, reason, host }) =>
    [reason, describeComponents(host?.cluster)].flatMap((line) =>
      line === undefined ? [] : [`${name}: ${line}`],
    ),
  );
  const nodes = table(
    ['NODE', 'ROLE', 'STATE', 'WORKER', 'ADDRESS', 'ROOT REPLICA', 'IDENTITY EXPIRES'],
    rows,
    'No nodes yet.',
  );
  return [facts, describeHealth(status), nodes, reasons.join('\n')].filter(Boolean).join('\n\n');
}
