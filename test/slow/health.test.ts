import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { Router } from 'zeromq';
import { saved } from '../support/certificates';
import { describeWithLab, eventually, thread } from '../support/conditions';
import { hub, Lab, n1, n2, sh } from '../support/lab';
import { scratch } from '../support/shell';
import { daemonOn, socketOn } from '../support/wires';

const FQDN = 'proxy.n1.lab.test';

describeWithLab('health, as real sites report it', () => {
  const lab = Lab.with(2, { health: { webhook: 'http://127.0.0.1:8098/hook' } });
  const [site, other] = [thread('a proxy'), thread('another proxy')];
  const heard = [];
  let parentStatus = 200;
  const webhook = createServer(async (request, response) =>
    response.end(String(heard.push(await json(request)))),
  );
  const parent = createServer((_, response) => response.writeHead(parentStatus).end());

  const shows = (fqdn, health, ...codes) =>
    eventually(async () => {
      const { body } = await lab.http('GET', `/proxies/${fqdn}`);
      expect([body.health, ...body.problems.map(({ code }) => code)]).toEqual([health, ...codes]);
      return body;
    });
  const statusOf = async (url) => (await lab.curl(url, '-o', '/dev/null', '-w', '%{http_code}')).stdout;

  beforeAll(async () => {
    webhook.listen(await socketOn(hub, 8098));
    parent.listen(await socketOn(hub, 8099));
    await Promise.all([lab.join(n1), lab.join(n2)]);
    await lab.json('proxy', 'add', FQDN, '--node', 'n1');
  });
  afterAll(() => [webhook, parent].map((server) => server.close()));

  site('whose parent has never had a Salt master is ok', async () => {
    expect((await lab.json('proxy', 'show', FQDN)).status.problems).toEqual([
      expect.stringContaining('no master'),
    ]);
    await shows(FQDN, 'ok');
  });

  site('shows a parent that is away, and its return though no client asks', async () => {
    const rule = `INPUT -s ${n1.address} -p tcp --dport 443 -j REJECT --reject-with tcp-reset`;
    await sh(hub, `iptables -I ${rule}`);
    expect(await statusOf(`https://${FQDN}/never-cached.rpm`)).toBe('502');
    await shows(FQDN, 'degraded', 'parent-away');
    await sh(hub, `iptables -D ${rule}`);
    await shows(FQDN, 'ok');
  });

  site('shows a Salt master that has gone away, even after a restart', async () => {
    const [master, path] = [new Router({ linger: 0 }), join(scratch(), 'master')];
    await master.bind(`ipc://${path}`);
    const relay = daemonOn(hub, ['socat', 'TCP-LISTEN:4506,fork,reuseaddr', `UNIX-CONNECT:${path}`]);
    const isConnected = async () =>
      expect((await lab.json('proxy', 'show', FQDN)).status.problems).toEqual([]);
    await eventually(isConnected);
    master.close();
    await shows(FQDN, 'degraded', 'salt-master-away');

    await sh(n1, `docker restart beachhead-proxy-${FQDN}`);
    const links = `curl -fsS -H 'Accept: application/json' http://127.0.0.1/.beachhead/health`;
    await eventually(async () => expect(await sh(n1, links)).toContain('no master answers'));
    relay.kill();
    await lab.json('proxy', 'set', FQDN, '--no-salt');
    await shows(FQDN, 'ok');
  });

  other('with a wrong password for its HTTP proxy is flagged, though it has never reported', async () => {
    const fqdn = 'proxy.n2.lab.test';
    daemonOn(hub, ['tinyproxy', '-d', '-c', saved('Port 3128\nBasicAuth shop right')]);
    await lab.json(
      'proxy',
      'add',
      fqdn,
      '--node',
      'n2',
      '--no-salt',
      '--http-proxy',
      `http://shop:wrong@${hub.fqdn}:3128`,
    );
    expect(await statusOf(`https://${fqdn}/debian/Packages`)).toBe('502');
    await shows(fqdn, 'degraded', 'never-reported', 'parent-away');
    expect(await lab.cli(['status'])).toMatchObject({
      status: 1,
      stdout: expect.stringContaining(`proxy ${fqdn}: degraded`),
    });

    await lab.json('proxy', 'set', fqdn, '--unset', 'http-proxy', '--server', `http://${hub.fqdn}:8099`);
    await shows(fqdn, 'ok');
  });

  other('shows a parent that refuses every package, and that it has stopped refusing', async () => {
    const fqdn = 'proxy.n2.lab.test';
    parentStatus = 403;
    for (const name of 'abc') expect(await statusOf(`https://${fqdn}/${name}.rpm`)).toBe('403');
    expect((await shows(fqdn, 'degraded', 'parent-refusing')).healthReason).toContain('403');
    parentStatus = 200;
    await shows(fqdn, 'ok');
  });

  test(
    'two sites that are cut off together make one message, and their return another',
    async () => {
      const offline = (type) =>
        heard
          .map(({ events }) =>
            events.filter((each) => each.code === 'offline' && each.type === type).map(({ name }) => name),
          )
          .filter((names) => names.length > 0)
          .map((names) => names.sort());
      const all = [['n1', 'n2', FQDN, 'proxy.n2.lab.test']];
      await Promise.all([n1.cut(), n2.cut()]);
      // A site counts as silent only after three minutes, which is as long as one wait may last.
      await shows(FQDN, 'unknown', 'offline').catch(() => shows(FQDN, 'unknown', 'offline'));
      await eventually(() => expect(offline('started')).toEqual(all));
      await Promise.all([n1.heal(), n2.heal()]);
      await eventually(async () => expect(await lab.cli(['status'])).toMatchObject({ status: 0 }));
      await eventually(() => expect(offline('ended')).toEqual(all));
    },
    20 * 60_000,
  );
});
