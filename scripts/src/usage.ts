/** What processes use, as Linux counts it. */
import { readdir, readFile } from 'node:fs/promises';
import { basename } from 'node:path';

const TICKS_A_SECOND = 100;

/** The proportional set size in MiB, so that pages which they share count once. One that has ended has none. */
export async function memoryOf(...pids: number[]): Promise<number> {
  const maps = await Promise.all(
    pids.map((pid) => readFile(`/proc/${pid}/smaps_rollup`, 'utf8').catch(() => '')),
  );
  return maps.reduce((total, text) => total + Number(/^Pss: +(\d+)/m.exec(text)?.[1] ?? 0) / 1024, 0);
}

/** The most that it has ever had resident, in MiB. */
export async function peakMemoryOf(pid: number): Promise<number> {
  return Number(/^VmHWM:\s+(\d+)/m.exec(await readFile(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
}

/** The name of its program, or of the script that Node runs. */
export async function programOf(pid: number): Promise<string> {
  const [program = '', ...words] = (await readFile(`/proc/${pid}/cmdline`, 'utf8')).split('\0');
  return basename(program) === 'node' ? basename(words.find((word) => word.endsWith('.js')) ?? '') : program;
}

export async function descriptorsOf(...pids: number[]): Promise<number> {
  return (await Promise.all(pids.map((pid) => readdir(`/proc/${pid}/fd`).catch(() => [])))).flat().length;
}

export async function processorSecondsOf(pid: number): Promise<number> {
  const [user, system] = (await statusFieldsOf(pid)).slice(11);
  return (Number(user) + Number(system)) / TICKS_A_SECOND;
}

/** For a server, this is its embedded Temporal. */
export async function childOf(parent: number): Promise<number> {
  for (const pid of (await readdir('/proc')).map(Number).filter(Boolean)) {
    const [, parentOfIt] = await statusFieldsOf(pid).catch(() => []);
    if (Number(parentOfIt) === parent) return pid;
  }
  throw new Error(`The process ${parent} has no child.`);
}

/** The fields of /proc/PID/stat after the process's name, which may contain spaces. */
async function statusFieldsOf(pid: number): Promise<string[]> {
  return (await readFile(`/proc/${pid}/stat`, 'utf8')).replace(/^.*\) /s, '').split(' ');
}
