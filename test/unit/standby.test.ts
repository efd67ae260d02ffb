import { PassThrough } from 'node:stream';
import { Standby } from '../../adapters/gateway/standby';
import { ANSWER_WITHIN, BEAT_EVERY, returnSpread } from '../../model/sites/standby';
import { DAY, SECOND } from '../../model/values/quantities';

beforeEach(() => jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate'] }));
afterEach(() => jest.useRealTimers());

async function broken(connections: number, end: (standby: Standby, reply: PassThrough) => unknown) {
  const body = new PassThrough();
  const send = (_, { signal }) => {
    signal.addEventListener('abort', () => body.end());
    return Promise.resolve({ body });
  };
  const standby = new Standby({ send }, { nextBeat: () => 'same' });
  body.write(`ok ${returnSpread(connections)}\n`);
  await standby.open();
  await end(standby, body);
  while (standby.isUp) await new Promise(setImmediate);
  return standby;
}

function secondsUntilRetry(standby: Standby) {
  let seconds = 0;
  for (; !standby.isRetryDue; seconds++) jest.advanceTimersByTime(SECOND);
  return seconds;
}

test('a site of a busy server that has closed its connection waits its turn, even for the first try', async () => {
  const seconds = secondsUntilRetry(await broken(10_000, (_, reply) => reply.end()));
  expect(seconds).toBeGreaterThanOrEqual(10);
  expect(seconds).toBeLessThanOrEqual(100);
});

test.each([
  ['of a small fleet', 10, (_, reply) => reply.end()],
  ['that has closed its own connection', 10_000, (standby) => standby.close()],
  ['whose link has gone silent', 10_000, () => jest.advanceTimersByTime(BEAT_EVERY + ANSWER_WITHIN)],
])('a site %s tries again within a second', async (_, connections, end) => {
  expect(secondsUntilRetry(await broken(connections, end))).toBe(1);
});

test('a site of a busy server looks into its failures only once all sites have had two turns', async () => {
  const standby = await broken(10_000, (_, reply) => reply.end());
  const checkedInAt = performance.now() - DAY;
  jest.advanceTimersByTime(199 * SECOND);
  expect(standby.hasFailedForLong(checkedInAt)).toBe(false);
  jest.advanceTimersByTime(SECOND);
  expect([checkedInAt, performance.now()].map((time) => standby.hasFailedForLong(time))).toEqual([
    true,
    false,
  ]);
});
