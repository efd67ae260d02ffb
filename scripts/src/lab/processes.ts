/** Finds and ends the lab's processes by where they run, never by name. */
import { readdir, readFile, readlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { foldersOfCgroup, removeCgroup } from '../../../adapters/system/cgroups';
import { runProgram } from '../../../adapters/system/programs';
import { pollFor } from '../../../adapters/system/waiting';
import { MINUTE } from '../../../model/values/quantities';

export function kill(pid: number): void {
  try {
    process.kill(pid, 'SIGKILL');
  } catch {
    // It has ended already.
  }
}

/** The processes that share a host name with `pid`, which must have a UTS namespace of its own. */
export async function processesBeside(pid: string): Promise<number[]> {
  const namespaceOf = (each: string): Promise<string> => readlink(`/proc/${each}/ns/uts`).catch(() => '');
  const wanted = await namespaceOf(pid);
  if (wanted === '' || wanted === (await namespaceOf('self'))) return [];
  const all = (await readdir('/proc')).filter((name) => /^\d+$/.test(name));
  const namespaces = await Promise.all(all.map(namespaceOf));
  return all.filter((_, index) => namespaces[index] === wanted).map(Number);
}

/** Containers with a network of their own are found by their cgroup. */
export async function killAllIn(namespace: string, cgroup: string): Promise<void> {
  const killSome = async (): Promise<true | undefined> => {
    const lists = [
      await runProgram(['ip', 'netns', 'pids', namespace]).catch(() => ''),
      ...(await Promise.all(
        (await foldersOfCgroup(cgroup)).map((each) =>
          readFile(join(each, 'cgroup.procs'), 'utf8').catch(() => ''),
        ),
      )),
    ];
    const pids = lists
      .join('\n')
      .split('\n')
      .map(Number)
      .filter((pid) => pid > 1);
    pids.forEach(kill);
    // Under cgroup v1, a paused container's processes do not die until they are thawed.
    for (const folder of await foldersOfCgroup(cgroup))
      await writeFile(join(folder, 'freezer.state'), 'THAWED', { flag: 'r+' }).catch(() => undefined);
    return pids.length === 0 || undefined;
  };
  await pollFor(killSome, 50, AbortSignal.timeout(MINUTE));
  await removeCgroup(cgroup);
}
