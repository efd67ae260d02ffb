import { chooseHost, pauseWhileWaiting } from '../../model/nodes/approval';
import { enrolmentRequest } from '../../model/sites/gateway';
import { DAY, MINUTE, SECOND } from '../../model/values/quantities';

test.each([
  [0, 2 * SECOND],
  [10 * MINUTE, MINUTE],
  [30 * DAY, 5 * MINUTE],
])('a host that has waited for %d ms asks again in %d', (waited, pause) =>
  expect(pauseWhileWaiting(waited)).toBe(pause),
);

test('a host that has used two invitations is one host, and its newest request counts', () => {
  const host = { name: 'a', keyDigest: 'ab'.repeat(32), address: '192.0.2.1' };
  const requests = [
    { ...host, invitation: 'older', askedAt: '2030-01-01T00:00:00Z' },
    { ...host, invitation: 'newer', askedAt: '2030-01-02T00:00:00Z' },
  ];
  expect(chooseHost(requests, { name: 'a' })).toEqual(requests.toReversed());
  expect(() => chooseHost(requests, { name: 'a', key: 'cdcdcdcd' })).toThrow('No host with the key cdcdcdcd');
});

test.each([[undefined], [[{ mac: '\u001b[2J', address: '192.0.2.1' }]]])(
  'a worker that gives %j for its network cards can still ask, and none is shown',
  (interfaces) =>
    expect(enrolmentRequest.parse({ node: 'a', secret: '', csr: '', interfaces }).interfaces).toEqual([]),
);
