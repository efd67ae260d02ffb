import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { scratch } from './shell';

/** Writes files into a folder, which it returns. `{ link }` is a symbolic link, and a name that ends in "/" a folder. */
export function plant(files: object, folder = scratch()) {
  for (const [name, content] of Object.entries(files)) {
    const path = join(folder, name);
    mkdirSync(name.endsWith('/') ? path : dirname(path), { recursive: true });
    if (typeof content.link === 'string') symlinkSync(content.link, path);
    else if (!name.endsWith('/')) writeFileSync(path, content);
  }
  return folder;
}
