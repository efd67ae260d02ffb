import { adaptMenu } from '../../model/boot/menus';
import { bootFileFor, tftpSourceOf, withParent } from '../../model/boot/on-demand';
import { imageLinkIn, imagePathIn } from '../../model/boot/saltboot';
import { blocksCovered, largestBlock, parsePacket, termsFor } from '../../model/boot/tftp';
import { entryOfProxy } from '../../model/fleet/file/export';
import { pathOnProxy, warmRequest } from '../../model/proxies/jobs';
import { completeSpec, tftpUnderUyuni } from '../../model/proxies/plan';
import { proxySpec } from '../../model/proxies/setting-schemas';
import { branch, grubEntry, grubMenu, pxelinuxEntry, pxelinuxMenu } from '../support/boot-menus';

const [FQDN, SERVER] = ['shop1.example.com', 'uyuni.example.com'];

describe('a name asked for by TFTP', () => {
  test.each([
    ['pxelinux.0', '/tftp/pxelinux.0', undefined],
    ['/images/sles:1:Org/linux', '/tftp/images/sles:1:Org/linux', undefined],
    ['//grub/./a b?c#d%', '/tftp/grub/a b?c#d%', undefined],
    ['\\boot\\bcd', '/tftp/boot/bcd', undefined],
    ['pxelinux.cfg/01-aa-bb-cc-dd-ee-ff', '/tftp/pxelinux.cfg/01-aa-bb-cc-dd-ee-ff', 'pxelinux'],
    ['pxelinux.cfg/default', '/tftp/pxelinux.cfg/default', 'pxelinux'],
    ['/grub/system/aa:bb:cc:dd:ee:ff', '/tftp/grub/system/aa:bb:cc:dd:ee:ff', 'grub'],
    ['grub/x86_64_menu_items.cfg', '/tftp/grub/x86_64_menu_items.cfg', 'grub'],
    ['ipxe/default.ipxe', '/tftp/ipxe/default.ipxe', 'other'],
  ])('%s is %s', (name, path, syntax) => {
    expect(bootFileFor(name)).toMatchObject({ wanted: { path }, syntax });
  });

  test.each([
    ...['', '/', 'pxelinux.cfg/0A4D00FA', 'grub/grub.cfg-01-aa'].map((name) => [name, 1] as const),
    ...['../pub/a', 'a/../../b', '..\\a', '%2e%2e/a', '%252e%252e/a', '..;/a', 'a\r\nb'].map(
      (name) => [name, 2] as const,
    ),
  ])('%j gets error %i without a question to the parent', (name, code) => {
    expect(() => bootFileFor(name)).toThrow(expect.objectContaining({ code }));
  });
});

describe('a menu', () => {
  const redirection = { fqdn: FQDN, from: [SERVER], parentPort: 443, ports: { http: 80, https: 443 } };
  const [own, second] = [branch('0042', FQDN), branch('0043', FQDN.toUpperCase())];
  const longer = branch('7', `${FQDN}.au`);
  const install = (host: string) => ['sles', `install=http://${host}/ks/dist/sles MASTER=${FQDN}`];

  test.each([
    ['pxelinux', pxelinuxMenu],
    ['grub', grubMenu],
  ] as const)(
    'for %s keeps every entry, with the proxy in place of the server, if none is its branch',
    (syntax, menu) => {
      expect(adaptMenu(menu(install(SERVER), longer), syntax, redirection)).toBe(menu(install(FQDN), longer));
    },
  );

  test("for PXELINUX keeps the branch's entries alone, and boots the first", () => {
    expect(adaptMenu(pxelinuxMenu(install(SERVER), longer, own, second), 'pxelinux', redirection)).toBe(
      `DEFAULT menu\nPROMPT 0\nTIMEOUT 200\n\n${pxelinuxEntry(own)}\tMENU DEFAULT\nONTIMEOUT 0042\n${pxelinuxEntry(second)}MENU end\n`,
    );
  });

  test("for one terminal may be in lower case, have Windows' line ends, and lack the last", () => {
    const entry = `label till\r\n append ${own[1]}`;
    expect(adaptMenu(`ontimeout till\r\n${entry}`, 'pxelinux', redirection)).toBe(
      `${entry}\n\tMENU DEFAULT\nONTIMEOUT till\n`,
    );
  });

  const chosen = (entry: string) =>
    `${entry.replace(' {\n', ' --id saltboot {\n')}if [ -z "$default" -o "$default" = local ]; then\n  set default=saltboot\nfi\n`;
  const withVariable = grubEntry(['a', `${own[1]} \${options}`]);

  test.each([
    [
      'keeps the first of the branch, and the lines before',
      `set timeout=1\n${grubMenu(longer, own, second)}echo\n`,
      `set timeout=1\n${chosen(grubEntry(own))}`,
    ],
    ['reads on past a line that ends with a variable', withVariable, chosen(withVariable)],
    [
      'leaves no submenu open, and no function either',
      `function f {\n}\nsubmenu 'a' {\n${grubEntry(longer)}}\nsubmenu 'b' {\n${grubEntry(own)}}\n`,
      `function f {\n}\n${chosen(grubEntry(own))}`,
    ],
  ])('for GRUB %s', (_, menu, adapted) => expect(adaptMenu(menu, 'grub', redirection)).toBe(adapted));

  test("names the proxy for its parent too, with the proxy's port and without the parent's path", () => {
    const moved = withParent(
      { ...redirection, ports: { http: 81, https: 443 } },
      'https://stock.example.com/up',
    );
    expect(adaptMenu(`a=http://stock.example.com/up/ks b=http://${SERVER}/ks`, 'other', moved)).toBe(
      `a=http://${FQDN}:81/ks b=http://${FQDN}:81/ks`,
    );
  });

  test('that is no text stays as it is', () => {
    expect(adaptMenu(`\0http://${SERVER}/`, 'other', redirection)).toBe(`\0http://${SERVER}/`);
  });
});

