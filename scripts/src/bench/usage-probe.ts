/** Loaded into a command with `--require`, it leaves word of what that command read and how large it grew. */
import { readFileSync, writeFileSync } from 'node:fs';

process.on('exit', () => {
  writeFileSync(
    process.env.USAGE_FILE ?? '',
    ['io', 'status'].map((name) => readFileSync(`/proc/self/${name}`, 'utf8')).join(''),
  );
});
