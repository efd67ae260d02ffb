/**
 * The symlinks by which nginx serves packages without asking the cache. Nothing here throws: if the file system refuses
 * a path, that package has no link, and its requests go through the cache.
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

/** Also removes the parent folders that are left empty, since Uyuni's paths have a folder for each package. */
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
