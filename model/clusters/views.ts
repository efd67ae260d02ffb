/** What the API answers about clusters. These are public: fields are only ever added. */

import { z } from 'zod';
import { hostReport, type HostReport } from '../sites/engine';
import { millisecondsOf } from '../values/quantities';
import { formatTime } from '../values/text';
import { backupRecord, type Backup } from './backups';
import { driverName, DRIVERS } from './drivers';
import { moveView, viewOfMove, type MoveView } from './moves';
import { quorumOf, quorateManagerOf } from './quorum';
import { canAutoEnrol, unmanagedAmong } from './reconcile-tasks';
import { memberRole, type ClusterRecord, type Member } from './record';
import { quorumStatus, type MemberReport, type Peer, type Reports } from './reports';

const memberView = z.object({
  name: z.string(),
  role: memberRole,
  state: z.enum(['joining', 'member', 'down', 'lost', 'rejected']),
  online: z.boolean().describe('Whether its worker answers'),
  id: z.string().optional(),
  address: z.string().optional(),
  leader: z.boolean(),
  drained: z.boolean().optional(),
  rootReplica: z.boolean(),
  reason: z.string().optional(),
  moved: moveView.optional().describe('Its host no longer has the address by which the cluster knows it'),
  host: hostReport.optional().describe("The node's own status"),
});

type MemberView = z.output<typeof memberView>;

export const clusterView = quorumStatus.extend({
  name: z.string(),
  driver: driverName,
  state: z.enum(['forming', 'healthy', 'degraded', 'no-quorum', 'unreachable', 'recovering']),
  id: z.string().optional(),
  initNode: z.string(),
  generation: z.int(),
  members: z.array(memberView),
  configuration: z.record(z.string(), z.unknown()),
  warnings: z.array(z.string()),
});

export type ClusterView = z.output<typeof clusterView>;

export const clusterStatus = clusterView.extend({ lastBackup: z.string().optional() });
export type ClusterStatus = z.output<typeof clusterStatus>;

export const backupView = backupRecord.omit({ format: true, memberIds: true }).extend({ node: z.string() });
export type BackupView = z.output<typeof backupView>;

export const credentialsView = z.object({
  ca: z.string(),
  certificate: z.string(),
  key: z.string(),
  expiresAt: z.string(),
  endpoints: z.array(z.object({ node: z.string(), url: z.string() })).describe("Swarm's controllers"),
  kubeconfig: z.string().optional().describe('For kubeadm: all of this as one file'),
  tunnel: z
    .object({ nodes: z.array(z.string()), port: z.int() })
    .optional()
    .describe('If asked for: the managers that a tunnel may go to, and their port'),
});

export type CredentialsView = z.output<typeof credentialsView>;

export function viewOfCluster(
  record: ClusterRecord,
  reports: Reports,
  manager = quorateManagerOf(record, reports),
): ClusterView {
  const { name, driver, id, initNode, generation, configuration } = record;
  const peers = manager?.peers;
  const members = record.members.map((each) =>
    viewOfMember(each, reports.get(each.name), peers, viewOfMove(record, each, reports)),
  );
  const found = quorumOf(peers ?? []);
  const leader = members.find((each) => each.leader)?.name ?? found.leader;
  const state = stateOf(record, members, found.quorum);
  const unmanaged = unmanagedAmong(record, peers ?? []).map((each) => describeUnmanaged(record, each));
  return {
    name,
    driver,
    state,
    id,
    initNode,
    generation,
    ...found,
    leader,
    members,
    configuration,
    warnings: [
      ...members.flatMap(({ moved }) => moved?.advice ?? []),
      ...adviceOn(record, state),
      ...unmanaged,
    ],
  };
}

export function statusOfCluster(
  record: ClusterRecord,
  hosts: ReadonlyMap<string, HostReport>,
  newest: Backup | undefined,
  now: number,
): ClusterStatus {
  const view = viewOfCluster(
    record,
    new Map([...hosts].map(([name, { cluster }]) => [name, cluster ?? { followed: 0 }])),
  );
  return {
    ...view,
    members: view.members.map((each) => ({ ...each, host: hosts.get(each.name) })),
    lastBackup: newest?.takenAt,
    warnings: [...view.warnings, ...overdueBackup(record, newest, now)],
  };
}

export function viewOfBackup(backup: Backup): BackupView {
  return backupView.parse(backup);
}

export function describeUnmanaged({ driver }: ClusterRecord, peer: Peer): string {
  if (!DRIVERS[driver].enrolsUnmanagedNodes)
    return `${peer.hostname} is in the cluster and not in its record, so it is not upgraded or recovered.`;
  const start = `${peer.hostname} (${peer.id}) is in the swarm and not in the fleet`;
  if (canAutoEnrol(peer)) return `${start} yet. "beachhead operation list" shows how its join goes.`;
  return `${start}, and is ${peer.ready ? 'drained' : 'down'}, so no service can reach it. Join it with "beachhead node add NAME --cluster".`;
}

/** Warns of an old backup, because a failed scheduled backup is reported nowhere else. */
function overdueBackup({ configuration }: ClusterRecord, newest: Backup | undefined, now: number): string[] {
  const every = millisecondsOf(configuration.backup.every);
  if (!newest || every === 0 || now - Date.parse(newest.takenAt) < 3 * every) return [];
  return [
    `The newest backup is from ${formatTime(newest.takenAt)}. Run "beachhead cluster backup" to see why.`,
  ];
}

function viewOfMember(
  member: Member,
  report: MemberReport | undefined,
  peers: Peer[] | undefined,
  moved: MoveView | undefined,
): MemberView {
  const { name, role, id, address, rootReplica, refusal } = member;
  const listed = peers?.find((each) => each.id === id);
  const unhealthy = report?.components?.some(({ healthy }) => !healthy);
  const absent =
    moved !== undefined ||
    unhealthy ||
    (peers ? !listed?.ready || listed.vote === 'unreachable' : report?.held?.id !== id);
  const state = (
    {
      pending: refusal === undefined ? 'joining' : 'rejected',
      stale: 'lost',
      settled: absent ? 'down' : 'member',
    } as const
  )[member.state];
  return {
    name,
    role,
    state,
    online: report !== undefined,
    id,
    address,
    rootReplica,
    leader: listed?.vote === 'leader',
    drained: listed?.drained,
    reason: refusal ?? report?.trouble,
    moved,
  };
}

function stateOf(
  { id, recovering }: ClusterRecord,
  members: MemberView[],
  quorum: boolean,
): ClusterView['state'] {
  if (id === undefined) return 'forming';
  if (recovering) return 'recovering';
  if (quorum) return members.every(({ state }) => state === 'member') ? 'healthy' : 'degraded';
  return members.some(({ role, online }) => role === 'manager' && online) ? 'no-quorum' : 'unreachable';
}

function adviceOn({ name, initNode }: ClusterRecord, state: ClusterView['state']): string[] {
  const advice: Partial<Record<typeof state, string>> = {
    forming: `It starts when ${initNode} joins it.`,
    recovering: `A recovery is under way. If "beachhead operation list" shows none, run "beachhead cluster recover ${name}" again.`,
    'no-quorum': `See what a recovery would do with "beachhead cluster recover ${name} --dry-run".`,
    unreachable: 'No manager answers. The cluster may be well, behind a link that is down.',
  };
  return advice[state] === undefined ? [] : [advice[state]];
}
