import { readAnswers } from '../../model/proxies/answers';
import { compareVersions, mayKeep } from '../../model/proxies/cache/freshness';
import { debianOrder, rpmOrder } from '../../model/proxies/cache/package-versions';
import { repositoryOf } from '../../model/proxies/cache/repositories';
import { wantedBy } from '../../model/proxies/cache/requests';
import { pathOnProxy, warmRequest } from '../../model/proxies/jobs';
import { NO_COUNTS, withReport } from '../../model/proxies/status';
import { httpProxyUrl, splitPassword, withPassword } from '../../model/values/addresses';
import { selector, selects, withLabelChanges } from '../../model/values/labels';
import { bandwidth, bytesPerSecond, maintenanceWindow, nextSpan } from '../../model/values/link-policy';
import { parseInput } from '../../model/values/parse';

const DOWNLOAD = '/rhn/manager/download';

describe('a request', () => {
  test.each([
    ['/repo/a.rpm', 'package', undefined],
    ['/debian/dists/stable/main/binary-amd64/by-hash/SHA256/ab', 'metadata', undefined],
    ['/pub/bootstrap/bootstrap.sh', 'other', undefined],
    [`${DOWNLOAD}/base/getPackage/1/abc/a.rpm`, 'package', `${DOWNLOAD}/base`],
    [`${DOWNLOAD}/base/InRelease`, 'metadata', `${DOWNLOAD}/base`],
    [`${DOWNLOAD}/dists/base/repodata/Packages`, 'metadata', `${DOWNLOAD}/dists/base`],
  ])('for %s is of the kind %s, in the channel %s', (path, kind, channel) => {
    const wanted = wantedBy('GET', path, {});
    expect([wanted?.kind, wanted?.channel]).toEqual([kind, channel]);
  });

  test.each([
    '/rhn/manager/api/system/list',
    '/cblr/svc/op/ks/system/a',
    '/repo/',
    '/a.rpm?version=2',
    '/a/../b.rpm',
    '/a/%2e%2e/b.rpm',
    '/a%2Fb.rpm',
    '/a/..;/b.rpm',
    '/a%00.rpm',
    '/a%ff.rpm',
  ])('for %s goes past the cache', (target) => expect(wantedBy('GET', target, {})).toBeUndefined());

  test("with several tokens gives the parent one, in Uyuni's order, and as text", () => {
    const headers = { 'x-mgr-auth': 'a b&c', authorization: `Basic ${btoa('user:')}` };
    expect(wantedBy('GET', `${DOWNLOAD}/base/InRelease?query`, headers)?.credential).toEqual({
      query: 'a%20b%26c',
    });
  });
});

test.each([
  [{ modified: 1, size: 5 }, { modified: 1 }, 'same'],
  [{ modified: 1, etag: 'a' }, { modified: 1, etag: 'b' }, 'different'],
  [{ modified: 1, size: 5 }, { modified: 1, size: 6 }, 'different'],
  [{ size: 5 }, { size: 5 }, 'unknown'],
])('the versions %j and %j are %s', (a, b, likeness) => expect(compareVersions(a, b)).toBe(likeness));

test.each([
  ['package', { 'cache-control': 'no-store' }, true],
  ['package', { 'content-encoding': 'gzip' }, false],
  ['other', { etag: 'a', vary: 'Accept-Encoding' }, true],
  ['other', { etag: 'a', vary: 'User-Agent' }, false],
  ['other', { etag: 'a', 'set-cookie': 'a=b', 'content-type': 'text/html' }, false],
  ['other', { etag: 'a', 'set-cookie': 'a=b' }, true],
  ['other', {}, false],
] as const)('a file of the kind %s with %j is kept: %s', (kind, headers, kept) =>
  expect(mayKeep(kind, headers)).toBe(kept),
);

test.each([
  ['/os/repodata/repomd.xml', '/os/'],
  ['/debian/dists/stable/updates/InRelease', '/debian/'],
  ['/flat/Release', '/flat/'],
  [`${DOWNLOAD}/dists/base/repodata/Release`, `${DOWNLOAD}/base/`],
])('the index %s is for %s', (index, folder) => expect(repositoryOf(index)).toBe(folder));

