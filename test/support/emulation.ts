import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { runProgram } from '../../adapters/system/programs';
import { prepared } from '../../scripts/src/tools';
import { adopt } from './server';

/** The start of an arm64 program, and the mask of the bytes that count. */
const MAGIC = String.raw`\x7fELF\x02\x01\x01${String.raw`\x00`.repeat(9)}\x02\x00\xb7\x00`;
const MASK = String.raw`${String.raw`\xff`.repeat(7)}\x00${String.raw`\xff`.repeat(8)}\xfe\xff\xff\xff`;

/**
 * Makes a user namespace in which qemu runs arm64 programs, and returns the options of `nsenter` that enter it. From
 * Linux 6.7 such a namespace has a binfmt_misc of its own, so the machine's is not changed. Older kernels refuse the mount.
 */
export async function emulateArm64() {
  // Installing the package would register it for the whole machine.
  const qemu = await prepared('qemu-user', async (folder) => {
    await runProgram([
      'mmdebstrap',
      '--variant=extract',
      '--include=qemu-user',
      'trixie',
      join(folder, 'all'),
    ]);
    await runProgram(['env', '--chdir', folder, 'sh', '-ec', 'mv all/usr/bin/qemu-aarch64 .; rm -r all']);
  });
  const holder = spawn('unshare', ['--user', '--mount', 'sh', '-c', 'echo; exec sleep infinity']);
  adopt(holder);
  await once(holder.stdout, 'data');
  for (const map of ['uid_map', 'gid_map']) writeFileSync(`/proc/${holder.pid}/${map}`, '0 0 65536');

  const options = ['--target', String(holder.pid), '--user', '--mount'];
  const register = 'mount -t binfmt_misc none "$0"; printf %s "$1" >"$0/register"';
  const entry = `:arm64:M::${MAGIC}:${MASK}:${qemu}/qemu-aarch64:FP`;
  await runProgram(['nsenter', ...options, 'sh', '-ec', register, '/proc/sys/fs/binfmt_misc', entry]);
  return options;
}

/** Returns a tar file that stands in for the Dockerfile's default base: Debian 13 with its own Node. */
export async function standInBase(architecture: string, emulation: string[]) {
  // Written as a tar file, it would have device nodes, which a user namespace may not make.
  const script = `mmdebstrap --variant=apt --architectures=${architecture} --include=nodejs --skip=check/qemu trixie root
    tar -cf base.tar -C root .
    rm -r --one-file-system root`;
  const folder = await prepared(`base-${architecture}`, async (empty) => {
    await runProgram(['nsenter', ...emulation, 'env', '--chdir', empty, 'sh', '-ec', script]);
  });
  return join(folder, 'base.tar');
}
