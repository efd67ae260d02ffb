/** Whether to offer a recovery. The server decides again when it plans one, in model/clusters/recovery.ts. */
import type { ClusterStatus } from '../../../../model/clusters/views';
import { formatDuration, millisecondsOf, SECOND } from '../../../../model/values/quantities';
import type { Action } from '../forms/action';

export function needsRecovery({ state, members }: ClusterStatus): boolean {
  const managers = members.filter(({ role, online }) => role === 'manager' && online);
  const isStranded =
    managers.length > 0 && managers.every(({ moved }) => moved?.to !== undefined && !moved.rejoins);
  return state === 'no-quorum' || state === 'recovering' || isStranded;
}

/** The recovery that the server would plan now, or why it would refuse. */
export function recoveryOf(cluster: ClusterStatus): Action | string {
  const { name, id, state, members, configuration, lastBackup } = cluster;
  const managers = members.filter(({ role }) => role === 'manager');
  const reports = managers.flatMap(({ host }) => host?.cluster ?? []);
  if (!managers.some(({ online }) => online))
    return 'No manager answers, so there is none to recover on. Bring one back, or replace its host.';

  const needed = millisecondsOf(String(configuration.recoverAfter));
  const shortest = Math.min(...reports.flatMap(({ leaderlessFor }) => leaderlessFor ?? []));
  if (state !== 'recovering' && shortest < needed)
    return `It may still get quorum back by itself. A recovery can be planned in ${formatDuration(needed - shortest + SECOND)}.`;

  const hasSurvivor = reports.some(({ held }) => held?.clusterId === id);
  if (!hasSurvivor && lastBackup === undefined)
    return 'No manager that answers has its state, and it has no backup. Bring back a manager that has.';

  const lost = managers.filter((each) => !each.online && each.id !== undefined).map((each) => each.name);
  return {
    id: 'recover',
    label: 'Plan a recovery',
    title: `Plan a recovery of ${name}`,
    about: [
      lost.length > 0 && `It gives up ${lost.join(', ')} as lost.`,
      !hasSurvivor && 'No manager that answers has its state, so it starts from the newest backup.',
      'Nothing changes until you have approved the plan.',
    ]
      .filter(Boolean)
      .join(' '),
    requests: [
      {
        route: 'POST /clusters/:name/recovery',
        input: { name, lost, fromBackup: hasSurvivor ? undefined : 'latest' },
        words: [
          'cluster',
          'recover',
          name,
          ...(lost.length > 0 ? ['--lost', lost.join()] : []),
          ...(hasSurvivor ? [] : ['--from-backup', 'latest']),
        ],
      },
    ],
  };
}
