import fc from 'fast-check';
import { gunzipSync, gzipSync } from 'node:zlib';
import { packTarball, unpackTarball } from '../../adapters/formats/archive';
import { rewrite } from '../../model/boot/rewriting';
import { BeachheadError } from '../../model/errors';
import { formatToken, parseToken } from '../../model/nodes/join-token';
import { readAnswers } from '../../model/proxies/answers';
import { httpProxyUrl } from '../../model/values/addresses';
import { decodeText } from '../../model/values/decoding';
import { shellQuote } from '../../model/values/text';
import { holds, maybe, oneOf } from '../support/properties';

const label = fc.stringMatching(/^[a-z][a-z0-9]{0,8}$/);
const anyText = fc.string({ unit: 'binary', maxLength: 60 });
const jumbleOf = (...pieces) => fc.array(oneOf(...pieces), { maxLength: 25 }).map((all) => all.join(''));

/** Gives nothing for a refusal in our own words. Any other error is a bug. */
async function unlessRefused(read) {
  try {
    return await read();
  } catch (error) {
    if (!(error instanceof BeachheadError)) throw error;
    return undefined;
  }
}

describe('rewriting boot files', () => {
  const SERVER = 'hub.example.com';
  const redirection = {
    from: [SERVER, '192.0.2.1'],
    fqdn: 'proxy.shop.test',
    ipv4: '198.51.100.7',
    parentPort: 443,
    ports: { http: 80, https: 443 },
  };
  const MARKS = [
    ' ',
    '\n',
    '\r\n',
    '"',
    '=',
    ',',
    ':',
    '/',
    '@',
    '[',
    ']',
    '(',
    ')',
    'http://',
    'é',
    '::1',
    '80',
  ];

  test('changes no byte of a file that does not name the server', () =>
    holds(
      fc.oneof(
        anyText,
        jumbleOf(...MARKS, 'example.com', 'hub', '192.0.2.11', `my${SERVER}`, `${SERVER}.au`),
      ),
      (text) => {
        expect(rewrite(text, redirection)).toBe(text);
      },
    ));

  test('redirects each URL of the server, and nothing around it', () => {
    const word = fc.oneof(
      fc
        .tuple(label, oneOf('http', 'https'), oneOf(SERVER, SERVER.toUpperCase()), label)
        .map(([key, scheme, host, path]) =>
          [host, redirection.fqdn].map((name) => `x${key}=${scheme}://${name}/${path}/${SERVER}`),
        ),
      label.map((path) => ['192.0.2.1', redirection.ipv4].map((host) => `url=http://${host}/${path}`)),
      oneOf('gateway=192.0.2.1', 'nameserver=192.0.2.1', 'append', `initrd=/images/${SERVER}/initrd`).map(
        (same) => [same, same],
      ),
    );
    return holds(fc.tuple(fc.array(word), oneOf(' ', '\t', '\n', '\r\n', '" "')), ([words, gap]) => {
      const [before, after] = [0, 1].map((side) => words.map((pair) => pair[side]).join(gap));
      expect(rewrite(before, redirection)).toBe(after);
    });
  });

  test('changes nothing the second time, and keeps every line', () =>
    holds(jumbleOf(...MARKS, SERVER, SERVER, '192.0.2.1', 'server='), (text) => {
      const once = rewrite(text, redirection);
      expect(rewrite(once, redirection)).toBe(once);
      expect(once.split('\n')).toHaveLength(text.split('\n').length);
      return once !== text;
    }));
});

describe('a join token', () => {
  const host = oneOf('hub.example.com', '192.0.2.1', '[2001:db8::1]');
  const place = fc.tuple(host, fc.integer({ min: 1, max: 65_535 })).map((parts) => parts.join(':'));
  const password = fc.string({ unit: 'grapheme', minLength: 1 }).map(encodeURIComponent);
  const tokens = fc.record({
    node: label,
    gateways: fc.array(place, { minLength: 1, maxLength: 3 }),
    pin: fc.stringMatching(/^[0-9a-f]{64}$/),
    secret: fc.stringMatching(/^[A-Za-z0-9_-]{43}$/),
    httpProxy: maybe(
      fc.tuple(label, password, place).map(([user, word, at]) => httpProxyUrl.parse(`${user}:${word}@${at}`)),
    ),
  });

  test('reads as it was written, with any white space around it', () =>
    holds(fc.tuple(tokens, oneOf('', '\n', ' \r\n')), ([token, space]) => {
      expect(parseToken(space + formatToken(token) + space)).toEqual({ ...token, version: 'bh1' });
    }));

  test('is refused when it is cut short', () =>
    holds(fc.tuple(tokens, fc.nat()), ([token, at]) => {
      const text = formatToken({ ...token, httpProxy: undefined });
      expect(parseToken(text.slice(0, at % text.length))).toBeUndefined();
    }));

  test('is refused, or means what it says, when text is put into it', () =>
    holds(fc.tuple(tokens, fc.nat(), anyText), ([token, at, more]) => {
      const text = formatToken(token);
      const read = parseToken(text.slice(0, at % text.length) + more + text.slice(at % text.length));
      if (!read) return false;
      expect(parseToken(formatToken(read))).toEqual(read);
      expect(formatToken(read)).toMatch(/^[\w.,:/@%~[\]-]+$/);
    }));
});

