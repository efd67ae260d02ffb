/** Runs sshd for Salt SSH. If it cannot, the proxy says so and goes on serving packages. */
import { writeFile } from 'node:fs/promises';
import type { Log } from '../../adapters/system/log';
import { isTcpPortFree } from '../../adapters/system/ports';
import { runProgram } from '../../adapters/system/programs';
import { SupervisedChild } from '../../adapters/system/supervised-child';
import { pause } from '../../adapters/system/waiting';
import { messageOf } from '../../model/errors';
import { barePublicKey } from '../../model/proxies/ssh-keys';
import { HOUR, SECOND } from '../../model/values/quantities';
import type { SshSettings } from '../configuration';
import { FILES, SSH_FILES, USERS } from '../layout';
import { handOver } from '../runtime-directories';
import { asUser } from '../users';
import { sshFiles, type SshSurroundings } from './files';

/** Since it is not root, this sshd cannot log anybody in as another user. */
const SSHD = [
  ...asUser(USERS.ssh, '+net_bind_service'),
  '/usr/sbin/sshd',
  '-e',
  '-f',
  SSH_FILES.serverConfig,
];

export async function runSsh(
  settings: SshSettings,
  surroundings: SshSurroundings,
  log: Log,
  stop: AbortSignal,
): Promise<void> {
  const report = (problem: string): Promise<void> => {
    log.warn(`Salt SSH: ${problem}`);
    return writeFile(FILES.sshFault, `Salt SSH: ${problem}`);
  };
  for (const [path, content] of Object.entries(sshFiles(settings, surroundings)))
    await handOver(path, content, USERS.ssh);
  const badKey = await faultOfKeys(settings);
  if (badKey !== undefined) return report(`${badKey} Get the proxy's configuration from Uyuni again.`);

  if (!(await isTcpPortFree(settings.port))) {
    await report(
      `port ${settings.port} is in use. Stop what has it ("ss -ltnp" names it), or choose another.`,
    );
    while (!stop.aborted && !(await isTcpPortFree(settings.port))) await pause(2 * SECOND, stop);
    await writeFile(FILES.sshFault, '');
  }
  const sshd = new SupervisedChild([...SSHD, '-D'], log, { name: 'sshd', onLine: log.info.bind(log) });
  while (!stop.aborted) await pause(HOUR, stop);
  return sshd.stop('SIGTERM', SECOND);
}

async function faultOfKeys({ authorised }: SshSettings): Promise<string | undefined> {
  if (!authorised.some(barePublicKey)) return 'server_ssh_key_pub in ssh.yaml is not a public key.';
  return runProgram([...SSHD, '-t']).then(
    () => undefined,
    (error: unknown) =>
      `server_ssh_push in ssh.yaml is not an unencrypted private key (${messageOf(error)}).`,
  );
}
