/**
 * Activities whose name in the code differs from the name in workflow histories and in deployed workers. The recorded
 * name can never change, or old histories would not replay and old workers would not find the activity.
 */
const RECORDED_NAMES: Partial<Record<string, string>> = {
  applyRoleConfiguration: 'equipMember',
  confirmMember: 'seatMember',
  followOperation: 'awaitRest',
  removeVoter: 'unseatMember',
  runBootstrapTask: 'sendEnvoy',
  shareBackup: 'lendBackup',
  shareClusterRoot: 'lendClusterRoot',
  shareSecret: 'lendSecret',
};

export function recordedNameOf(activity: string): string {
  return RECORDED_NAMES[activity] ?? activity;
}

export function underRecordedNames(activities: object): object {
  return Object.fromEntries(
    Object.entries(activities).map(([name, activity]) => [recordedNameOf(name), activity]),
  );
}