describe('a tarball', () => {
  const file = (name) =>
    fc.record({
      name,
      mode: oneOf(0o600, 0o644),
      content: fc.uint8Array({ maxLength: 1500, size: 'max' }).map((bytes) => Buffer.from(bytes)),
    });
  const files = fc.uniqueArray(file(label), { minLength: 1, maxLength: 4, selector: ({ name }) => name });

  test('unpacks to what was packed', () =>
    holds(files, async (packed) => {
      expect(await unpackTarball(await packTarball(packed))).toEqual(packed);
    }));

  test('gives no name that leaves its folder', () =>
    holds(
      file(jumbleOf('..', '/', '.', 'a', '\\').filter((name) => !/(^|\/)$/.test(name))),
      async (packed) => {
        const [read] = (await unlessRefused(async () => unpackTarball(await packTarball([packed])))) ?? [];
        if (!read) return false;
        expect(read.name).not.toMatch(/^\/|(^|\/)\.\.(\/|$)/);
      },
    ));

  test('that is damaged or cut on its way is refused, or is still the same', () =>
    holds(fc.tuple(files, fc.nat(), fc.boolean()), async ([packed, at, cut]) => {
      const tarball = await packTarball(packed);
      if (!cut) tarball[at % tarball.length] ^= 0x10;
      const read = await unlessRefused(() =>
        unpackTarball(cut ? tarball.subarray(0, at % tarball.length) : tarball),
      );
      expect(read ?? packed).toEqual(packed);
    }));

  test('that was cut before it was compressed gives no part of a file', () =>
    holds(fc.tuple(files, fc.nat()), async ([packed, at]) => {
      const tar = gunzipSync(await packTarball(packed));
      const read =
        (await unlessRefused(() => unpackTarball(gzipSync(tar.subarray(0, at % tar.length))))) ?? [];
      expect(read).toEqual(packed.slice(0, read.length));
    }));
});

describe('an answer file', () => {
  const value = fc
    .oneof(
      fc.string({ unit: 'grapheme' }),
      jumbleOf('a', ' ', '$', '`', '\\', '"', "'", '#', ';', '(', ')', '=', '\n'),
    )
    .filter((text) => text.trim() !== '');
  const inDoubleQuotes = (text) =>
    /[“”]/.test(text) ? shellQuote(text) : `"${text.replace(/["\\$`]/g, '\\$&')}"`;
  const saved = oneOf(
    (text) => Buffer.from(text),
    (text) => Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}`),
    (text) => Buffer.from(`\uFEFF${text}`, 'utf16le'),
  );

  test('gives a value as a shell would, however it is quoted and saved', () =>
    holds(
      fc.tuple(
        value,
        oneOf(shellQuote, inDoubleQuotes),
        oneOf('', 'export ', '# A note\n\n  '),
        oneOf('', '\n', ' # why\n'),
        saved,
      ),
      ([organisation, quote, before, after, save]) => {
        const { fields } = readAnswers(
          decodeText(save(`RHN_PARENT=up\n${before}SSL_ORG=${quote(organisation)}${after}`), 'answers'),
        );
        expect(fields).toMatchObject({ server: 'up', subject: { organisation } });
      },
    ));

  test('never takes a variable or a command for a value', () =>
    holds(
      fc.tuple(jumbleOf('a', ' ', '\\\\', '\\"', '\\$'), oneOf('$HOME', '${HOME}', '$(id)', '`id`')),
      ([before, code]) => {
        expect(() => readAnswers(`SSL_ORG="${before}${code}"`)).toThrow(/line 1 has a variable or a command/);
      },
    ));

  test('of any text is read or refused in our own words', () =>
    holds(
      jumbleOf(
        'HTTP_USERNAME=',
        'SSL_CNAME=',
        'USE_SSL=',
        '\nA=',
        'b',
        ' ',
        '\n',
        '"',
        "'",
        '“',
        '\\',
        '(',
        ')',
        '#',
        '\0',
      ),
      async (text) => {
        const read = await unlessRefused(() => readAnswers(text));
        return read !== undefined;
      },
    ));
});
