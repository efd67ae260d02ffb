import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { asTunnelWire, carry } from '../../adapters/system/tunnel-frames';
import { obstacleToAccess } from '../../model/nodes/access';
import { commandForm, outcomeOfTurn, reasonToGiveUp } from '../../model/nodes/commands';
import { screenConnection } from '../../model/nodes/web-requests';
import { parseInput } from '../../model/values/parse';

test.each([
  ['a node whose access is on', {}, undefined],
  ['one whose check-in is lost', { checkIn: undefined }, undefined],
  ['one whose access is off', { isOn: false }, 'are off for n1'],
  ['one that has not joined', { state: 'not joined' }, 'has not joined'],
  ['one that is revoked', { state: 'revoked' }, 'is revoked'],
  ['an old worker', { checkIn: {} }, 'too old'],
  [
    'a host that refuses, which no setting would help',
    { isOn: false, checkIn: { access: 'refuses' } },
    'has refused',
  ],
])('access to %s', (_, facts, words) => {
  const usual = { name: 'n1', state: 'joined', isOn: true, checkIn: { access: 'accepts' } };
  expect(obstacleToAccess({ ...usual, ...facts })?.message).toEqual(words && expect.stringContaining(words));
});

describe("a node's turn at a command", () => {
  const [open, closed] = [{ startBy: 1000 }, { startBy: 1000, closed: 'Over.' }];

  test.each([
    ['waiting', { claimed: false }],
    ['waiting', { turn: open, claimed: false }],
    ['running', { turn: open, claimed: true, halt: 'Halted.' }],
    ['skipped', { claimed: false, halt: 'Halted.' }],
    ['skipped', { turn: closed, claimed: false }],
    ['unknown', { turn: closed, claimed: true }],
    ['succeeded', { turn: closed, claimed: true, ending: { exitStatus: 0 } }],
    ['failed', { turn: open, claimed: true, ending: { signal: 'SIGKILL' } }],
    ['failed', { turn: open, claimed: true, ending: { exitStatus: 0, stoppedBy: 'timeout' } }],
  ])('is %s with %j', (state, facts) => expect(outcomeOfTurn('n1', facts).state).toBe(state));

  test.each([
    ['is waited for until its deadline', { claimed: false }, { now: 1000 }, undefined],
    ['is given up after that', { claimed: false }, { now: 1001 }, 'did not take it within 1s'],
    ['is given up at a halt', { claimed: false, halt: 'Halted.' }, {}, 'Halted.'],
    ['is given up when access ends', { claimed: false }, { obstacle: 'Off.' }, 'Off.'],
    [
      'that has begun may still report',
      { claimed: true, halt: 'Halted.' },
      { obstacle: 'Off.', now: 126_000 },
      undefined,
    ],
    ['that has begun is given up in the end', { claimed: true }, { now: 126_001 }, 'has not been heard'],
    ['of a revoked node is given up at once', { claimed: true }, { isShutOut: true }, 'revoked'],
  ])('%s', (_, facts, circumstances, words) => {
    const reason = reasonToGiveUp(
      { turn: open, ...facts },
      { timeout: 1000, killAfter: 5000 },
      { now: 0, ...circumstances },
    );
    expect(reason).toEqual(words && expect.stringContaining(words));
  });
});

test.each([
  [[], 'command: must start with a program'],
  [['echo', 'secret\0'], 'command.1: must not hold a NUL character'],
  [['echo', 'secret'.repeat(11_000)], 'command: is longer than the limit of 64 KiB'],
])('a bad command line is refused without being quoted (%#)', (command, message) => {
  expect(() => parseInput(commandForm, { all: true, command })).toThrow(new Error(message));
});

describe('a connection to a listening tunnel', () => {
  const request = (...headers) => `POST /x HTTP/1.1\r\n${headers.join('\r\n')}\r\n\r\n`;
  const local = 'Host: 127.0.0.1:8080';

  test.each([
    ['ssh', 'SSH-2.0-OpenSSH_9.2\r\n', 'pass', 'pass'],
    ['TLS', '\x16\x03\x01\x02\x00', 'pass', 'pass'],
    ['a line that is not HTTP', 'GET /key\r\n', 'pass', 'pass'],
    ['a tool', request(local), 'pass', 'pass'],
    ['a tool, by IPv6', request('Host: [::1]:8080'), 'pass', 'pass'],
    ['a tool whose body looks like a header', `${request(local)}\nOrigin: x`, 'pass', 'pass'],
    ['half a head', `GET /x HTTP/1.1\r\n${local}\r\n`, 'read more', 'read more'],
    ['half a first line', 'POST /aaaa', 'read more', 'read more'],
    ['an address that is too long to see past', `POST /${'a'.repeat(70_000)}`, 'refuse', 'refuse'],
    ['a typed address', request(local, 'Sec-Fetch-Site: none'), 'pass', 'refuse'],
    ["the service's own page", request(local, 'Origin: http://127.0.0.1:8080'), 'pass', 'refuse'],
    ["another site's form", request(local, 'origin: https://example.com'), 'refuse', 'refuse'],
    ["another site's image", request(local, 'Sec-Fetch-Site: cross-site'), 'refuse', 'refuse'],
    ["another port's page", request(local, 'Origin: http://127.0.0.1:9'), 'refuse', 'refuse'],
    ['a name that now resolves to loopback', request('Host: 127.0.0.1.example.com:8080'), 'refuse', 'refuse'],
  ])('from %s', (_, start, toPort, toEngine) => {
    expect([screenConnection(start, true), screenConnection(start, false)]).toEqual([toPort, toEngine]);
  });
});

describe("a tunnel's end", () => {
  /** The other end sends `bytes` one at a time, and closes. */
  async function receiving(bytes: string) {
    const server = createServer({ noDelay: true }, async (far) => {
      await once(far, 'data');
      for (const byte of bytes) await new Promise((sent) => far.write(byte, () => setImmediate(sent)));
      far.end();
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const output = new PassThrough();
    const wire = asTunnelWire(connect(server.address().port, '127.0.0.1'));
    await carry(wire, Readable.from([]), output).finally(() => server.close());
    return text(output);
  }

  test('reads frames however they are split', async () => {
    expect(await receiving('\0\0\0\x02he\0\0\0\x03llo\0\0\0\0')).toBe('hello');
  });

  test.each(['', '\0\0\0\x02he', '\0\0\0\x05he', '\0\0\0'])(
    'takes a close after %j for a cut',
    async (bytes) => {
      await expect(receiving(bytes)).rejects.toThrow('The tunnel was cut');
    },
  );
});
