/** Collects what mgrpxy keeps of a stock proxy, on this machine or over SSH. */
import { spawn } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { invalid } from '../../model/errors';
import { MAX_BYTES } from '../../model/limits';
import { printable } from '../../model/values/text';
import { DIST } from '../system/installation';
import { endOf } from '../system/programs';
import { readCapped } from '../system/streams';

/** Returns a tarball. `command` must run the shell script that it gets on its standard input. */
export async function exportStockProxy(source: string, [program = '', ...words]: string[]): Promise<Buffer> {
  const script = await readFile(join(DIST, 'mgrpxy-export.sh'));
  const child = spawn(program, words);
  child.stdin.on('error', () => undefined).end(script);
  const [tarball, complaints, end] = await Promise.all([
    readCapped(child.stdout, MAX_BYTES.tarball, `The configuration in ${source}`),
    text(child.stderr),
    endOf(child),
  ]).finally(() => child.kill());
  if (child.exitCode !== 0)
    throw invalid(`Cannot read the proxy in ${source}: ${printable(complaints.slice(-2000)).trim() || end}`);
  // A login script on the host may print a greeting before the tarball.
  return tarball.subarray(Math.max(0, tarball.indexOf(Buffer.of(0x1f, 0x8b))));
}
