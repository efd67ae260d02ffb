/** The start of a command line that runs a program as one of the container's users, with one capability at most. */
export function asUser(user: number, capability?: string): string[] {
  const kept = capability === undefined ? [] : [`--inh-caps=${capability}`, `--ambient-caps=${capability}`];
  return ['setpriv', `--reuid=${user}`, `--regid=${user}`, '--clear-groups', '--no-new-privs', ...kept];
}
