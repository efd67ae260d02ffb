/**
 * The links by which nginx finds packages. Nothing here throws: a path may be one that no file system takes,
 * and then the cache serves that package itself.
 */
import { existsSync, mkdirSync, rmdirSync, symlinkSync, unlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { attempt } from '../../model/errors';
import { isInChannel } from '../../model/proxies/cache/requests';
import { CACHE } from '../layout';

export function hasLink(path: string): boolean {
  return existsSync(linkOf(path));
}

export function addLink(path: string, file: string): void {
  attempt(() => {
    mkdirSync(dirname(linkOf(path)), { recursive: true });
    dropLink(path);
    symlinkSync(file, linkOf(path));
  });
}

export function dropLink(path: string): void {
  attempt(() => {
    unlinkSync(linkOf(path));
  });
}

/** Uyuni has a folder for each package. The first that is not empty ends the climb. */
export function dropLinkAndFolders(path: string): void {
  dropLink(path);
  attempt(() => {
    for (
      let folder = dirname(linkOf(path));
      ![CACHE.open, CACHE.channels].includes(folder);
      folder = dirname(folder)
    )
      rmdirSync(folder);
  });
}

function linkOf(path: string): string {
  return (isInChannel(path) ? CACHE.channels : CACHE.open) + path;
}
