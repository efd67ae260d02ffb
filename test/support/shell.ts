import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Runs a command to its end. A failure is an outcome here, not an exception. */
export async function outcomeOf(command: string[], { input = '', env = process.env } = {}) {
  const child = spawn(command[0], command.slice(1), { env });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'])
    child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  child.stdin.on('error', () => undefined).end(input);
  const [status] = await once(child, 'close');
  return { status, ...output };
}

export type Outcome = Awaited<ReturnType<typeof outcomeOf>>;

export function succeeded({ status, stdout, stderr }: Outcome) {
  if (status !== 0) throw new Error(`The command ended with ${status}:\n${stderr}${stdout}`);
  return stdout;
}

const scratchFolders: string[] = [];

/** Call `removeScratch` in the last `afterAll`, once nothing writes there any more. */
export function scratch() {
  scratchFolders.push(mkdtempSync(join(tmpdir(), 'beachhead-test-')));
  return scratchFolders.at(-1)!;
}

export function removeScratch() {
  for (const folder of scratchFolders.splice(0)) rmSync(folder, { recursive: true, force: true });
}
