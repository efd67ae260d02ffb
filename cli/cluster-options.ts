import type { Command } from 'commander';
import type { MemberStatus } from '../model/clusters/reports';
import { MAX_BYTES } from '../model/limits';
import { segment } from '../model/operations/routes';
import { collect, readLimited } from './options';

/** The options that say what a node is in its cluster, and the reading of a cluster's configuration. */

export const clusterPath = (name: string): string => `/clusters/${segment('name', name)}`;

export const CONFIG = [
  '--config <file>',
  "the cluster's configuration in YAML; for kubeadm, its own file",
] as const;

export const DESTROYED = ['--destroyed', 'the host of this lost manager will never run again'] as const;

export function withMemberOptions(command: Command): Command {
  return command
    .option('--role <role>', 'manager or agent (default: manager for the init node, and otherwise agent)')
    .option('--advertise <address>', 'the address at which the other nodes reach it (default: detected)')
    .option('--san <name>', "a further name for a manager's controller; may be repeated", collect)
    .option(
      '--certificate-secret <name>',
      "the stored secret with your own certificate and key for a manager's controller",
    )
    .option('--drain', 'give it no workloads')
    .option('--no-drain', 'give it workloads again')
    .option(
      '--leave-other-cluster',
      'if it is in a cluster that Beachhead did not make, archive that and leave',
    );
}

/** The API's fields for those options, and any others as they are. */
export function memberFields({ san, role, ...rest }: { san?: string[]; role?: string }): object {
  return { ...rest, sans: san, role: role?.toLowerCase() };
}

export async function readConfiguration(path: string | undefined): Promise<object | undefined> {
  if (path === undefined) return undefined;
  const { readClusterFile } = await import('../adapters/formats/cluster-file.js');
  return readClusterFile(await readLimited('config', path, MAX_BYTES.clusterConfiguration), path);
}

export function describeComponents(status: MemberStatus | undefined): string | undefined {
  return status?.components
    ?.map(({ name, version, healthy }) =>
      [name, version, healthy ? 'is well' : 'is NOT well'].filter(Boolean).join(' '),
    )
    .join(', ');
}