describe('TFTP', () => {
  const read = (...fields: string[]) => parsePacket(Buffer.from(`\0\x01${fields.join('\0')}\0`));

  test.each([
    [
      'octet',
      ['BLKSIZE', '9000', 'tsize', '0', 'windowsize', '500'],
      { blksize: 1448, tsize: 7, windowsize: 32 },
    ],
    ['octet', ['blksize', '7', 'windowsize', '0', 'timeout', '255', 'multicast', '', 'blksize2'], {}],
    ['octet', ['blksize', '1e3', 'timeout', '3'], { timeout: 3 }],
    ['NetASCII', ['tsize', '0'], {}],
  ])('in mode %s answers %j with %j', (mode, options, accepted) => {
    const { request } = read('a', mode, ...options) as never;
    expect(Object.fromEntries(termsFor(request, 7, largestBlock('ipv6', 9000)).accepted)).toEqual(accepted);
  });

  test('refuses a request that is cut short, and answers no stray packet', () => {
    expect(read('a')).toMatchObject({ error: { code: 4 } });
    for (const stray of ['', '\0\x04\0', '\0\x03\0\x01data', 'junk'])
      expect(parsePacket(Buffer.from(stray))).toBeUndefined();
  });

  test.each([
    ['all of a window', 8, 5, 4],
    ['a part of it', 6, 5, 2],
    ['nothing if it is old', 4, 5, 0],
    ['nothing that was not sent', 9, 5, 0],
    ['blocks on both sides of the wrap', 1, 3 * 65536 - 2, 4],
  ])('takes an acknowledgement for %s', (_, block, first, covered) => {
    expect(blocksCovered(block, first, 4)).toBe(covered);
  });
});

describe("Saltboot's addresses", () => {
  test.each([
    [`http://${SERVER}/os-images/1/a%20b.xz`, '/os-images/1/a%20b.xz'],
    ['https://stock.example.com/mirror/os-images/1/a', '/os-images/1/a'],
    ['/os-images/1/a', '/os-images/1/a'],
    ['https://portal.example.com/login?to=/os-images/1/a', undefined],
    ['/os-images/../rhn/a', undefined],
    ['/os-images/..%2frhn/a', undefined],
  ])('a redirect to %s leads to %s', (location, path) => {
    expect(imagePathIn(301, { location }, new URL('https://stock.example.com/mirror'))).toBe(path);
  });

  test('each organisation has its own answer, and nothing but a plain GET or HEAD has one', () => {
    const keys = ['1', '2'].map((id) => imageLinkIn('GET', `/saltboot/a?orgid=${id}`).key);
    expect(new Set(keys).size).toBe(2);
    expect([
      imageLinkIn('POST', '/saltboot/a?orgid=1'),
      imageLinkIn('GET', '/saltboot/../a?orgid=1'),
    ]).toEqual([undefined, undefined]);
  });

  test('one can be warmed, and no other query or kind of file', () => {
    const parse = (file: string) => warmRequest.safeParse({ all: true, files: [file] });
    const [address] = parse(`https://${SERVER}/up/saltboot/a?orgid=1`).data.files;
    expect(pathOnProxy(address, `https://${SERVER}/up`)).toBe('/saltboot/a?orgid=1');
    expect(parse('/os-images/a?token').error.message).toContain('must not have a query');
    expect(parse('/pub/a').error.message).toContain('must be a file under /os-images');
    expect(warmRequest.safeParse({ all: true }).error.message).toContain('must name a repository');
  });
});

describe('where boot files come from', () => {
  const fqdn = FQDN as never;
  const old = proxySpec.parse({ server: `https://${SERVER}`, uyuni: true });

  test.each([
    ['a new proxy under Uyuni', {}, undefined, { tftp: true, tftpFrom: 'parent' }],
    [
      'one that shares its host',
      { httpPort: 81, httpsPort: 444 },
      undefined,
      { tftp: false, tftpFrom: 'parent' },
    ],
    ['one from before the setting', {}, old, { tftp: false, tftpFrom: 'sync' }],
  ])('for %s', (_, request, existing, defaults) => {
    expect(tftpUnderUyuni({ fqdn, ...request }, existing)).toEqual(defaults);
  });

  test.each([
    ["Uyuni's own tarball", undefined, 'parent'],
    ['an unmanaged proxy that turns it off', { tftp: false }, undefined],
    ['an unmanaged proxy that is not under Uyuni', { uyuni: false }, undefined],
    ['a tarball from before the setting', { gateway: {}, uyuni: true, tftp: true }, 'sync'],
    ['one that has TFTP off', { gateway: {}, uyuni: true }, undefined],
    ['one that names its parent', { gateway: {}, tftp: true, tftp_from: 'parent' }, 'parent'],
  ])('in the container, for %s', (_, ours, source) => expect(tftpSourceOf(ours as never)).toBe(source));

  test('naming a source turns TFTP on, unless the request turns it off', () => {
    expect(completeSpec({ fqdn, tftpFrom: 'parent' }, old).tftp).toBe(true);
    expect(completeSpec({ fqdn, tftpFrom: 'parent', tftp: false }, old).tftp).toBe(false);
  });

  test('an export makes the same proxy in a new fleet', () => {
    const request = entryOfProxy(FQDN, old) as never;
    expect(completeSpec(request, tftpUnderUyuni(request, undefined))).toEqual(old);
  });
});
