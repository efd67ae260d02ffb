import { masterRetryDelay } from '../../model/proxies/salt-retries';
import { DAY, MINUTE, SECOND } from '../../model/values/quantities';

test.each([
  ['at once after it was lost', { downFor: 0, hadMaster: true }, SECOND / 2],
  ['less often as its outage goes on', { downFor: MINUTE, hadMaster: true }, 15 * SECOND],
  ['every minute while it counts as a fault', { hadMaster: true }, MINUTE],
  ['every five minutes if there never was one', {}, 5 * MINUTE],
  ['every five seconds while a minion waits', { hasMinions: true }, 5 * SECOND],
])('a Salt master is dialled %s', (_, outage, delay) =>
  expect(masterRetryDelay({ downFor: DAY, hadMaster: false, hasMinions: false, ...outage })).toBe(delay),
);
