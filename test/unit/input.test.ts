import { z } from 'zod';
import { engineUrl, hostPort, networkOf, webAddress } from '../../model/values/addresses';
import { decodeText } from '../../model/values/decoding';
import { fqdn, nodeName } from '../../model/values/names';
import { parseInput, parseJson } from '../../model/values/parse';
import { megabytes, port, secretLifetime } from '../../model/values/quantities';

const schemas = { fqdn, nodeName, webAddress, engineUrl, hostPort, secretLifetime, megabytes, port };

test.each([
  ['fqdn', ' Proxy.Example.COM. ', 'proxy.example.com'],
  ['fqdn', 'https://proxy.example.com/', 'proxy.example.com'],
  ['fqdn', '\u00a0proxy.example.com\u200b', 'proxy.example.com'],
  ['fqdn', 'filiale.münchen.example', 'filiale.xn--mnchen-3ya.example'],
  ['nodeName', ' Shop_12.North ', 'shop_12.north'],
  ['nodeName', '0042', '0042'],
  ['webAddress', 'Uyuni.Example.com.', 'https://uyuni.example.com'],
  ['webAddress', 'uyuni:8443', 'https://uyuni:8443'],
  ['webAddress', 'HTTP://10.0.0.1:80/Mirror/', 'http://10.0.0.1/Mirror'],
  ['webAddress', 'https://[2001:DB8::1]:8443', 'https://[2001:db8::1]:8443'],
  ['engineUrl', 'ssh://Ops@Shop1.example.com:2222/', 'ssh://Ops@shop1.example.com:2222'],
  ['engineUrl', 'tcp://10.0.0.5', 'tcp://10.0.0.5'],
  ['hostPort', 'Hub.example.com:07443', 'hub.example.com:7443'],
  ['hostPort', '[::]:0', '[::]:0'],
  ['secretLifetime', '2 Weeks', '14d'],
  ['secretLifetime', '1.5h', '1h30m'],
  ['secretLifetime', '1h 30 min', '1h30m'],
  ['megabytes', '100 GB', 102400],
  ['megabytes', 2048, 2048],
  ['port', ' 8443', 8443],
])('%s reads %j as %j, and that as itself', (schema, typed, value) => {
  expect(parseInput(schemas[schema], typed)).toBe(value);
  expect(parseInput(schemas[schema], value)).toBe(value);
});

test.each([
  ['fqdn', '', 'is empty'],
  ['fqdn', 'proxy', 'is not fully qualified'],
  ['fqdn', '10.0.0.1', 'is an IP address'],
  ['fqdn', '*.example.com', 'is a wildcard'],
  ['fqdn', 'proxy.example.com:8443', 'no space, port or path'],
  ['fqdn', '../../fleet/root', 'no space, port or path'],
  ['fqdn', 'a..example.com', 'between its dots'],
  ['fqdn', '-a.example.com', 'between its dots'],
  ['fqdn', 'a_b.example.com', 'between its dots'],
  ['fqdn', `${'a'.repeat(64)}.example.com`, 'between its dots'],
  ['fqdn', `${'abcdefghi.'.repeat(26)}com`, 'longer than 253'],
  ['nodeName', 'a/b', 'must be letters'],
  ['nodeName', '..', 'must be letters'],
  ['nodeName', '\u212a8s', 'must be letters'],
  ['nodeName', 'n'.repeat(64), 'longer than 63'],
  ['webAddress', '010.0.0.1', 'not a valid host name or address'],
  ['webAddress', 'https://a.example.com/$host;', 'must be percent-encoded'],
  ['webAddress', 'https://a.example.com/?token=1', 'must not have a query'],
  ['webAddress', 'https://a.example.com:0', 'has port 0'],
  ['webAddress', 'https://a"b.example.com', 'between its dots'],
  [
    'webAddress',
    'https://me:hunter2@a.example.com',
    '"https://me:***@a.example.com" must not hold a password',
  ],
  ['engineUrl', 'shop1.example.com', 'must look like ssh://HOST or tcp://HOST'],
  ['engineUrl', 'ssh://-oProxyCommand=x', 'between its dots'],
  ['engineUrl', 'ssh://-l@host', 'has an invalid user name'],
  ['hostPort', 'hub.example.com', 'must be HOST:PORT'],
  ['hostPort', 'hub:65536', 'must be HOST:PORT'],
  ['secretLifetime', '14', 'with a unit'],
  ['secretLifetime', '1 month', 'with a unit'],
  ['secretLifetime', '-1h', 'with a unit'],
  ['secretLifetime', '91d', 'between 1s and 90d'],
  ['megabytes', '1,000', 'no separators'],
  ['megabytes', '1.000', 'no separators'],
  ['megabytes', 0, 'whole number of megabytes'],
  ['port', '0x50', 'from 1 to 65535'],
])('%s refuses %j: %s', (schema, typed, rule) => {
  expect(() => parseInput(schemas[schema], typed)).toThrow(rule);
});

test.each([
  ['192.0.2.7', '192.0.2.7'],
  ['::ffff:192.0.2.7', '192.0.2.7'],
  ['2001:db8:1:2:3:4:5:6', '2001:db8:1:2::/64'],
  ['2001:db8::5:6:7:8:9', '2001:db8:0:5::/64'],
])('guesses from %s count against %s', (address, network) => {
  expect(networkOf(address)).toBe(network);
});

test('a damaged document is refused by name, and none of it is quoted', () => {
  const read = () => parseJson(z.object({ key: z.string() }), '{"key": hunter2}', 'identity.json');
  expect(read).toThrow(
    expect.objectContaining({ code: 'Corrupt', message: 'Cannot read identity.json: it is not JSON.' }),
  );
});

test.each([
  ['Windows-1252, as Excel saves CSV', Buffer.from('fqdn,city\r\na.example.com,Köln\r\n', 'latin1'), 2],
  ['UTF-16 with no byte-order mark', Buffer.from('fqdn\r\n', 'utf16le'), 1],
])('a file in %s is refused for its encoding, with the way to save it', (_, bytes, line) => {
  expect(() => decodeText(bytes, 'file')).toThrow(new RegExp(`^file: line ${line} .*encoding.*"CSV UTF-8"`));
});

test.each([
  ['UTF-8', Buffer.from('Köln\r\n')],
  ['UTF-8 with a mark', Buffer.from('\uFEFFKöln\r')],
  ['UTF-16', Buffer.from('\uFEFFKöln\r\n', 'utf16le')],
  ['big-endian UTF-16', Buffer.from('\uFEFFKöln\n', 'utf16le').swap16()],
])('a file in %s reads like a clean one', (_, bytes) => {
  expect(decodeText(bytes, 'file')).toBe('Köln\n');
});
