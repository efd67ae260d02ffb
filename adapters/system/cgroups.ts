import { readdir, rmdir } from 'node:fs/promises';
import { join } from 'node:path';

const CGROUPS = '/sys/fs/cgroup';

export async function removeCgroup(cgroup: string): Promise<void> {
  for (const folder of (await foldersOfCgroup(cgroup)).reverse()) await rmdir(folder).catch(() => undefined);
}

/** Parents come before their children. Version 1 has a tree for each controller, and version 2 just one. */
export async function foldersOfCgroup(cgroup: string): Promise<string[]> {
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
