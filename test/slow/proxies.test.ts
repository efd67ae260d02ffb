import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { certificate, saved } from '../support/certificates';
import { describeWithLab, eventually } from '../support/conditions';
import { hub, inspect, Lab, n1, n2, n3, n4, paste, sh, thingsOn } from '../support/lab';
import { digest, StandInParent } from '../support/parent';
import { install, Repository } from '../support/repositories';
import { scratch, succeeded } from '../support/shell';
import { allowOnlyHttpProxy, daemonOn, socketOn } from '../support/wires';

const [UPPER, LOWER] = ['upper.n1.lab.test', 'lower.n2.lab.test'];
const CHANNELS = {
  apt: '/rhn/manager/download/debs',
  dnf: '/rhn/manager/download/rpms',
  zypper: '/rhn/manager/download/rpms',
};
const PASSWORD = 'Pa55.w0rd-of_the-proxy';

// Uyuni's stand-in is on n3, and the clients on n4. The lower proxy and its node reach the world only by HTTP proxy.
/** It begins as an rpm does, or the cache would not keep it. */
const SMALL_RPM = Buffer.from('\xed\xab\xee\xdbsix', 'latin1');

describeWithLab('proxies under Uyuni', () => {
  const lab = Lab.with(4);
  const uyuni = new StandInParent('uyuni.n3.lab.test');
  const [rpms, debs] = [new Repository('rpm'), new Repository('deb')];
  const token = uyuni.grant(['rpms', 'debs']);
  const httpProxy = `http://shop:${PASSWORD}@${hub.address}:3128`;
  let root;

  const publish = (name: string, version: string, size?: number) => {
    uyuni.putFolder(CHANNELS.dnf, rpms.add(name, version, size).folder);
    uyuni.putFolder(CHANNELS.apt, debs.add(name, version, size).folder);
  };
  const installs = async (client: string, proxy: string, name = 'hello', using = token) =>
    succeeded(
      await install(n4, client, {
        url: `https://${proxy}${CHANNELS[client]}`,
        token: using,
        ca: root.certificate,
        name,
      }),
    ).trim();
  const curl = (url: string, more = '') => sh(n4, `curl -sS --cacert ${root.crt} ${more} '${url}'`);
  const warm = (...flags: string[]) =>
    lab.cli(['proxy', 'warm', '--token-secret', 'channel', '--json', ...flags]);
  const statusOf = async (fqdn: string) => (await lab.json('proxy', 'show', fqdn)).status;

  beforeAll(async () => {
    root = certificate('/O=Müller/CN=Uyuni CA', { kind: 'rsa' });
    await uyuni.listen(
      await socketOn(n3, 443),
      certificate('/CN=uyuni', { issuer: root, names: [uyuni.hostname, 'uyuni.n3.lab6.test'] }),
    );
    publish('hello', '1.9');
    const settings = `Port 3128\nBasicAuth shop ${PASSWORD}\nMaxClients 200\nTimeout 600`;
    daemonOn(hub, ['tinyproxy', '-d', '-c', saved(settings)]);
    await allowOnlyHttpProxy(n2);
    succeeded(await lab.cli(['secret', 'set', 'channel'], token));
    await lab.connectUyuni(uyuni.hostname, uyuni.api.login, root.crt);
    await lab.json('cert', 'import-ca', '--cert', root.crt, '--key', root.keyFile);
    await lab.join(n1);
  });
  afterAll(() => uyuni.close());

  test('an FQDN alone registers a proxy at Uyuni, and /pub comes through it', async () => {
    const { operation } = await lab.json(
      'proxy',
      'add',
      UPPER,
      '--node',
      'n1',
      '--label',
      'tier=hub',
      '--no-wait',
    );
    expect((await lab.ended(operation.id)).result).toMatchObject({
      state: 'ready',
      uyuni: true,
      warnings: [],
    });
    await lab.keepHistory('onboard-under-uyuni', operation.id);

    uyuni.put('/pub/RHN-ORG-TRUSTED-SSL-CERT', root.certificate);
    uyuni.put('/pub/bootstrap/bootstrap.sh', 'echo bootstrapped');
    const bootstrap = `curl -fsSo /run/ca http://${UPPER}/pub/RHN-ORG-TRUSTED-SSL-CERT && curl -fsS --cacert /run/ca https://${UPPER}/pub/bootstrap/bootstrap.sh | sh`;
    expect(await sh(n4, bootstrap)).toBe('bootstrapped');
  });

  test.each(Object.keys(CHANNELS))('%s installs through it with a token, and not without', async (client) => {
    expect(await installs(client, UPPER)).toBe('1.9');
    await expect(installs(client, UPPER, 'hello', 'forged')).rejects.toThrow(/403|denied/);
    expect(
      uyuni.asked('/getPackage/hello', 'GET').filter(({ path }) => path.startsWith(CHANNELS[client])),
    ).toHaveLength(1);
  });

  test('a node joins through an authenticating HTTP proxy, and its proxy chains to the first through that', async () => {
    const wrong = await lab.invite('n2', '--http-proxy', httpProxy.replace(PASSWORD, 'wrong'));
    expect(await paste(n2, wrong.joinCommand)).toMatchObject({ status: 22 });
    await lab.join(n2, 'n2', '--http-proxy', httpProxy);
    const flags = ['--server', UPPER, '--node', 'n2', '--http-proxy', httpProxy, '--label', 'tier=shop'];
    expect(await lab.json('proxy', 'add', LOWER, ...flags)).toMatchObject({
      uyuni: true,
      tarballFrom: 'bucket',
      warnings: [],
    });
    expect(uyuni.api.systems.get(LOWER).server).toBe(UPPER);
    expect(await curl(`https://${LOWER}/cblr/svc/op/ks/system/a`)).toContain(
      `from ${LOWER} for ${n4.address}, ${hub.address}`,
    );
  });

  test.each(Object.keys(CHANNELS))(
    '%s sees a republished repository at once, through both and the HTTP proxy',
    async (client) => {
      if (client === 'apt') publish('hello', '1.10');
      expect(await installs(client, LOWER)).toBe('1.10');
    },
  );

  test('all three install while Uyuni is unreachable', async () => {
    uyuni.outage = 'reset';
    try {
      for (const client of Object.keys(CHANNELS)) expect(await installs(client, LOWER)).toBe('1.10');
      expect((await statusOf(UPPER)).parent).toEqual({
        reachable: false,
        problem: expect.stringContaining('cannot be reached'),
      });
    } finally {
      uyuni.outage = undefined;
    }
  });

  test('a large package completes over a slow link that is cut again and again', async () => {
    publish('large', '1', 12_000_000);
    await sh(hub, 'tc qdisc add dev n1 root tbf rate 16mbit burst 32kb latency 100ms');
    // A firewall resets each connection to Uyuni after 2 MB.
    const rule =
      'INPUT -p tcp --dport 443 -m connbytes --connbytes 2000000: --connbytes-dir reply --connbytes-mode bytes';
    await sh(n3, `iptables -A ${rule} -j REJECT --reject-with tcp-reset`);
    try {
      expect(await installs('apt', UPPER, 'large')).toBe('1');
    } finally {
      await sh(n3, `iptables -D ${rule} -j REJECT --reject-with tcp-reset`);
      await sh(hub, 'tc qdisc del dev n1 root');
    }
    const starts = uyuni
      .asked('large_1_all.deb')
      .map(({ headers }) => Number(/\d+/.exec(headers.range ?? '0')![0]));
    expect(starts.length).toBeGreaterThan(5);
    expect(starts).toEqual([...new Set(starts)].sort((a, b) => a - b));
  });

  test('`proxy show` has the hit rate, the bytes saved and the cache use, and `proxy clients` the clients', async () => {
    const before = await statusOf(LOWER);
    uyuni.put('/pub/counted.rpm', 1_000_000);
    for (let round = 0; round < 4; round++) await curl(`https://${LOWER}/pub/counted.rpm`, '-o /dev/null');
    expect(await statusOf(LOWER)).toMatchObject({
      online: true,
      hits: before.hits + 3,
      misses: before.misses + 1,
      cacheFiles: before.cacheFiles + 1,
      hitRate: (before.hits + 3) / (before.hits + before.misses + 4),
      savedBytes: before.savedBytes + 3_000_000,
    });
    expect((await lab.cli(['proxy', 'show', LOWER])).stdout).toMatch(
      /Hit rate: +\d+\.\d% .*\nBytes saved: +3\.?\d? MiB\nCache use: /,
    );
    expect(await lab.json('proxy', 'clients', LOWER)).toEqual([
      { address: n4.address, lastContact: expect.any(String), salt: false },
    ]);
  });

  test('`proxy warm` states the bytes, then fetches the newest packages only, and reports each proxy', async () => {
    for (const version of ['2.0~rc1', '2.0', '1.11']) publish('patch', version, 200_000);
    const repos = ['--repo', `https://${uyuni.hostname}${CHANNELS.dnf}/`, '--repo', CHANNELS.apt];
    await lab.json('proxy', 'purge', '--all', '--path', `${CHANNELS.apt}/getPackage/large_1_all.deb`);
    for (const repository of [rpms, debs]) repository.remove('large');
    publish('patch', '1.0');

    const planned = JSON.parse(succeeded(await warm('--selector', 'tier=shop', '--dry-run', ...repos)));
    expect(planned).toMatchObject({ ready: false, proxies: [{ fqdn: LOWER, state: 'incomplete' }] });
    expect(uyuni.asked('/patch')).toEqual([]);

    const before = uyuni.sent('/');
    const { operation } = JSON.parse(succeeded(await warm(LOWER, '--no-wait', ...repos)));
    const { missingBytes } = planned.proxies[0];
    expect((await lab.ended(operation.id)).result).toMatchObject({
      ready: true,
      proxies: [{ state: 'ready', missingBytes: 0, fetchedBytes: missingBytes }],
    });
    expect(uyuni.sent('/') - before).toBe(missingBytes);
    expect(
      uyuni
        .asked('/patch', 'GET')
        .map(({ path }) => path.split('/').at(-1))
        .sort(),
    ).toEqual(['patch-2.0-1.noarch.rpm', 'patch_2.0_all.deb']);
    await lab.keepHistory('warm', operation.id);
    await lab.keepHistory('fill', await lab.lastOf('fillProxy'));

    await lab.json('proxy', 'purge', UPPER);
    uyuni.outage = 'reset';
    try {
      for (const client of Object.keys(CHANNELS)) expect(await installs(client, LOWER, 'patch')).toBe('2.0');
    } finally {
      uyuni.outage = undefined;
    }
  });

  test("warming keeps to the site's window and cap, neither of which restarts the container", async () => {
    const { Id } = await inspect(n1, `beachhead-proxy-${UPPER}`);
    const hour = (ahead: number) => new Date(Date.now() + ahead * 3600_000).toISOString().slice(11, 16);
    publish('patch', '3.0', 3_000_000);
    uyuni.files.get(`${CHANNELS.dnf}/getPackage/patch-3.0-1.noarch.rpm`).cutEvery = 150_000;
    await lab.json('proxy', 'set', UPPER, '--window', `${hour(2)}-${hour(3)} UTC`, '--bandwidth', '32kB/s');
    const closed = await warm(UPPER, '--repo', CHANNELS.dnf, '--within', '1h');
    expect([closed.status, JSON.parse(closed.stdout).proxies]).toMatchObject([
      1,
      [{ state: 'incomplete', fetchedBytes: 0 }],
    ]);
    expect(uyuni.asked('patch-3.0')).toEqual([]);

    // However fast or slow the machine, the cap lets no more than this through before the time is up.
    await lab.json('proxy', 'set', UPPER, '--window', `${hour(-1)}-${hour(1)} UTC`);
    const capped = JSON.parse((await warm(UPPER, '--repo', CHANNELS.dnf, '--within', '10s')).stdout);
    expect(capped.proxies).toMatchObject([
      { state: 'incomplete', reason: expect.stringContaining('The time ran out') },
    ]);

    await lab.json('proxy', 'set', UPPER, '--unset', 'bandwidth', '--unset', 'window');
    expect(JSON.parse(succeeded(await warm('--all', '--repo', CHANNELS.dnf))).proxies).toMatchObject([
      { state: 'ready' },
      { state: 'ready' },
    ]);
    expect((await inspect(n1, `beachhead-proxy-${UPPER}`)).Id).toBe(Id);
    expect(await sh(n1, `docker logs ${Id} 2>&1`)).not.toContain('starting it again');
  });

  test('warming names what stops it', async () => {
    const reason = async (...flags) =>
      JSON.parse((await lab.cli(['proxy', 'warm', UPPER, '--json', ...flags])).stdout).proxies[0].reason;
    expect(await reason('--repo', CHANNELS.dnf)).toContain('a valid --token-secret is needed');
    expect(await reason('--repo', '/nothing')).toContain('does not forward this path');
    expect(await reason('--repo', '/pub/nothing')).toContain('The parent has no repository at /pub/nothing');
    const list = uyuni.put(
      '/pub/vast/dists/stable/main/binary-amd64/Packages',
      'Package: a\nArchitecture: amd64\nVersion: 1\nFilename: pool/a.deb\nSize: 999000000000\n',
    );
    uyuni.put(
      '/pub/vast/dists/stable/Release',
      `SHA256:\n ${digest(list)} ${list.length} main/binary-amd64/Packages\n`,
    );
    expect(await reason('--repo', '/pub/vast/dists/stable')).toContain('It would not fit');
  });

  test('`proxy purge` drops a part, or all', async () => {
    const cached = async (path: string) =>
      /x-cache-status: (\w+)/i.exec(await curl(`https://${UPPER}${path}`, '-o /dev/null -D -'))![1];
    const paths = ['/pub/a/1.rpm', '/pub/ab/2.rpm'];
    for (const path of paths) await cached(uyuni.put(path, 1000) && path);
    const { operation } = await lab.json('proxy', 'purge', UPPER, '--path', '/pub/a', '--no-wait');
    expect((await lab.ended(operation.id)).result.proxies).toEqual([
      { fqdn: UPPER, state: 'purged', files: 1, bytes: 1000 },
    ]);
    expect([await cached(paths[0]), await cached(paths[1])]).toEqual(['MISS', 'HIT']);
    await lab.json('proxy', 'purge', UPPER);
    expect(await statusOf(UPPER)).toMatchObject({ cacheBytes: 0, cacheFiles: 0 });
    await lab.keepHistory('purge', operation.id);
  });

  test('`proxy client-setup` points a client at the proxy, and a second run changes nothing', async () => {
    await sh(
      n4,
      `rm -f /etc/apt/sources.list.d/* && mkdir -p /etc/salt/minion.d && echo 'master: ${uyuni.hostname}' >/etc/salt/minion.d/uyuni.conf
       echo 'deb [trusted=yes] https://${uyuni.hostname}:443/rhn/manager/download debs/' >/etc/apt/sources.list
       echo '# https://${uyuni.hostname}.example.org/other' >>/etc/apt/sources.list
       echo 'machine ${uyuni.hostname}:443/rhn/manager/download login ${token}' >/etc/apt/auth.conf`,
    );
    const script = succeeded(await lab.cli(['proxy', 'client-setup', UPPER]));
    expect(await sh(n4, script)).toContain('Changed /etc/apt/sources.list');
    expect(await sh(n4, script)).not.toContain('Changed');
    expect(await sh(n4, 'apt-get update --error-on=any')).toContain(
      `https://${UPPER}/rhn/manager/download debs/`,
    );
    expect(await sh(n4, 'cat /etc/salt/minion.d/uyuni.conf; tail -n 1 /etc/apt/sources.list')).toBe(
      `master: ${UPPER}\n# https://${uyuni.hostname}.example.org/other`,
    );
  });

  test('IPv6 works on both sides, and the cache outlasts a change of parent', async () => {
    const content = uyuni.put('/pub/six.rpm', SMALL_RPM);
    await curl(`https://${UPPER}/pub/six.rpm`);
    await lab.json(
      'proxy',
      'set',
      UPPER,
      '--server',
      'uyuni.n3.lab6.test',
      '--no-uyuni',
      '--cname',
      'upper.n1.lab6.test',
    );
    expect(await curl('https://upper.n1.lab6.test/pub/six.rpm')).toBe(content.toString());
    expect(uyuni.asked('/pub/six.rpm').at(-1)).toMatchObject({
      method: 'HEAD',
      from: n1.address6,
      headers: { 'x-forwarded-for': n4.address6 },
    });
  });

  test.each([
    ['lacks its intermediate', 8441, 'sends a certificate with no intermediate'],
    ['lacks its name', 8442, 'does not cover that name'],
  ])('a parent whose certificate %s gives 502, and `proxy show` says so', async (flaw, port, words) => {
    const issuer = flaw.includes('intermediate') ? certificate('/CN=Between', { issuer: root }) : root;
    const names = [flaw.includes('name') ? 'other.lab.test' : uyuni.hostname];
    await uyuni.listen(await socketOn(n3, port), certificate('/CN=uyuni', { issuer, names }));
    const { warnings } = await lab.json('proxy', 'set', UPPER, '--server', `${uyuni.hostname}:${port}`);
    expect(warnings).toEqual([expect.stringContaining('cannot reach or verify its parent')]);
    expect(
      await curl(`https://${UPPER}${CHANNELS.dnf}/repodata/repomd.xml?${token}`, '-w %{http_code}'),
    ).toMatch(new RegExp(`${words}[^]*502$`));
    await eventually(async () =>
      expect((await lab.cli(['proxy', 'show', UPPER])).stdout).toMatch(
        new RegExp(`Parent state: .*${words}`),
      ),
    );
  });

  test.each(['https', 'http'])(
    'an HTTP proxy that wants a login gives 502 for an %s parent, and says so',
    async (scheme) => {
      await lab.json(
        'proxy',
        'set',
        UPPER,
        '--server',
        `${scheme}://${hub.fqdn}`,
        '--no-uyuni',
        '--http-proxy',
        `${hub.address}:3128`,
      );
      expect(await curl(`https://${UPPER}/debian/Release`, '-w %{http_code}')).toMatch(
        /refuses the user name or password[^]*502$/,
      );
    },
  );

  test('a proxy that is moved to another host by hand keeps its identity and its history, and takes over', async () => {
    const [before, folder] = [await lab.json('proxy', 'show', LOWER), scratch()];
    await lab.json('proxy', 'config', LOWER, '-o', join(folder, 'proxy.tar.gz'));
    await sh(n2, `docker save -o ${folder}/image ${before.image}`);
    await sh(n4, `cd ${folder} && mkdir config && tar -xzf proxy.tar.gz -C config && docker load -i image`);
    await sh(n4, `docker run -d --name moved -v ${folder}/config:/etc/uyuni:ro ${before.image}`);
    await eventually(async () =>
      expect(await statusOf(LOWER)).toMatchObject({ online: true, cacheFiles: 0, clients: 1 }),
    );
    expect((await statusOf(LOWER)).hits).toBeGreaterThanOrEqual(before.status.hits);
    await eventually(async () =>
      expect(await sh(n2, `docker logs beachhead-proxy-${LOWER} 2>&1`)).toContain('a newer one does'),
    );
    await sh(n4, 'docker kill moved');
    await lab.keepHistory('inspect-proxy', await lab.lastOf('inspectProxy'));
  });

  test('no token or password is in any history, log or `docker inspect`', async () => {
    const places = [await lab.allHistories(), readFileSync(join(hub.folder, 'log/server.log'), 'utf8')];
    for (const host of [n1, n2])
      places.push(
        await sh(
          host,
          'docker inspect $(docker ps -aq); for id in $(docker ps -aq); do docker logs $id 2>&1; done',
        ),
      );
    expect(places[0]).toContain('"httpProxy":"http://shop@');
    for (const secret of [token, PASSWORD, uyuni.api.login.password, 'PRIVATE KEY'])
      expect(places.filter((text) => text.includes(secret))).toEqual([]);
  });

  describe('on a host of its own', () => {
    const FQDN = 'next.n1.lab.test';
    let own;

    beforeAll(async () => {
      await lab.json('proxy', 'remove', UPPER);
      expect(await thingsOn(n1, UPPER)).toEqual([]);
      own = certificate('/CN=next', { issuer: root, names: [FQDN] });
    });
    afterEach(() => lab.json('proxy', 'remove', FQDN));

    test('an import stages everything while the stock proxy serves, and starts when that stops', async () => {
      const stock = daemonOn(n1, ['socat', 'TCP-LISTEN:443,fork,reuseaddr', 'EXEC:true']);
      await eventually(() => sh(n1, 'ss -ltn | grep :443'));
      const tarball = await uyuni.api.containerConfig(
        FQDN,
        uyuni.hostname,
        500,
        '',
        root.certificate,
        [],
        own.certificate,
        own.key,
      );
      const { operation } = await lab.json('proxy', 'import', saved(tarball), '--node', 'n1', '--no-wait');
      await lab.reaches(operation.id, {
        state: 'running',
        label: expect.stringContaining('Stop the stock proxy on n1'),
      });
      expect(await thingsOn(n1, FQDN)).toEqual([expect.stringContaining('_config-')]);

      stock.kill();
      expect((await lab.ended(operation.id)).result).toMatchObject({
        state: 'ready',
        tls: 'own',
        maxCacheMb: 500,
      });
      expect(await curl(`https://${FQDN}/cblr/svc/op/ks/system/a`)).toContain(`from ${FQDN}`);
      await lab.keepHistory('import', operation.id);
    });

    test('a certificate that is placed later is taken up where the result says, and outlasts a change', async () => {
      const { operation } = await lab.json('proxy', 'add', FQDN, '--node', 'n1', '--tls', 'own', '--no-wait');
      const [, folder] = /are in (\S+) on n1\./.exec((await lab.ended(operation.id)).result.nextSteps[0])!;
      await sh(n1, `cp ${own.crt} ${folder}/server.crt && cp ${root.keyFile} ${folder}/server.key`);
      await eventually(async () =>
        expect((await statusOf(FQDN)).problems).toContainEqual(expect.stringContaining('is the wrong key')),
      );
      await sh(n1, `cp ${own.keyFile} ${folder}/server.key`);
      await eventually(async () =>
        expect(await curl(`https://${FQDN}/pub/six.rpm`)).toBe(SMALL_RPM.toString()),
      );
      await lab.json('proxy', 'set', FQDN, '--max-cache', '100');
      expect(await curl(`https://${FQDN}/pub/six.rpm`)).toBe(SMALL_RPM.toString());
      await lab.keepHistory('onboard-awaiting-a-certificate', operation.id);
    });

    test('without TLS it serves behind a terminator on the same host', async () => {
      const pem = saved(own.certificate + own.key);
      daemonOn(n1, ['socat', `OPENSSL-LISTEN:443,fork,reuseaddr,verify=0,cert=${pem}`, 'TCP:127.0.0.1:80']);
      await eventually(() => sh(n1, 'ss -ltn | grep :443'));
      const { nextSteps } = await lab.json('proxy', 'add', FQDN, '--node', 'n1', '--tls', 'none');
      expect(nextSteps).toEqual([expect.stringContaining('Your TLS terminator must answer on port 443')]);
      expect(await installs('dnf', FQDN)).toBe('1.10');
    });
  });
});
