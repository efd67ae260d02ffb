import { existsSync, renameSync, statSync } from 'node:fs';

const ROTATE_AT = 10 * 1024 * 1024;
const OLD_FILES = 3;

/** Moves a full log to NAME.1, and the older ones on. Says whether it did, so that the writer can reopen. */
export function rotateIfFull(path: string): boolean {
  if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) < ROTATE_AT) return false;
  for (let age = OLD_FILES; age > 0; age--) {
    const newer = age === 1 ? path : `${path}.${age - 1}`;
    if (existsSync(newer)) renameSync(newer, `${path}.${age}`);
  }
  return true;
}
