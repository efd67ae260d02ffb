import { rewrite } from '../../model/boot/rewriting';

const PROXY = 'proxy.shop.example.com';
const SERVER = 'uyuni.example.com';
const usual = {
  from: [SERVER, 'hub', '192.0.2.1', '2001:db8::1'],
  parentPort: 8099,
  fqdn: PROXY,
  ipv4: '10.1.0.2',
  ipv6: 'fd00::2',
  ports: { http: 80, https: 443 },
};
const moved = { ...usual, ports: { http: 8080, https: 8443 } };

test.each([
  ['a URL', `inst.ks=http://${SERVER}/cblr/x`, `inst.ks=http://${PROXY}/cblr/x`],
  ['any case', 'url=HTTP://Uyuni.Example.COM:80/', `url=HTTP://${PROXY}:80/`],
  ['a final dot', `http://${SERVER}./x`, `http://${PROXY}/x`],
  ['a login', 'https://me:pw@hub:8099/', `https://me:pw@${PROXY}/`],
  ['an address', 'tftp://192.0.2.1/k tftp://hub:69/k', `tftp://10.1.0.2/k tftp://${PROXY}:69/k`],
  [
    'IPv6, however spelt',
    'http://[2001:DB8:0::1]:8099/ master=2001:db8::1',
    'http://[fd00::2]/ master=fd00::2',
  ],
  [
    'URLs inside an option',
    'root=live:http://hub/a ds=nocloud;s=http://hub/ initrd=http://hub/a,http://hub/b',
    `root=live:http://${PROXY}/a ds=nocloud;s=http://${PROXY}/ initrd=http://${PROXY}/a,http://${PROXY}/b`,
  ],
  ["Salt's master", `MASTER=${SERVER} salt_master="hub"\r\n`, `MASTER=${PROXY} salt_master="${PROXY}"\r\n`],
  ['a short name as a host', 'http://hub/hub/ server=hub', `http://${PROXY}/hub/ server=${PROXY}`],
  [
    "Debian's options",
    'auto url=hub mirror/http/hostname=hub:8099',
    `auto url=${PROXY} mirror/http/hostname=${PROXY}`,
  ],
  [
    'a GRUB device',
    'linux (http,hub:8099)/k (tftp,hub)/i (pxe:hub)/j',
    `linux (http,${PROXY})/k (tftp,${PROXY})/i (pxe:${PROXY})/j`,
  ],
  ["GRUB's root", "set root='http,192.0.2.1:8099'", "set root='http,10.1.0.2'"],
  ["GRUB's default server", 'set net_default_server=192.0.2.1', 'set net_default_server=10.1.0.2'],
  [
    "PXELINUX's TFTP host",
    'KERNEL hub::k\nAPPEND initrd=192.0.2.1::a,hub::b',
    `KERNEL ${PROXY}::k\nAPPEND initrd=10.1.0.2::a,${PROXY}::b`,
  ],
  [
    'an iPXE setting',
    `set server ${SERVER}\nset net0/next-server:ipv4 192.0.2.1`,
    `set server ${PROXY}\nset net0/next-server:ipv4 10.1.0.2`,
  ],
])('changes %s', (_, before, after) => expect(rewrite(before, usual)).toBe(after));

describe.each(['hub', SERVER, '192.0.2.1', '[2001:db8::1]'])('with the server as %s, leaves', (host) => {
  test.each([
    'nfsroot=H:/srv/live root=nfs4:H:/srv root=H:/srv inst.repo=nfs:H:/srv/tree inst.ks=nfs:nfsvers=4:H:/ks',
    'install=nfs://H/srv/tree url=ftp://me:pw@H/a.iso install=smb://H/s rsync://H/m sftp://H/x nbd://H',
    'inst.syslog=H inst.syslog=H:514 loghost=H log_host=H syslog-server=H inst.vncconnect=H:5500 puppet_master=H',
    'netroot=iscsi:H::::iqn.2020-01.test:a sanboot iscsi:@H::3260::iqn root=nbd:H:root netconsole=@/,@H/',
    'nfsserver=H nfs_server=H mirror/ftp/hostname=H hostname=H server=H:/srv',
    'install=nfs server=H serverdir=/srv',
    'proxy=http://H inst.proxy=http://H:8099/ mirror/http/proxy="http://H/" http_proxy=http://H:3128',
    'http://H:9000/ https://H:9000/ tftp://H:6969/k (http,H:9000)/k (tftp,H:8099)/k master=H:4606 http://H:${port}/',
    'nameserver=H netcfg/get_gateway=H ip=192.0.2.9::H:24 ip=H::192.0.2.9:24 rd.route=10.0.0.0/8:H',
    'set syslog H\nset dns H\nntp H\nping H\nnet_add_dns H',
    'menu title Install from H | label=H kernel /images/H/linux ks=http://other.example/system/H',
    'http://H@other.example/ http://H:80@other.example/',
  ])('%j', (line) => {
    const text = line.replaceAll('H', host);
    for (const redirection of [usual, moved]) expect(rewrite(text, redirection)).toBe(text);
  });
});

