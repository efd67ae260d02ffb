/** Which of its parent's files a proxy fetches for a name that a machine asks for by TFTP. */
import type { z } from 'zod';
import { wantedBy, type Wanted } from '../proxies/cache/requests';
import type { beachheadYaml, tftpSource } from '../proxies/files';
import { endpointOf, hostName } from '../values/addresses';
import type { Syntax } from './menus';
import type { Redirection } from './redirection';
import { TFTP_ERROR, TftpError } from './tftp';

/** Where Uyuni serves Cobbler's TFTP tree by HTTP. */
const TREE = '/tftp';

/** The first that matches decides. Boot loaders try many `absent` names in a row, and Cobbler makes none of them. */
const NAMES: [RegExp, Syntax | 'absent'][] = [
  [/^pxelinux\.cfg\/(01-|default)/, 'pxelinux'],
  [/^(pxelinux\.cfg\/|grub\/grub\.cfg-)/, 'absent'],
  [/^grub\/(system|.*_menu_items\.cfg$)/, 'grub'],
  [/\.(cfg|conf|ipxe|menu)$/, 'other'],
];

export interface BootFileRequest {
  wanted: Wanted;
  /** Set for a boot loader's configuration, which is adapted to the proxy. */
  syntax?: Syntax;
}

/** Nothing if TFTP is off. An unmanaged proxy has no server to sync with, and under Uyuni serves TFTP unasked. */
export function tftpSourceOf(
  ours: z.output<typeof beachheadYaml> | undefined,
): z.output<typeof tftpSource> | undefined {
  if (ours?.gateway) return ours.tftp ? (ours.tftp_from ?? 'sync') : undefined;
  return (ours?.tftp ?? ours?.uyuni ?? true) ? 'parent' : undefined;
}

/** Adds the parent to the names that are replaced. None is looked up, since a name server may be cut off too. */
export function withParent(redirection: Redirection, parent: string): Redirection {
  const url = new URL(parent);
  const { host, port } = endpointOf(url);
  return {
    ...redirection,
    from: [host, ...redirection.from].flatMap((name) => hostName.safeParse(name).data ?? []),
    above: [{ hosts: [host], port, path: url.pathname.replace(/\/$/, '') }],
  };
}

export function noSuchBootFile(): TftpError {
  return new TftpError(TFTP_ERROR.notFound, 'File not found');
}

/** Throws a `TftpError` for a name that the parent is not asked for. */
export function bootFileFor(name: string): BootFileRequest {
  // Windows' boot loaders write backslashes.
  const parts = name.split(/[/\\]/).filter((part) => part !== '' && part !== '.');
  if (parts.length === 0) throw noSuchBootFile();
  const wanted = wantedBy('GET', [TREE, ...parts.map(encodeURIComponent)].join('/'), {});
  // A parent that passes a request on may decode it twice, and so find ".." in "%2e%2e".
  if (!wanted || /%(2e|2f|5c|25|3b)/i.test(name))
    throw new TftpError(TFTP_ERROR.forbidden, 'The name may lead out of the boot files.');
  const [, syntax] = NAMES.find(([pattern]) => pattern.test(parts.join('/'))) ?? [];
  if (syntax === 'absent') throw noSuchBootFile();
  return { wanted, syntax };
}
