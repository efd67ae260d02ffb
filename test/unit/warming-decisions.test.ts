import { aptIndexes, releaseOf, rootsOf } from '../../model/proxies/cache/apt-files';
import type { Candidate } from '../../model/proxies/cache/listings';
import { avoiding, choosePackages } from '../../model/proxies/cache/package-choice';
import { placeRpmFile, rpmSideFiles } from '../../model/proxies/cache/rpm-files';

describe('the packages that are fetched', () => {
  const rpm = (name: string, version: string, more: Partial<Candidate> = {}): Candidate => ({
    name,
    version,
    architecture: 'noarch',
    location: `${name}-${version}`,
    size: 1,
    provides: [],
    requires: [],
    wishes: [],
    ...more,
  });
  const libs = () => ['1-1', '2-1', '3-1'].map((version) => rpm('lib', version));

  test.each([
    ['the newest of each repository', [libs(), [rpm('lib', '0-1')]], ['lib-0-1', 'lib-3-1']],
    [
      "the newest of each vendor's",
      [[...libs(), rpm('lib', '0-1', { vendor: 'other' })]],
      ['lib-0-1', 'lib-3-1'],
    ],
    [
      'a version that another repository requires, in any release',
      [libs(), [rpm('app', '1', { requires: [{ name: 'lib', comparison: '=', version: '1' }] })]],
      ['app-1', 'lib-1-1', 'lib-3-1'],
    ],
    [
      'the newest that avoids a conflict',
      [[...libs(), rpm('app', '1', { wishes: avoiding({ name: 'lib', comparison: '>=', version: '3' }) })]],
      ['app-1', 'lib-2-1', 'lib-3-1'],
    ],
    [
      'an older one, if the newest cannot be installed',
      [[...libs(), rpm('lib', '4-1', { requires: [{ name: 'missing' }] })]],
      ['lib-3-1', 'lib-4-1'],
    ],
  ] as [string, Candidate[][], string[]][])('include %s', (_, lists, expected) => {
    const chosen = choosePackages(lists, 'rpm', undefined);
    expect([...chosen].map(({ location }) => location).sort()).toEqual(expected);
  });
});

test.each([
  ['/debian/dists/stable', 'main/binary-amd64/Packages', 'pool/a.deb', ['/debian']],
  ['/redists/debian/dists/stable/updates', 'main/binary-amd64/Packages', 'pool/a.deb', ['/redists/debian']],
  [
    '/flat/stable/amd64',
    'Packages',
    'stable/amd64/a.deb',
    ['/flat', '/flat/stable/amd64', '/flat/stable', ''],
  ],
  ['/rhn/manager/download/base', 'Packages', 'base/getPackage/a.deb', ['/rhn/manager/download']],
  ['/rhn/manager/download/base', 'Packages', 'getPackage/a.deb', ['/rhn/manager/download/base']],
])('in %s, %s may name %s from %j', (folder, list, filename, roots) => {
  expect(rootsOf(folder, list, filename)).toEqual(roots);
});

test.each([
  [{}, true],
  [{ Architectures: 'all amd64' }, true],
  [{ Architectures: 'amd64' }, false],
  [{ Architectures: 'all amd64', 'No-Support-for-Architecture-all': 'Packages' }, false],
])('with the fields %j, apt reads the list for "all": %s', (fields, reads) => {
  const list = 'main/binary-all/Packages';
  const release = releaseOf([{ location: `${list}.gz`, size: 1 }], (name) => fields[name] ?? '');
  expect(aptIndexes('/dists/stable', release, ['amd64']).has(list)).toBe(reads);
});

test.each([
  ['media://1234#1', ['/os/a.rpm'], undefined],
  ['https://proxy/pool%20a/', ['/pool a/a.rpm', '/os/a.rpm'], undefined],
  ['http://up/mirror/pool', ['/pool/a.rpm', '/os/a.rpm'], 'parent'],
  ['https://up/beside/pool', ['/os/a.rpm'], 'elsewhere'],
  ['https://ann:secret@other/mirror/pool', ['/os/a.rpm'], 'elsewhere'],
  ['../pool', ['/pool/a.rpm', '/os/a.rpm'], 'nowhere'],
])('a package with the xml:base %s is cached as %j', (base, paths, to) => {
  const site = { parent: 'https://up/mirror', isOwnName: (name: string) => name === 'proxy' };
  const placed = placeRpmFile('/os', { location: 'a.rpm', base, size: 1 }, site);
  expect([placed.paths, placed.bypass?.to]).toEqual([paths, to]);
  expect(JSON.stringify(placed)).not.toContain('secret');
});

test("only plain file names among repomd.xml's tags count as keys", () => {
  const tags = ['pool', 'gpg-pubkey-1-2.asc?fpr=AB', 'gpg-pubkey/../../x'];
  expect(rpmSideFiles(tags).filter((name) => name.includes('gpg'))).toEqual(['gpg-pubkey-1-2.asc']);
});
