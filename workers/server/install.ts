/** `beachhead server install`: has systemd run the server that the same command line would have run. */
import { join, resolve } from 'node:path';
import { CLI, ROOT } from '../../adapters/system/installation';
import { runProgram } from '../../adapters/system/programs';
import { installService, requireSystemdAsRoot } from '../../adapters/system/systemd';
import { invalid } from '../../model/errors';
import { dataDirectoryIn } from '../../model/fleet/local-server';
import { SETTING_VARIABLES } from '../../model/settings';
import { quoted } from '../../model/values/text';

export interface InstalledServer {
  unit: string;
  user: string;
  data: string;
}

type Flags = Partial<Record<'data' | 'settings' | 'listen' | 'gateway' | 'advertise', string>>;

/** Under sudo the server runs as the one who typed the command, whose CLI then finds it and whose fleet it keeps. */
export async function installServer(
  flags: Flags,
  account = process.env.SUDO_USER ?? 'root',
): Promise<InstalledServer> {
  requireSystemdAsRoot();
  const entry = await runProgram(['getent', 'passwd', '--', account]).catch(() => {
    throw invalid(`user: this machine has no account ${quoted(account)}`);
  });
  const [user = '', , , , , home = ''] = entry.split(':');
  const data = resolve(flags.data ?? dataDirectoryIn(process.env, home));
  const given = { ...flags, data, settings: flags.settings && resolve(flags.settings) };
  const words = Object.entries(given).flatMap(([name, value]) => (value ? [`--${name}`, value] : []));
  const environment = Object.fromEntries(
    ['PATH', ...SETTING_VARIABLES.keys()].flatMap((name) => {
      const value = process.env[name];
      return value ? [[name, value]] : [];
    }),
  );
  const command = [process.execPath, CLI, 'server', ...words];
  const unit = await installService(join(ROOT, 'infra', 'beachhead.service'), { user, command, environment });
  return { unit, user, data };
}
