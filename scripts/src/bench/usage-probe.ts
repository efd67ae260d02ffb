/** Loaded into a command with `--require`. At exit, it writes the command's I/O and memory figures to a file. */
import { readFileSync, writeFileSync } from 'node:fs';

process.on('exit', () => {
  writeFileSync(
    process.env.USAGE_FILE ?? '',
    ['io', 'status'].map((name) => readFileSync(`/proc/self/${name}`, 'utf8')).join(''),
  );
});