test.each([
  [
    'rpm',
    rpmOrder,
    [
      '1.0~rc1-1',
      '1.0-1',
      '1.0-1.el9',
      '1.0-2',
      '1.0^git1-1',
      '1.0a-1',
      '1.0.1-1',
      '1.9-1',
      '1.010-1',
      '1:0.1-1',
    ],
  ],
  [
    'dpkg',
    debianOrder,
    ['1.0~~', '1.0~rc1', '1.0', '1.0-1~bpo', '1.0-1', '1.0a', '1.0+b1', '1.0.1', '1.9', '1.10', '1:0.1'],
  ],
])('versions sort as %s sorts them', (_, order, ascending) => {
  for (const [i, a] of ascending.entries())
    expect(ascending.map((b) => order(a, b))).toEqual(ascending.map((_, j) => Math.sign(i - j)));
});

describe("a site's limits", () => {
  test.each([
    ['2Mbit', 250_000],
    ['512 kbps', 64_000],
    ['1.5MB/s', 1_500_000],
    ['1 MiB/s', 1024 * 1024],
    ['8 Mb/s', 1_000_000],
  ])('the rate %s is %d bytes a second', (text, rate) =>
    expect(bytesPerSecond(parseInput(bandwidth, text))).toBe(rate),
  );

  test.each(['2M', '500', '2MB', '1,5Mbit', '1.000kbit', '1kbit'])('the rate %s is refused', (text) =>
    expect(() => parseInput(bandwidth, text)).toThrow(/must be/),
  );

  test.each([
    ['ahead', '22-5 Europe/Berlin', '2026-01-10T12:00:00Z', '2026-01-10T21:00:00Z', '2026-01-11T04:00:00Z'],
    [
      'open',
      '22:00 – 05:00 Europe/Berlin',
      '2026-01-11T01:00:30Z',
      '2026-01-11T01:00:30Z',
      '2026-01-11T04:00:00Z',
    ],
    [
      'an hour short',
      '22:00-05:00 Europe/Berlin',
      '2026-03-28T12:00:00Z',
      '2026-03-28T21:00:00Z',
      '2026-03-29T03:00:00Z',
    ],
    [
      'just closed',
      '20:00-24:00 Asia/Kolkata',
      '2026-01-10T18:30:00Z',
      '2026-01-11T14:30:00Z',
      '2026-01-11T18:30:00Z',
    ],
  ])('a window that is %s', (_, window, now, from, until) => {
    expect(nextSpan(parseInput(maintenanceWindow, window), Date.parse(now))).toEqual({
      from: Date.parse(from),
      until: Date.parse(until),
    });
  });

  test.each([
    ['22:00-05:00', 'and a time zone'],
    ['22:00-25:00 UTC', 'must be two times'],
    ['22:00-22:00 UTC', 'at the same time'],
    ['22:00-05:00 Mars/Olympus', 'unknown time zone'],
  ])('the window %s is refused', (text, rule) =>
    expect(() => parseInput(maintenanceWindow, text)).toThrow(rule),
  );
});

test('labels that are added one by one still have a limit, and one may take the place of another', () => {
  const full = Object.fromEntries(Array.from({ length: 32 }, (_, index) => [`label${index}`, 'x']));
  expect(() => withLabelChanges(full, { more: 'x' })).toThrow('labels: must be at most 32');
  expect(withLabelChanges(full, { more: 'x', label0: null })).toHaveProperty('more');
});

test('labels change one by one, and a selector needs all of its terms', () => {
  const labels = withLabelChanges({ region: 'north', old: 'yes' }, { Tier: 'shop', old: null });
  expect(labels).toEqual({ region: 'north', tier: 'shop' });
  const chosen = (text: string) => selects(parseInput(selector, text), labels);
  expect([' Region = North, tier!=hub', 'region=north,tier=hub', 'old!=yes'].map(chosen)).toEqual([
    true,
    false,
    true,
  ]);
  expect(() => chosen('north')).toThrow('must be NAME=VALUE');
});

