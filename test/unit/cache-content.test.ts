import { gzipSync } from 'node:zlib';
import { formOf } from '../../model/proxies/cache/content';
import { retryTimeIn } from '../../model/proxies/cache/refusals';
import { locationsIn } from '../../model/proxies/cache/repositories';
import { MINUTE, SECOND } from '../../model/values/quantities';

test.each([
  ['/a.rpm', '\xed\xab\xee\xdb\x03', 'right'],
  ['/a.drpm', 'drpm', 'right'],
  ['/a.udeb', '!<arch>\ndebian-binary', 'right'],
  ['/a.deb', '\xed\xab\xee\xdb', 'wrong'],
  ['/a.rpm', '', 'wrong'],
  ['/a.rpm', '<?xml version="1.0"?><!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0//EN"><html>', 'page'],
  ['/a.rpm', '<META http-equiv="refresh" content="0">', 'page'],
  ['/a.rpm', '<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', 'wrong'],
  ['/Packages.gz', gzipSync('').toString('latin1'), 'right'],
  ['/Packages.xz', gzipSync('').toString('latin1'), 'wrong'],
  ['/Packages', '', 'right'],
  ['/InRelease', '-----BEGIN PGP SIGNED MESSAGE-----', 'right'],
  ['/Release', '{"message": "no"}', 'page'],
  ['/repodata/repomd.xml', '<?xml version="1.0"?>\n<!-- <html> -->\n<repomd>', 'right'],
  ['/repodata/repomd.xml', '<methodResponse>\n<fault>', 'fault'],
  ['/repodata/comps.xml', '<?xml version="1.0"?><!DOCTYPE comps><comps>', 'unknown'],
  ['/os-images/a.json', '{}', 'unknown'],
  ['/pub/a.sh', 'cat <<END\n<html>', 'unknown'],
  ['/pub/index.html', '<html>', 'right'],
])('%s that begins %j has the form %s', (path, start, form) =>
  expect(formOf(path, Buffer.from(start, 'latin1'))).toBe(form),
);

test.each([
  [429, { 'retry-after': '7' }, 7 * SECOND],
  [503, { 'retry-after': '86400' }, 15 * MINUTE],
  [503, { 'retry-after': 'Mon, 01 Jan 2024 00:01:00 GMT', date: 'Mon, 01 Jan 2024 00:00:00 GMT' }, MINUTE],
  [503, { 'retry-after': 'soon' }, undefined],
  [429, { 'retry-after': '0' }, undefined],
  [500, { 'retry-after': '7' }, undefined],
])('after a %d with %j, the wait is %s', (status, headers, wait) =>
  expect(retryTimeIn(status, headers, 0)).toBe(wait),
);

test.each([
  ['/os/repodata/ab-primary.xml.gz', '/os/Packages/a.rpm', ['Packages/a.rpm']],
  ['/os/repodata/primary.xml.gz', '/other/a.rpm', []],
  ['/d/dists/stable/main/binary-amd64/by-hash/SHA256/ab', '/d/pool/a.deb', ['pool/a.deb']],
  ['/flat/stable/amd64/Packages', '/flat/pool/a.deb', ['flat/pool/a.deb', 'pool/a.deb']],
  ['/flat/stable/Packages', '/a.deb', []],
])('%s could list %s as %j', (list, path, locations) => expect(locationsIn(list, path)).toEqual(locations));
