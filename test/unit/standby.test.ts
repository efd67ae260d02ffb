import { PassThrough } from 'node:stream';
import { Standby } from '../../adapters/gateway/standby';
import { ANSWER_WITHIN, BEAT_EVERY, returnSpread } from '../../model/sites/standby';
import { SECOND } from '../../model/values/quantities';

beforeEach(() => jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate'] }));
afterEach(() => jest.useRealTimers());

async function secondsUntilRetry(
  connections: number,
  end: (standby: Standby, reply: PassThrough) => unknown,
) {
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
  let seconds = 0;
  for (; !standby.isRetryDue; seconds++) jest.advanceTimersByTime(SECOND);
  return seconds;
}

test('a site of a busy server that has closed its connection waits its turn, even for the first try', async () => {
  const seconds = await secondsUntilRetry(10_000, (_, reply) => reply.end());
  expect(seconds).toBeGreaterThanOrEqual(10);
  expect(seconds).toBeLessThanOrEqual(100);
});

test.each([
  ['of a small fleet', 10, (_, reply) => reply.end()],
  ['that has closed its own connection', 10_000, (standby) => standby.close()],
  ['whose link has gone silent', 10_000, () => jest.advanceTimersByTime(BEAT_EVERY + ANSWER_WITHIN)],
])('a site %s tries again within a second', async (_, connections, end) => {
  expect(await secondsUntilRetry(connections, end)).toBe(1);
});
