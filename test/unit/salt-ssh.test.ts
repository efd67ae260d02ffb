import { commandFor } from '../../model/proxies/ssh-commands';
import { barePublicKey, keepingKeys } from '../../model/proxies/ssh-keys';
import { hop, PROXY_KEY, READ_KEY, tunnel } from '../support/salt-ssh';

const places = { publicKey: 'PUB', knownHosts: 'KNOWN', clientConfig: 'CONFIG', https: '127.0.0.1:8443' };
const run = (line: string) => commandFor(line, places).join(' ');
const ONWARD = '/usr/bin/ssh -F CONFIG -p 8022 -o StrictHostKeyChecking=no -o User=mgrsshtunnel';

test.each([
  [READ_KEY, 'cat PUB'],
  ['/usr/bin/ssh-keygen -R [till]:2222', '/usr/bin/ssh-keygen -f KNOWN -R [till]:2222'],
  [`${hop(PROXY_KEY, 'b', '-W [fd00::1]:22')} `, `${ONWARD} -W [fd00::1]:22 -- b`],
  [
    `${hop(PROXY_KEY, 'b', '-o ConnectTimeout=180')} ${READ_KEY}`,
    `${ONWARD} -o ConnectTimeout=180 -- b ${READ_KEY}`,
  ],
  [`${hop(PROXY_KEY, 'b')}\n-oProxyCommand=id`, `${ONWARD} -- b -oProxyCommand=id`],
  [
    tunnel('till', 'OWN'),
    '/usr/bin/ssh -F CONFIG -o StrictHostKeyChecking=no -o User=root -R 1233:127.0.0.1:8443 -- till ' +
      'ssh -i OWN -W till:22 -o StrictHostKeyChecking=no -o User=root till',
  ],
  [
    '/usr/bin/ssh -R 1233:proxy.example.com:443 till',
    '/usr/bin/ssh -F CONFIG -R 1233:127.0.0.1:8443 -- till',
  ],
])('%s becomes %s', (line, command) => expect(run(line)).toBe(command));

test.each([
  '',
  'sh',
  '/usr/bin/scp -f /etc/uyuni/httpd.yaml',
  `cat ${PROXY_KEY}`,
  `${READ_KEY} /etc/passwd`,
  `${READ_KEY};id`,
  '/usr/bin/ssh-keygen -R -D/tmp/a.so',
  '/usr/bin/ssh-keygen -R till -f /etc/passwd',
  '/usr/bin/ssh',
  '/usr/bin/ssh -p',
  ...[
    '-o ProxyCommand=id',
    '-oProxyCommand=id',
    '-o KnownHostsCommand=id',
    '-o User=$(id)',
    '-o User=%d',
    '-F /etc/passwd',
    '-E /run/log',
    '-I /tmp/a.so',
    '-i /etc/passwd',
    '-J other',
    '-D 1080',
    '-L 80:other:80',
    '-R 1233:localhost:2375',
    '-R 1233:/run/docker.sock',
    '-W /run/docker.sock',
    '--',
  ].map((option) => `/usr/bin/ssh ${option} till`),
])('"%s" is refused', (line) => expect(() => run(line)).toThrow('only carries Salt SSH'));

test.each([
  [' ssh-rsa AAA= root@uyuni\n', 'ssh-rsa AAA='],
  ['ssh-rsa AAA\nssh-rsa BBB', 'ssh-rsa AAA'],
  ['cert-authority ssh-rsa AAA', undefined],
  ['ssh-rsa A,A', undefined],
])('of the authorised key %j, sshd gets %s', (text, key) => expect(barePublicKey(text)).toBe(key));

test('after many registrations a proxy has its first pair, the newest parent, and no more keys than OpenSSH lets it try', () => {
  const made = (count: number) => ({
    systemId: 'ID',
    ssh: {
      server_ssh_key_pub: `parent ${count}`,
      server_ssh_push: `key ${count}`,
      server_ssh_push_pub: `pub ${count}`,
    },
  });
  expect([1, 2, 3, 4, 5, 6, 7].map(made).reduce(keepingKeys, undefined)).toEqual({
    systemId: 'ID',
    ssh: { server_ssh_key_pub: 'parent 7', server_ssh_push: 'key 1', server_ssh_push_pub: 'pub 1' },
    laterKeys: ['key 7', 'key 6', 'key 5', 'key 4'],
  });
});
