/** Loaded into a command with `--require`. At exit, it writes the command's I/O, memory and processor time to a file. */
import { readFileSync, writeFileSync } from 'node:fs';

process.on('exit', () => {
  const { user, system } = process.cpuUsage();
  const figures = ['io', 'status'].map((name) => readFileSync(`/proc/self/${name}`, 'utf8'));
  writeFileSync(process.env.USAGE_FILE ?? '', `${figures.join('')}Microseconds: ${user + system}\n`);
});
