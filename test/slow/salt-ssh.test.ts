import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { saltPrograms } from '../../scripts/src/tools';
import { certificate, saved } from '../support/certificates';
import { describeWithLab, eventually } from '../support/conditions';
import { Lab, n1, n2, n3, n4, paste, sh } from '../support/lab';
import { StandInParent } from '../support/parent';
import { chain, hop, PROXY_KEY, READ_KEY, tunnel } from '../support/salt-ssh';
import { scratch, succeeded } from '../support/shell';
import { sshPair } from '../support/uyuni';
import { daemonOn, socketOn } from '../support/wires';

const [UPPER, LOWER, CLIENT] = ['upper.n1.lab.test', 'lower.n2.lab.test', n4.fqdn];
const ROUTES = [
  ['one proxy', [UPPER]],
  ['two proxies', [UPPER, LOWER]],
  ['the lower proxy alone', [LOWER]],
] as const;

// Uyuni's stand-in and salt-ssh are on n3, and the client on n4.
describeWithLab('Salt SSH', () => {
  const lab = Lab.with(4);
  const uyuni = new StandInParent('uyuni.n3.lab.test');
  let root, authorised, ownKey;

  const via = (proxies: readonly string[], last?: string) =>
    chain(uyuni.api.sshPair.file, [...proxies], last);
  const onProxy = (proxies: readonly string[], command: string) =>
    paste(n3, `${via(proxies, '-o ConnectTimeout=180')} '${command}' </dev/null`);
  const keyOf = (...proxies: string[]) => eventually(async () => succeeded(await onProxy(proxies, READ_KEY)));
  const startClient = async () => {
    const settings = `HostKey ${sshPair().file}\nAuthorizedKeysFile ${authorised}\nStrictModes no\nPidFile none\nUsePAM yes\nSetEnv PATH=/usr/bin:/usr/sbin\nSubsystem sftp internal-sftp`;
    // Root's home is the machine's. A login must not run its profile, and the client's own ssh must not write there.
    const script = `mkdir -p /run/sshd; mount -t tmpfs none /root; exec /usr/sbin/sshd -D -f ${saved(settings)}`;
    const sshd = daemonOn(n4, ['unshare', '--mount', 'sh', '-ec', script]);
    await eventually(async () => expect(await sh(n4, 'ss -Hltn sport = :22')).not.toBe(''));
    return sshd;
  };
  let client;

  async function saltSsh(proxyCommand: string, command: string) {
    const folder = scratch();
    const options = [
      'StrictHostKeyChecking=no',
      'UserKnownHostsFile=/dev/null',
      `ProxyCommand='${proxyCommand}'`,
    ];
    const till = {
      host: CLIENT,
      user: 'root',
      priv: uyuni.api.sshPair.file,
      thin_dir: '/run/thin',
      ssh_options: options,
    };
    writeFileSync(join(folder, 'roster'), stringify({ till }));
    writeFileSync(join(folder, 'master'), stringify({ root_dir: folder, cachedir: saltCache }));
    const line = `${await saltPrograms()}/salt-ssh -c ${folder} --out json till cmd.run '${command}'`;
    return JSON.parse(await sh(n3, line)).till;
  }
  const saltCache = scratch();

  // On a new machine this takes minutes, which are no part of any test.
  beforeAll(saltPrograms, 20 * 60_000);
  beforeAll(async () => {
    root = certificate('/CN=Uyuni CA');
    await uyuni.listen(
      await socketOn(n3, 443),
      certificate('/CN=uyuni', { issuer: root, names: [uyuni.hostname] }),
    );
    uyuni.put('/pub/greeting', 'from Uyuni');
    await lab.connectUyuni(uyuni.hostname, uyuni.api.login, root.crt);
    await lab.json('cert', 'import-ca', '--cert', root.crt, '--key', root.keyFile);
    for (const host of [n1, n2]) await lab.join(host);
    await lab.json('proxy', 'add', UPPER, '--node', 'n1');
    await lab.json('proxy', 'add', LOWER, '--node', 'n2', '--server', UPPER, '--https-port', '8443');

    ownKey = sshPair();
    authorised = saved(uyuni.api.sshPair.pub + ownKey.pub);
    client = await startClient();
    // Nothing can pass for working by going round the proxies, and the client may open no connection to them.
    await sh(
      n3,
      `iptables -A OUTPUT -d ${n4.address} -j REJECT; ip6tables -A OUTPUT -d ${n4.address6} -j REJECT`,
    );
    await sh(n4, `iptables -A OUTPUT -p tcp --syn -m multiport --dports 80,443,8443 -j REJECT`);
  }, 10 * 60_000);
  afterAll(() => uyuni.close());

  test.each(ROUTES)("the server reads a proxy's key through %s", async (_, proxies) => {
    const key = await keyOf(...proxies);
    expect(key).toBe(uyuni.api.systems.get(proxies.at(-1)).ssh.pub);
    appendFileSync(authorised, key);
  });

  test.each(ROUTES)('salt-ssh reaches a client through %s', async (_, proxies) => {
    const last = proxies.at(-1) === UPPER ? n1 : n2;
    expect(await saltSsh(via(proxies, `-W ${CLIENT}:22`), 'printenv SSH_CLIENT')).toMatch(`${last.address} `);
  });

  const fetchByTunnel = (proxies: readonly string[]) => {
    const name = `${proxies.at(-1)}:1233`;
    return saltSsh(
      `${via(proxies)} ${tunnel(CLIENT, ownKey.file)}`,
      `curl -sS --cacert ${root.crt} --resolve ${name}:127.0.0.1 https://${name}/pub/greeting`,
    );
  };

  test.each(ROUTES.slice(0, 2))('a tunnel client downloads through %s', async (_, proxies) =>
    expect(await fetchByTunnel(proxies)).toBe('from Uyuni'),
  );

  test('a client that was installed again gets no tunnel until the proxy forgets its old host key', async () => {
    client.kill();
    await eventually(async () => expect(await sh(n4, 'ss -Hltn sport = :22')).toBe(''));
    client = await startClient();
    await expect(fetchByTunnel([UPPER])).rejects.toThrow('Failed to connect');
    succeeded(await onProxy([UPPER], `/usr/bin/ssh-keygen -R ${CLIENT}`));
    expect(await fetchByTunnel([UPPER])).toBe('from Uyuni');
  });

  test('fifty sessions may start at once', async () => {
    const line = `${via([UPPER], `-W ${CLIENT}:22`)} </dev/null | head -c 7`;
    expect(await sh(n3, `for each in $(seq 50); do ${line} & done; wait`)).toBe('SSH-2.0'.repeat(50));
  });

  test.each([
    ['a shell', ''],
    ['another program', 'touch /run/beachhead/ssh/ran'],
    ['a second command', `${READ_KEY}; touch /run/beachhead/ssh/ran`],
    ['the private key', `cat ${PROXY_KEY}`],
    ['an option that runs a command', `/usr/bin/ssh -o ProxyCommand=/usr/bin/id ${CLIENT}`],
  ])("the server's key does not get %s", async (_, command) =>
    expect(await onProxy([UPPER], command)).toMatchObject({
      status: 1,
      stdout: '',
      stderr: expect.stringContaining('only carries Salt SSH'),
    }),
  );

  test("what follows the host is the next hop's, and neither this proxy's ssh nor its shell reads it", async () => {
    const rest = 'echo $(hostname) -o ProxyCommand=false';
    const line = `/usr/bin/ssh -i ${PROXY_KEY} -o StrictHostKeyChecking=no -o User=root ${CLIENT}`;
    expect(succeeded(await onProxy([UPPER], `${line} ${rest}`))).toBe(
      `${await sh(n4, 'hostname')} -o ProxyCommand=false\n`,
    );
    expect((await onProxy([UPPER], `${line} -oProxyCommand=false`)).stderr).toMatch(
      /sh: .*(option|not found)/,
    );
  });

  test.each([
    ['another key', () => hop(sshPair().file, UPPER), 'Permission denied (publickey)'],
    [
      "the proxy's own key",
      () => hop(uyuni.api.systems.get(UPPER).ssh.file, UPPER),
      'Permission denied (publickey)',
    ],
    ['root', () => via([UPPER]).replace('mgrsshtunnel', 'root'), 'Permission denied (publickey)'],
    ['a terminal', () => via([UPPER], '-tt'), 'PTY allocation request failed'],
    [
      'a port on the proxy',
      () => via([UPPER], '-o ExitOnForwardFailure=yes -R 2000:localhost:22'),
      'forwarding failed',
    ],
    ['SFTP', () => via([UPPER], '-s'), 'subsystem request failed'],
  ])('%s is refused', async (_, line, message) =>
    expect(await paste(n3, `${line()} sftp </dev/null`)).toMatchObject({
      status: 255,
      stderr: expect.stringContaining(message),
    }),
  );

  test('keys outlast new registrations of both proxies', async () => {
    const hostKey = () => sh(n3, `ssh-keyscan -p 8022 ${UPPER}`);
    const before = [await keyOf(UPPER), await keyOf(UPPER, LOWER), await hostKey()];
    for (const fqdn of [UPPER, LOWER]) {
      await lab.json('proxy', 'set', fqdn, '--cname', `other.${fqdn}`, '--allow-path', '/docs');
      expect(before).not.toContain(uyuni.api.systems.get(fqdn).ssh.pub);
    }
    expect([await keyOf(UPPER), await keyOf(UPPER, LOWER), await hostKey()]).toEqual(before);
    expect(await fetchByTunnel([UPPER, LOWER])).toBe('from Uyuni');

    // A stock proxy that is registered below it now authorises only the newest key.
    writeFileSync(authorised, uyuni.api.systems.get(UPPER).ssh.pub);
    const line = `/usr/bin/ssh -i ${PROXY_KEY} -o StrictHostKeyChecking=no -o User=root ${CLIENT} echo in`;
    expect(succeeded(await onProxy([UPPER], line))).toBe('in\n');
  });

  test('the web UI is not forwarded, and a path that was allowed is', async () => {
    const statusOf = (path: string) =>
      sh(n3, `curl -so /dev/null -w '%{http_code}' --cacert ${root.crt} https://${LOWER}:8443${path}`);
    for (const path of ['/rhn/Login.do', '/docs/index.html']) uyuni.put(path, 'page');
    expect([await statusOf('/rhn/Login.do'), await statusOf('/docs/index.html')]).toEqual(['403', '200']);
  });

  test('while another program has its port, the proxy serves and says so, and then takes the port', async () => {
    const container = `beachhead-proxy-${UPPER}`;
    const verdict = async () => (await lab.json('proxy', 'show', UPPER)).healthReason ?? '';
    const other = daemonOn(n1, [
      'sh',
      '-c',
      'until socat TCP-LISTEN:8022,reuseaddr,fork /dev/null; do sleep 0.05; done',
    ]);
    await sh(n1, `docker stop ${container} && docker start ${container}`);
    await eventually(async () => expect(await verdict()).toContain('Salt SSH: port 8022 is in use'));
    expect(await sh(n3, `curl -sS --cacert ${root.crt} https://${UPPER}/pub/greeting`)).toBe('from Uyuni');
    other.kill();
    await sh(n1, `kill $(ss -Hltnp sport = :8022 | grep -oP 'socat",pid=\\K\\d+')`);
    await keyOf(UPPER);
    await eventually(async () => expect(await verdict()).not.toContain('Salt SSH'));
  });

  test('with --no-ssh nothing listens', async () => {
    expect(await lab.json('proxy', 'set', UPPER, '--no-ssh')).toMatchObject({ ssh: false });
    expect(await sh(n1, 'ss -Hltn sport = :8022')).toBe('');
  });
});
