import { existsSync } from 'node:fs';
import { copyFile, mkdir, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { BeachheadError } from '../../model/errors';
import { isRoot } from './debian-packages';
import { runProgram } from './programs';

const UNITS = '/etc/systemd/system';

export interface ServiceSettings {
  user: string;
  command: string[];
  environment: Record<string, string>;
}

export function requireSystemdAsRoot(): void {
  if (!existsSync('/run/systemd/system'))
    throw new BeachheadError(
      'Misconfigured',
      'This machine does not run systemd. Have its own service manager run "beachhead server", or use the container image.',
    );
  if (!isRoot) throw new BeachheadError('Refused', 'Only root may install a service. Run this with sudo.');
}

/** Installs a unit of the type "notify", and waits until it is ready. One that does not start is left disabled. */
export async function installService(unitFile: string, settings: ServiceSettings): Promise<string> {
  const unit = basename(unitFile);
  await mkdir(join(UNITS, `${unit}.d`), { recursive: true });
  await copyFile(unitFile, join(UNITS, unit));
  await writeFile(join(UNITS, `${unit}.d`, 'install.conf'), dropInOf(settings));
  await runProgram(['systemctl', 'daemon-reload']);
  await runProgram(['systemctl', 'enable', unit]);
  const since = `@${Math.floor(Date.now() / 1000)}`;
  try {
    await runProgram(['systemctl', 'restart', unit]);
  } catch {
    await runProgram(['systemctl', 'disable', '--now', unit]);
    const log = await runProgram([
      'journalctl',
      '--unit',
      unit,
      '--since',
      since,
      '--lines',
      '20',
      '--output',
      'cat',
    ]);
    throw new BeachheadError(
      'Misconfigured',
      `${unit} did not start, and is disabled. Its log ends:\n${log.trim()}`,
    );
  }
  return unit;
}

/** Tells systemd that this service is ready, if systemd has started it. */
export async function notifyReady(): Promise<void> {
  if (process.env.NOTIFY_SOCKET) await runProgram(['systemd-notify', '--ready']);
}

function dropInOf({ user, command, environment }: ServiceSettings): string {
  // systemd reads JSON's escapes. It expands "%" in every setting, and "$" in a command.
  const quote = (text: string): string => JSON.stringify(text).replaceAll('%', '%%');
  return [
    '[Service]',
    `User=${user}`,
    ...Object.entries(environment).map(([name, value]) => `Environment=${quote(`${name}=${value}`)}`),
    'ExecStart=',
    `ExecStart=${command.map((word) => quote(word).replaceAll('$', '$$$$')).join(' ')}\n`,
  ].join('\n');
}
