import { lackOfRoom, roomForCache } from '../../model/proxies/cache/disk-space';
import { asksForOwnImage } from '../../model/proxies/cache/requests';
import { bindingWindow, nextCommonSpan, stricterOf } from '../../model/values/link-policy';

const GiB = 1024 ** 3;

test.each([
  ['leaves a fifth of a small disk', 50, 40, 0, 30],
  ['leaves 20 GiB of a large one', 1000, 900, 0, 880],
  ['counts what it holds as its own', 50, 10, 30, 30],
  ['shrinks when others have grown', 50, 4, 30, 24],
  ['has no room on a disk that others have filled', 50, 2, 3, 0],
])('the cache %s', (_, total, available, held, room) =>
  expect(roomForCache({ total: total * GiB, available: available * GiB }, held * GiB)).toBe(room * GiB),
);

test('only a disk that leaves the cache next to nothing is reported', () => {
  expect(lackOfRoom(0, 100 * GiB)).toContain('room for only 0 bytes');
  expect([lackOfRoom(30 * GiB, 100 * GiB), lackOfRoom(GiB / 2, GiB / 2)]).toEqual([undefined, undefined]);
});

test.each([
  '/v2/beachhead-node/manifests/0.1.0-abc',
  '/v2/beachhead-proxy/blobs/sha256:00?ns=localhost',
  '/v2/library/beachhead-node/manifests/1',
  '/v2/localhost/beachhead-server/tags/list',
  '/v1/repositories/beachhead-node/images',
  '/V2/BEACHHEAD-node/manifests/1',
  '//v2/.//beachhead-node/manifests/1',
  '/%762/beachhead%2Dnode/manifests/%zz',
  '/v2%2fbeachhead-node/manifests/1',
  '/v2/%2562eachhead-node/manifests/1',
  '/pub/%2e%2e/v2/shop/../beachhead-node/manifests/1',
  '/a%2fb/../v2/%62eachhead-node/manifests/1',
  '/v2;a=b\\beachhead-node/manifests/1',
  'https://localhost/v2/beachhead-node/manifests/1',
])('%s asks for one of our images', (target) => expect(asksForOwnImage(target)).toBe(true));

test.each(['/v2/', '/v2/shop/manifests/1', '/debian/pool/beachhead-hello.deb', '/a?b=/v2/beachhead-node'])(
  '%s does not',
  (target) => expect(asksForOwnImage(target)).toBe(false),
);

describe('the limits of a proxy and its node', () => {
  const at = (time: string) => Date.parse(`2027-01-${time}:00Z`);

  test('the lower cap holds, whatever its unit', () => {
    expect(stricterOf([{ bandwidth: '1MB/s' }, { bandwidth: '2Mbit' }]).bandwidth).toBe('2Mbit');
    expect(stricterOf([{}, undefined])).toEqual({ windows: [] });
  });

  test.each([
    ['overlap', ['22:00-05:00 UTC', '03:00-08:00 UTC'], '11T03:00', '11T05:00'],
    ['are in two time zones', ['22:00-05:00 Europe/Berlin', '20:00-23:00 UTC'], '10T21:00', '10T23:00'],
    ['overlap twice a day', ['04:00-23:00 UTC', '22:00-05:00 UTC'], '10T22:00', '10T23:00'],
    ['are both open', ['11:00-14:00 UTC', '09:00-13:00 UTC'], '10T12:00', '10T13:00'],
  ])('windows that %s', (_, windows, from, until) =>
    expect(nextCommonSpan(windows, at('10T12:00'))).toEqual({ from: at(from), until: at(until) }),
  );

  test('windows that only touch have no time in common', () =>
    expect(nextCommonSpan(['01:00-02:00 UTC', '02:00-03:00 UTC'], at('10T12:00'))).toBeUndefined());

  test.each([
    ['10T12:00', '03:00-08:00 UTC'],
    ['10T23:00', '03:00-08:00 UTC'],
    ['11T04:00', '22:00-05:00 UTC'],
    ['11T06:00', '22:00-05:00 UTC'],
  ])('at %s the window that binds is %s', (time, window) =>
    expect(bindingWindow(['22:00-05:00 UTC', '03:00-08:00 UTC'], at(time))).toBe(window),
  );
});
