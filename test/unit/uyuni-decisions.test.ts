import { checkReplaceable } from '../../model/proxies/container-config';
import { configurationFolderIn, sshCommandFor } from '../../model/proxies/stock-proxy';

test.each([
  ['ssh://shop1', '-- shop1', '/etc/uyuni/proxy'],
  ['SSH://ann@Shop1.example.com:2222/', '-l ann -p 2222 -- shop1.example.com', '/etc/uyuni/proxy'],
  ['ssh://[::1]/srv/proxy', '-- ::1', '/srv/proxy'],
  ['root@shop1:', '-l root -- shop1', '/etc/uyuni/proxy'],
  ['shop1:/my proxy', '-- shop1', "'/my proxy'"],
])('%s is reached by ssh %s, in the folder %s', (source, words, folder) => {
  const command = sshCommandFor(source);
  expect(command.slice(0, -1).join(' ')).toBe(`ssh -T ${words}`);
  expect(command.at(-1).split(' -s -- ')[1]).toBe(folder);
});

test.each(['config.tar.gz', '-', './a:b', 'C:\\config.tar.gz', 'https://example.com/config.tar.gz'])(
  '%s is no host',
  (source) => expect(sshCommandFor(source)).toBeUndefined(),
);

test.each([
  ['ssh://-oProxyCommand=x', 'host: '],
  ['ssh://ann:secret@shop1', 'ann:***@'],
  ['shop1:2222', 'For a port, write ssh://shop1:2222'],
])('%s is refused', (source, cause) => expect(() => sshCommandFor(source)).toThrow(cause));

test('a tarball with the folders of two proxies is refused', () => {
  expect(() => configurationFolderIn(['a/config.yaml', 'b/config.yaml'])).toThrow('one proxy at a time');
});

describe("a call of Uyuni's API", () => {
  const proxies = [
    { fqdn: 'a.example.com', cnames: ['alias.example.com'] },
    { fqdn: 'b.example.com', cnames: [], node: 'shop1' },
  ];

  test('may change a proxy that has no node, and keep its names', () => {
    expect(() => checkReplaceable('a.example.com', ['alias.example.com'], proxies)).not.toThrow();
  });

  test.each([
    ['b.example.com', [], 'runs on the node shop1'],
    ['alias.example.com', [], 'is a name of the proxy a.example.com'],
    ['c.example.com', ['b.example.com'], 'is a name of the proxy b.example.com'],
  ])('for %s with the names %j is refused', (name, cnames, cause) => {
    expect(() => checkReplaceable(name, cnames, proxies)).toThrow(cause);
  });
});
