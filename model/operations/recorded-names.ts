/** Activities that have another name in histories and at the workers in the field, where a name can never change. */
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
