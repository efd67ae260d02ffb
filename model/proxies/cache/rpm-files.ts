/** Which files dnf, yum and zypper ask a repository for, and at which paths. */
import { attempt } from '../../errors';
import type { ListedFile } from './listings';
import { joined } from './needed-files';

/** No client needs them to update or install, so a mirror may leave them out. */
export function isChangeLog(type: string): boolean {
  return /^other(_|$)/.test(type);
}

/**
 * The files beside the metadata that clients ask for, whether or not they exist. `tags` are those of repomd.xml, where
 * SUSE names further keys for zypper to fetch.
 */
export function rpmSideFiles(tags: string[]): string[] {
  const keys = tags.flatMap((tag) => /^gpg-pubkey[^?/]*(?=\?|$)/.exec(tag.trim())?.[0] ?? []);
  return ['repodata/repomd.xml.asc', 'repodata/repomd.xml.key', 'media.1/media', ...keys];
}

export interface Site {
  /** The parent's URL. */
  parent: string;
  isOwnName: (hostname: string) => boolean;
}

export interface Placement {
  paths: string[];
  /** Where dnf and yum fetch the file, if not from the proxy. */
  bypass?: { to: 'parent' | 'elsewhere' | 'nowhere'; base: string };
}

/** dnf and yum follow `xml:base`, to any host, and cannot use a relative one. zypper ignores it. */
export function placeRpmFile(repository: string, { location, base }: ListedFile, site: Site): Placement {
  const plain = joined(repository, location);
  // "media:" marks the packages of an installation disc, which lie in the repository.
  if (!base || base.startsWith('media:')) return { paths: [plain] };

  // The second path gets a copy of the first, which must not land in another repository.
  const under = (folder: string): string[] => [
    ...new Set([joined(folder, location), ...(plain.startsWith(`${repository}/`) ? [plain] : [])]),
  ];
  const decoded = (text: string): string => attempt(() => decodeURIComponent(text)) ?? text;
  const url = attempt(() => new URL(base));
  const parent = new URL(site.parent);
  const prefix = parent.pathname.replace(/\/$/, '');
  const onParent = (path: string): string | undefined =>
    `${path}/`.startsWith(`${prefix}/`) ? decoded(path.slice(prefix.length)) : undefined;

  if (!url) {
    const folder = base.startsWith('/') ? (onParent(base) ?? repository) : joined(repository, decoded(base));
    return { paths: under(folder), bypass: { to: 'nowhere', base } };
  }
  if (site.isOwnName(url.hostname)) return { paths: under(decoded(url.pathname)) };
  // Without the user name and password that it may have.
  const shown = `${url.protocol}//${url.host}${url.pathname}`;
  const folder = url.hostname === parent.hostname ? onParent(url.pathname) : undefined;
  if (folder === undefined) return { paths: [plain], bypass: { to: 'elsewhere', base: shown } };
  return { paths: under(folder), bypass: { to: 'parent', base: shown } };
}

export function describeBypass(repository: string, { to, base }: NonNullable<Placement['bypass']>): string {
  const effect = {
    parent: 'dnf and yum fetch them from the parent itself, unless its name leads to the proxy',
    elsewhere: 'dnf and yum fetch them from there, which the proxy does not serve',
    nowhere: 'dnf cannot fetch them, as that is no URL',
  }[to];
  return `Files of ${repository || '/'} have the xml:base ${base}, so ${effect}. Publish the repository without it.`;
}