describe('warming', () => {
  test.each(['https://up/mirror/os/', 'https://proxy.example.com/os', '/os'])(
    '%s is /os under the parent https://up/mirror',
    (repo) => {
      expect(
        pathOnProxy(parseInput(warmRequest, { all: true, repos: [repo] }).repos[0], 'https://up/mirror'),
      ).toBe('/os');
    },
  );

  test('refuses a token in a URL without repeating it, and two ways of choosing at once', () => {
    expect(() => parseInput(warmRequest, { all: true, repos: ['https://up/os?t0ken'] })).toThrow(
      '"https://up/os?***" must not have a query',
    );
    expect(() => parseInput(warmRequest, { all: true, fqdns: ['a.example.com'], repos: ['/os'] })).toThrow(
      'exactly one',
    );
  });
});

test.each([
  ['proxy.example.com:3128', 'http://proxy.example.com:3128', undefined],
  ['http://DOM\\ann:p@ss/w:rd#1@Proxy:8080/', 'http://DOM%5Cann@proxy:8080', 'p@ss/w:rd#1'],
  ["http://ann:100%25'$&@[::1]", 'http://ann@[::1]:80', "100%'$&"],
])('the HTTP proxy %s is %s, with the password %s', (typed, address, password) => {
  const url = parseInput(httpProxyUrl, typed);
  expect(splitPassword(url)).toEqual({ address, password });
  expect(parseInput(httpProxyUrl, url)).toBe(url);
  if (password) expect(withPassword(address, password)).toBe(url);
});

test("a proxy's counts add up across containers, and a report that comes twice counts once", () => {
  const seen = (lastContact, salt) => [{ address: '10.0.0.1', lastContact, salt }];
  const reports = [
    ['aaaaaaaa', 5, seen('2026-01-01T00:00:00Z', true)],
    ['aaaaaaaa', 5, []],
    ['bbbbbbbb', 2, seen('2026-01-02T00:00:00Z', false)],
    ['aaaaaaaa', 6, []],
  ].map(([ledger, hits, clients]) => ({ ledger, counters: { ...NO_COUNTS, hits }, clients }));
  expect(reports.reduce((record, report) => withReport(record, report, 0), undefined)).toMatchObject({
    totals: { hits: 8 },
    clients: seen('2026-01-02T00:00:00Z', true),
  });
});

describe('an answer file', () => {
  test('is read as the shell would read it', () => {
    const text = `#!/bin/bash
      export RHN_PARENT=uyuni.example.com # the server
      TRACEBACK_EMAIL="ops@example.com, root@example.com"; USE_SSL=Y
      HTTP_PROXY=cache:3128
      HTTP_USERNAME=ann
      HTTP_PASSWORD='p$a#ss'"\\"x"
      SSL_ORG=“Müller & Söhne”
      SSL_CITY=New\\ York
      SSL_STATE= # none
      SSL_CNAME=(a.example.com
        "b.example.com")
      SSL_CNAME[2]=c.example.com
      SSL_CNAME_ASK=''
      ACTIVATE_SLP=y
      POPULATE_CONFIG_CHANNEL=n
      SSL_ORGANIZATION=typo`;
    expect(readAnswers(text)).toEqual({
      fields: {
        server: 'uyuni.example.com',
        email: 'ops@example.com',
        httpProxy: 'ann:p%24a%23ss%22x@cache:3128',
        subject: { organisation: 'Müller & Söhne', city: 'New York' },
        cnames: ['a.example.com', 'b.example.com', 'c.example.com'],
      },
      files: {},
      warnings: [
        expect.stringContaining('SLP is not carried'),
        expect.stringContaining('SSL_ORGANIZATION is not used'),
      ],
    });
  });

  test.each([
    ['A=1\nSSL_COMMON=$(hostname -f)', 'line 2 has a variable or a command'],
    ['SSL_CITY=New York', 'line 1 must be NAME=VALUE'],
    ['A=1\n\nHTTP_PASSWORD="hunter2', 'line 3 must be NAME=VALUE'],
    ['SSL_CNAME=(a b', 'not closed'],
    ['USE_EXISTING_CERTS=maybe', 'must be Y or N'],
    ['# nothing\n', 'has no answers'],
  ])('%j is refused', (text, rule) => expect(() => readAnswers(text)).toThrow(rule));
});
