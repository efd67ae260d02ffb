import { findOnPath, isExecutable, runProgram } from './programs';
import { say } from './progress';

/** Programs, by name or by path, each with the Debian package that has it. */
export type Packages = Record<string, string>;

export const isRoot = process.getuid?.() === 0;

function missingOf(packages: Packages): [program: string, debianPackage: string][] {
  return Object.entries(packages).filter(
    ([program]) => !(program.startsWith('/') ? isExecutable(program) : findOnPath(program)),
  );
}

/** Why `installMissing` would fail, if it would. */
export function obstacleToInstalling(packages: Packages): string | undefined {
  const missing = missingOf(packages).map(([program]) => program);
  if (missing.length === 0 || (isRoot && findOnPath('apt-get'))) return undefined;
  return `it needs ${missing.join(', ')}, which only root on Debian or Ubuntu can install by itself`;
}

export async function installMissing(packages: Packages): Promise<void> {
  const obstacle = obstacleToInstalling(packages);
  if (obstacle !== undefined) throw new Error(`Cannot go on: ${obstacle}.`);
  const names = [...new Set(missingOf(packages).map(([, name]) => name))];
  if (names.length === 0) return;
  say(`Installing with apt-get: ${names.join(', ')}`);
  // Without the timeout, apt fails at once while an unattended upgrade holds its lock.
  const apt = ['env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', '-qy', '-o', 'DPkg::Lock::Timeout=300'];
  await runProgram([...apt, 'update']);
  await runProgram([...apt, 'install', '--no-install-recommends', ...names]);
  // Debian 13 has the docker command in a package of its own.
  if ('docker' in packages && !findOnPath('docker')) await runProgram([...apt, 'install', 'docker-cli']);
}
