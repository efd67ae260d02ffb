/** Finds and ends the lab's processes by where they run, never by name. */
import { readdir, readFile, rmdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { runProgram } from '../../../adapters/programs';
import { pollFor } from '../../../adapters/waiting';
import { MINUTE } from '../../../model/quantities';

const CGROUPS = '/sys/fs/cgroup';

export function kill(pid: number): void {
  try {
    process.kill(pid, 'SIGKILL');
  } catch {
    // It has ended already.
  }
}

/** Containers with a network of their own are found by their cgroup. */
export async function killAllIn(namespace: string, cgroup: string): Promise<void> {
  const killSome = async (): Promise<true | undefined> => {
    const lists = [
      await runProgram(['ip', 'netns', 'pids', namespace]).catch(() => ''),
      ...(await Promise.all(
        (await foldersOf(cgroup)).map((each) => readFile(join(each, 'cgroup.procs'), 'utf8').catch(() => '')),
      )),
    ];
    const pids = lists
      .join('\n')
      .split('\n')
      .map(Number)
      .filter((pid) => pid > 1);
    pids.forEach(kill);
    // Under version 1, a paused container's processes do not die until they run again.
    for (const folder of await foldersOf(cgroup))
      await writeFile(join(folder, 'freezer.state'), 'THAWED', { flag: 'r+' }).catch(() => undefined);
    return pids.length === 0 || undefined;
  };
  await pollFor(killSome, 50, AbortSignal.timeout(MINUTE));
  await removeCgroup(cgroup);
}

export async function removeCgroup(cgroup: string): Promise<void> {
  for (const folder of (await foldersOf(cgroup)).reverse()) await rmdir(folder).catch(() => undefined);
}

/** Parents come before their children. Version 1 has a tree for each controller, and version 2 just one. */
async function foldersOf(cgroup: string): Promise<string[]> {
  const controllers = (await readdir(CGROUPS, { withFileTypes: true })).filter((entry) =>
    entry.isDirectory(),
  );
  const walk = async (folder: string): Promise<string[]> => {
    const entries = await readdir(folder, { withFileTypes: true }).catch(() => undefined);
    if (!entries) return [];
    const below = entries.filter((entry) => entry.isDirectory()).map(({ name }) => walk(join(folder, name)));
    return [folder, ...(await Promise.all(below)).flat()];
  };
  const tops = ['', ...controllers.map(({ name }) => name)].map((controller) =>
    join(CGROUPS, controller, cgroup),
  );
  return (await Promise.all(tops.map(walk))).flat();
}