test.each([
  [
    'longer names',
    `http://my${SERVER}/ http://a.${SERVER}/ server=${SERVER}.au server=${SERVER}-2 http://hub\${n}.test/`,
  ],
  [
    'longer addresses',
    'http://192.0.2.10 http://1192.0.2.1 host=192.0.2.1.5 http://[2001:db8::1:2] host=2001:db8::12',
  ],
  ['a name with other characters for its dots', 'server=uyuni-example.com server=192a0.2.1'],
  ['bytes that are no UTF-8', 'menu label Caf\xe9\xa0\x85 hwaddr=aa:bb:cc:dd:ee:ff'],
])('leaves %s alone', (_, text) => expect(rewrite(text, usual)).toBe(text));

test('leaves the master alone if the proxy does not carry Salt', () =>
  expect(rewrite(`MASTER=${SERVER}`, { ...usual, salt: false })).toBe(`MASTER=${SERVER}`));

test("gives a proxy's name where it has no address", () =>
  expect(
    rewrite('http://192.0.2.1/ https://[2001:db8::1]/', { ...usual, ipv4: undefined, ipv6: undefined }),
  ).toBe(`http://${PROXY}/ https://${PROXY}/`));

test.each([
  [
    'http://me:pw@hub/ https://hub:443/ tftp://hub/',
    `http://me:pw@${PROXY}:8080/ https://${PROXY}:8443/ tftp://${PROXY}/`,
  ],
  ['(http,hub)/k (http,2001:db8::1)/k', `(http,${PROXY}:8080)/k (http,[fd00::2]:8080)/k`],
  [
    'mirror/http/hostname=hub mirror/https/hostname=hub',
    `mirror/http/hostname=${PROXY}:8080 mirror/https/hostname=${PROXY}:8443`,
  ],
  ['server=hub server=hub:8099', `server=hub server=${PROXY}:8080`],
  ['chain http://${next-server}/a', 'chain http://${next-server}:8080/a'],
  [
    'linux (http)/k (http,$net_default_server:8099)/i',
    'linux (http,$net_default_server:8080)/k (http,$net_default_server:8080)/i',
  ],
  [
    'set next-server other\nchain http://${next-server}/a',
    'set next-server other\nchain http://${next-server}/a',
  ],
])('on a proxy with other ports, %j becomes %j', (before, after) => {
  expect(rewrite(before, moved)).toBe(after);
  expect(rewrite(after, moved)).toBe(after);
});

test.each([
  ['http://hub:9000/mirror/os (http,hub:9000)/mirror/k', `http://${PROXY}/os (http,${PROXY})/k`],
  ['http://hub:9000/mirrors/os http://hub/cblr', 'http://hub:9000/mirrors/os http://hub/cblr'],
  [`http://${SERVER}/cblr`, `http://${PROXY}/cblr`],
])('two levels below http://hub:9000/mirror, %j becomes %j', (before, after) => {
  const above = [
    { hosts: ['upper.example.com'], port: 8099, path: '' },
    { hosts: ['hub'], port: 9000, path: '/mirror' },
  ];
  expect(rewrite(before, { ...usual, above })).toBe(after);
});

describe('a variable', () => {
  test.each([
    ['set s hub\r\necho From ${s}\r\nkernel http://${s}/k', usual],
    ['isset ${s} || set s hub\nchain tftp://${s}/k', moved],
    ['set s="hub"\nlinux (http,$s)/k master=${s}', usual],
    ['s=hub\nlinux (http,$s)/k', usual],
    ['set s other\nset s hub\nkernel http://${s}/k', usual],
  ])('gets the name of the proxy in %j', (text, redirection) =>
    expect(rewrite(text, redirection)).toBe(text.replace('hub', PROXY)),
  );

  test.each([
    [
      'is also used for NFS',
      'set server hub\nkernel http://${server}/k nfsroot=${server}:/srv\nimgargs k log=${server}',
      `set server hub\nkernel http://${PROXY}:8080/k nfsroot=hub:/srv\nimgargs k log=\${server}`,
    ],
    ['has no room for the port', 'set s=hub\nlinux (http,$s)/k', `set s=hub\nlinux (http,${PROXY}:8080)/k`],
    [
      'has a port and a path',
      'set s hub:8099/os\nchain http://${s}/k',
      `set s ${PROXY}:8080/os\nchain http://\${s}/k`,
    ],
    ['holds a URL', 'set s http://hub/os\nchain ${s}/k', `set s http://${PROXY}:8080/os\nchain \${s}/k`],
  ])('leads to the proxy if it %s', (_, before, after) => expect(rewrite(before, moved)).toBe(after));

  test.each([
    'set server hub\nkernel k nfsroot=${server}:/srv',
    'set os=hub\nlinux /images/$os/k',
    'set s hub\nset s other\nkernel http://${s}/k nfsroot=${s}:/srv',
  ])('stays in %j', (text) => expect(rewrite(text, usual)).toBe(text));
});
