/** Commands that work on this machine, not through the API. They load their parts only when they run. */
import { Option, type Command } from 'commander';
import type { DataDirectory } from '../../adapters/system/data-directory';
import type { Settings } from '../../model/settings';
import type { ServerInfo } from '../../workers/server';
import { keyToDecrypt, keyToEncrypt, type BackupKeyOptions } from '../backup-keys';
import { collect } from '../options';
import { fields, output, print, warn } from '../output';
import { addBackupNowCommand, addResumeCommand } from './restoring';

interface ServerOptions {
  data?: string;
  settings?: string;
  listen?: string;
  gateway?: string;
  advertise?: string;
}

export function addHostCommands(program: Command): void {
  const server = program
    .command('server')
    .description('run the API, the control worker and the gateway')
    .option('--data <dir>', 'the data directory (default: BEACHHEAD_DATA, or ~/.local/share/beachhead)')
    .option('--settings <file>', 'the settings file (default: settings.yaml in the data directory)')
    .option(
      '--listen <host:port>',
      'where the API listens (default: 127.0.0.1:7480); off loopback it uses TLS',
    )
    .option('--gateway <host:port>', 'where the gateway listens (default: 0.0.0.0:7443)')
    .option('--advertise <host:port>', 'where sites reach the gateway; separate several with commas')
    .action(async (options: ServerOptions) => {
      const stop = (await import('../../adapters/system/waiting.js')).terminationSignal();
      const { data, settings } = await dataAndSettingsOf(options);
      const { runServer } = await import('../../workers/server/index.js');
      await runServer(data, settings, stop, (info) => {
        print(info, describeServer);
        // With --json, standard output holds exactly one value. A later failure must not print a second.
        output.json = false;
      }).finally(() => {
        // A Temporal worker that was too busy to drain in time leaves a thread running.
        setTimeout(() => process.exit(), 1000).unref();
      });
    });

  server
    .command('install')
    .description('have systemd run the server, with the same flags, now and after every reboot')
    .option('--user <name>', 'the account to run it as (default: the one that ran sudo, or root)')
    .action(async ({ user: account }: { user?: string }) => {
      await dataAndSettingsOf(server.opts());
      const { installServer } = await import('../../workers/server/install.js');
      print(
        await installServer(server.opts(), account),
        ({ unit, user, data }) =>
          `Beachhead runs as ${user}, with its data in ${data}, and starts at each boot.\n` +
          `Its addresses are in its log: journalctl --unit ${unit}\n` +
          `Back it up with "beachhead server backup FILE": nothing in the store opens without ${data}/master.key.`,
      );
    });

  addResumeCommand(server);

  const passphraseFile = new Option(
    '--passphrase-file <file>',
    'a file with the passphrase, or - for standard input (default: ask at the terminal)',
  ).conflicts(['recipient', 'identity']);
  const unencrypted = (help: string): Option =>
    new Option('--unencrypted', help).conflicts(['passphraseFile', 'recipient', 'identity']);

  server
    .command('backup <file>')
    .description('write the store and the master key into one encrypted file; the server may be running')
    .addOption(passphraseFile)
    .option('--recipient <key>', 'encrypt to this age public key instead; may be repeated', collect)
    .addOption(unencrypted('write the master key in the clear'))
    .action(async (file: string, options: BackupKeyOptions) => {
      const { data, settings } = await dataAndSettingsOf(server.opts());
      const { backUpServer } = await import('../../workers/server/backup.js');
      const taken = await backUpServer(data, settings, file, () => keyToEncrypt(options));
      warn(taken.warnings);
      print(taken, ({ objects, store }) => `Wrote ${objects} objects of ${store} into ${file}.`);
    });

  addBackupNowCommand(server);

  server
    .command('restore <file>')
    .description('fill the empty store that the settings name from a backup')
    .option('--only <key...>', "restore just these damaged or missing records, into the fleet's live store")
    .addOption(passphraseFile)
    .option('--identity <file>', "a file with a recipient's secret key, or - for standard input")
    .addOption(unencrypted('expect a file that is not encrypted'))
    .action(async (file: string, { only, ...options }: BackupKeyOptions & { only?: string[] }) => {
      const { data, settings } = await dataAndSettingsOf(server.opts());
      const { restoreRecords, restoreServer } = await import('../../workers/server/backup.js');
      const key = await keyToDecrypt(file, options);
      if (only) {
        const result = await restoreRecords(data, settings, { file, key, only });
        warn(result.warnings);
        print(result, describeRestored);
        return;
      }
      const restored = await restoreServer(data, settings, file, key);
      warn(restored.warnings);
      print(restored, ({ objects, store }) => `Restored ${objects} objects into ${store}. Start the server.`);
    });

  program
    .command('uninstall')
    .description(
      "remove Beachhead's containers, volumes, images and firewall rules from this host; needs no server",
    )
    .option('--keep-images', 'leave the images, so that joining again downloads nothing')
    .action(async ({ keepImages = false }: { keepImages?: boolean }) => {
      const { uninstallHere } = await import('../../workers/node/uninstall.js');
      const removed = await uninstallHere({ keepImages });
      print(
        { removed },
        () => removed.map((each) => `Removed ${each}`).join('\n') || 'Nothing of Beachhead is on this host.',
      );
    });
}

async function dataAndSettingsOf({
  data: folder,
  settings: file,
  ...flags
}: ServerOptions): Promise<{ data: DataDirectory; settings: Settings }> {
  const data = new (await import('../../adapters/system/data-directory.js')).DataDirectory(folder);
  const { loadSettings } = await import('../../adapters/formats/settings-file.js');
  const sources = { file: file ?? data.file('settings.yaml'), fileRequired: file !== undefined };
  return { data, settings: await loadSettings({ ...sources, environment: process.env, flags }) };
}

function describeRestored({ restored, unchanged }: Record<'restored' | 'unchanged', string[]>): string {
  return [
    ...restored.map((key) => `Restored ${key}`),
    ...unchanged.map((key) => `${key} is as in the backup already.`),
  ].join('\n');
}

function describeServer(info: ServerInfo): string {
  const details = fields({
    'Web page and API': info.api,
    'Temporal UI': info.temporalUi,
    Temporal: info.temporal,
    Gateway: info.gateway.join(', '),
    Store: info.store,
    'API token': info.tokenFile,
    'Fleet CA': `sha256:${info.fleetCa}`,
  });
  const founded = `\n\nThis is a new fleet. Back it up with "beachhead server backup FILE": nothing in the store opens without ${info.data}/master.key.`;
  return `Beachhead is ready.\n\n${details}${info.firstStart ? founded : ''}`;
}
