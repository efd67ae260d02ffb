import { webhookBody } from '../../model/health/message';
import { afterAnnouncing, dueAnnouncements, eventsOf, track } from '../../model/health/tracking';
import { DAY, HOUR, MINUTE, SECOND } from '../../model/values/quantities';

const GATHER = 90 * SECOND;
const problem = (code) => ({ code, health: 'down', reason: `It is ${code}.`, command: 'beachhead status' });

/** Looks every ten seconds, as the server does. `problemsAt` gives each node's codes at a time. */
function watch(duration: number, problemsAt, takesFrom = 0) {
  const [events, messages] = [[], []];
  let tracked = [];
  for (let now = 0; now < duration; now += 10 * SECOND) {
    const subjects = Object.entries(problemsAt(now)).map(([name, codes]) => ({
      kind: 'node',
      name,
      health: codes.some(Boolean) ? 'down' : 'ok',
      problems: codes.filter(Boolean).map(problem),
    }));
    const look = track(tracked, subjects, now);
    events.push(...look.events);
    const due = dueAnnouncements((tracked = look.tracked), GATHER, now);
    if (due.length === 0 || now < takesFrom) continue;
    messages.push(eventsOf(due, subjects).map(({ type, name, code }) => `${name} ${code} ${type}`));
    tracked = afterAnnouncing(tracked, due);
  }
  return { events, messages, tracked };
}

const during = (now, from, until, code = 'offline') => now >= from && now < until && code;

test('a problem is announced once when it starts and once when it ends, and is forgotten after a day', () => {
  const { events, messages, tracked } = watch(2 * DAY, (now) => ({ a: [during(now, MINUTE, 5 * HOUR)] }));
  expect(messages).toEqual([['a offline started'], ['a offline ended']]);
  expect(events).toMatchObject([
    { type: 'started', health: 'down', command: 'beachhead status' },
    { type: 'ended', health: 'ok', since: events[0].at },
  ]);
  expect(tracked).toEqual([]);
});

test('one that is healed within a minute is in the events, and wakes nobody', () => {
  const { events, messages } = watch(HOUR, (now) => ({ a: [during(now, 0, MINUTE)] }));
  expect([events.length, messages]).toEqual([2, []]);
});

test('a second problem is announced though the first goes on', () => {
  const { messages } = watch(DAY, (now) => ({ a: ['full', during(now, HOUR, 2 * HOUR)] }));
  expect(messages).toEqual([['a full started'], ['a offline started'], ['a offline ended']]);
});

test('three hundred sites that fail together, and are missed over a minute, make one message each way', () => {
  const sites = (now) =>
    Object.fromEntries(
      Array.from({ length: 300 }, (_, n) => [`n${n}`, [during(now - n * 200, 0, 20 * MINUTE)]]),
    );
  expect(watch(HOUR, sites).messages.map(({ length }) => length)).toEqual([300, 300]);
});

test.each([1, 4, 10, 30])(
  'a link that flaps every %d minutes for two days makes few messages, and ends well',
  (minutes) => {
    const flapping = (now) => ({
      a: [now < 2 * DAY && Math.floor(now / (minutes * MINUTE)) % 3 < 2 && 'offline'],
    });
    const { events, messages } = watch(3 * DAY, flapping);
    expect(events.length).toBeGreaterThanOrEqual(64);
    expect(messages.length).toBeLessThanOrEqual(6);
    expect([messages[0], messages.at(-1)]).toEqual([['a offline started'], ['a offline ended']]);
  },
);

test('what the webhook does not take is sent when it is back', () => {
  const { messages } = watch(DAY, () => ({ a: ['offline'] }), HOUR);
  expect(messages).toEqual([['a offline started']]);
});

test('a subject that is removed ends its problems', () => {
  const { events } = watch(HOUR, (now) => (now < MINUTE ? { a: ['offline'] } : {}));
  expect(events.at(-1)).toMatchObject({ type: 'ended', health: undefined });
});

describe("the webhook's body", () => {
  const event = (name, changes = {}) => ({
    type: 'started',
    kind: 'node',
    name,
    health: 'down',
    code: 'offline',
    message: 'It is off.',
    command: `beachhead node status ${name}`,
    ...changes,
  });
  const cardOf = ({ attachments: [{ content }] }) => content.body.map(({ inlines: [{ text }] }) => text);

  test('has text for Slack and a card for Teams, with the worst first and like problems in one line', () => {
    const body = webhookBody([
      event('z', { type: 'ended', health: 'ok' }),
      event('y', { health: 'degraded', code: 'clock', message: 'Late.', command: 'date', onHost: 'y' }),
      ...[...'abcdefg'].map((name) => event(name)),
    ]);
    const lines = [
      'Beachhead: 8 problems started, and 1 problem ended',
      'a, b, c, d, e and 2 more (node) are down. It is off. Next: beachhead status',
      'y (node) is degraded. Late. Next: on y: date',
      'z (node) is ok. No longer true: It is off.',
    ];
    expect([body.text, cardOf(body)]).toEqual([lines.join('\n'), lines]);
    expect(body).toMatchObject({
      type: 'message',
      attachments: [
        { contentType: 'application/vnd.microsoft.card.adaptive', content: { type: 'AdaptiveCard' } },
      ],
      event: 'health',
      omitted: 0,
    });
  });

  test("keeps a site's words as text", () => {
    const body = webhookBody([event('a', { message: '<!channel>\n[a](b) & <http://b|c>' })]);
    expect(body).toMatchObject({
      mrkdwn: false,
      text: expect.stringContaining('&lt;!channel&gt; [a](b) &amp; &lt;http'),
    });
    expect(body.attachments[0].content.body.map(({ type }) => type)).toEqual([
      'RichTextBlock',
      'RichTextBlock',
    ]);
  });

  test('stays within what Teams takes, however much is wrong', () => {
    const wide = (n) => event(`${n}.${'x'.repeat(245)}`, { code: `c${n % 30}`, message: '語&'.repeat(500) });
    const body = webhookBody(Array.from({ length: 5000 }, (_, n) => wide(n)));
    expect(Buffer.byteLength(JSON.stringify(body))).toBeLessThan(28_000);
    expect([body.events.length + body.omitted, cardOf(body).at(-1)]).toEqual([
      5000,
      expect.stringContaining('There is more'),
    ]);
  });
});
