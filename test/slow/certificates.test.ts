import { randomBytes, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { Agent, get } from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { parse, stringify } from 'yaml';
import { ensureImages } from '../../adapters/engine/image-build';
import { fingerprintOf } from '../../adapters/pki/certificates';
import { sha256 } from '../../adapters/pki/digest';
import { awaitServer, PARENT_FOLDER, SERVER_DATA } from '../../scripts/src/lab/hub';
import { certificate, chainAt } from '../support/certificates';
import { describeWithLab, eventually } from '../support/conditions';
import { hub, inspect, Lab, n1, n2, n3, sh } from '../support/lab';
import { scratch } from '../support/shell';
import { tarballOf } from '../support/site';
import { wireFrom } from '../support/wires';

const [MAIN, AWAY, CHAINED] = [n1, n2, n3].map(({ fqdn }) => `proxy.${fqdn}`);
const CONTAINER = `beachhead-proxy-${MAIN}`;

// Nodes run the proxies on n1 and n2. The one on n3 is run by hand, below n1's, from the tarball that it first had.
describeWithLab('certificates that last four minutes', () => {
  const lab = Lab.with(3, { certificates: { lifetime: '4m', every: '3s' } });
  const wires = {};
  const roots = async () => (await lab.json('cert', 'root', 'serving')).bundle;
  const startedAt = async () => (await inspect(n1, CONTAINER)).State.StartedAt;
  const log = (host) => sh(host, 'docker logs beachhead-node 2>&1');

  async function presented(fqdn: string, ca: string) {
    const [leaf] = await chainAt({ path: wires[fqdn], servername: fqdn, ca });
    return sha256(leaf.raw);
  }

  const isCurrent = (fqdn: string) =>
    eventually(async () =>
      expect(await presented(fqdn, await roots())).toBe((await lab.recordOf(fqdn)).fingerprint),
    );

  async function open(fqdn: string, path: string, options: object) {
    const [response] = await once(
      get({ socketPath: wires[fqdn], host: fqdn, servername: fqdn, path, ...options }),
      'response',
    );
    if (response.statusCode !== 200) throw new Error(`${response.statusCode} ${await buffer(response)}`);
    return response;
  }

  /** Clients that never try again, half with a connection that they keep and half with a new one each time. */
  function load(fqdn: string, path: string, ca: string) {
    const tally = { served: 0, failures: [] };
    let going = true;
    const clients = [true, true, false, false].map(async (keepAlive) => {
      const agent = new Agent({ ca, keepAlive, maxCachedSessions: 0 });
      while (going) {
        await open(fqdn, path, { agent })
          .then(buffer)
          .then(
            () => tally.served++,
            (error) => tally.failures.push(error.message),
          );
        await setTimeout(keepAlive ? 10 : 100);
      }
      agent.destroy();
    });
    return async () => {
      going = false;
      await Promise.all(clients);
      expect(tally.failures).toEqual([]);
      expect(tally.served).toBeGreaterThan(0);
    };
  }

  async function killServer() {
    await sh(hub, 'kill -9 $(cat /run/server.service)');
    await awaitServer();
  }

  beforeAll(async () => {
    await Promise.all([n1, n2, n3].map((host) => lab.join(host)));
    await Promise.all([
      lab.json('proxy', 'add', MAIN, '--node', 'n1'),
      lab.json('proxy', 'add', AWAY, '--node', 'n2'),
    ]);
    await lab.json('proxy', 'add', CHAINED, '--server', MAIN);
    const tarball = join(scratch(), 'proxy.tar.gz');
    await lab.json('proxy', 'config', CHAINED, '-o', tarball);
    await eventually(async () => expect(await lab.certificateStatus('proxy-identity', AWAY)).toBeDefined());
    await Promise.all([n2.cut(), n3.run(['docker', 'stop', 'beachhead-node'])]);
    await sh(
      n3,
      `mkdir /etc/proxy && tar -xzf ${tarball} -C /etc/proxy && docker load -i ${(await ensureImages()).proxy.archive}`,
    );
    for (const [fqdn, host] of [
      [MAIN, hub],
      [AWAY, n2],
      [CHAINED, n3],
    ])
      wires[fqdn] = await wireFrom(host, `${host === hub ? fqdn : '127.0.0.1'}:443`);
  });

  test('the Schedule takes a node and a proxy through two renewals under load, and no request fails', async () => {
    const [ca, since] = [await roots(), await startedAt()];
    const large = Buffer.concat([Buffer.from('!<arch>\n'), randomBytes(64 << 20)]);
    writeFileSync(join(PARENT_FOLDER, 'www/debian/large.deb'), large);
    const finish = load(MAIN, '/debian/beachhead-hello_1.0_all.deb', ca);
    const download = await open(MAIN, '/debian/large.deb', { ca, agent: false });
    const finishDownload = trickle(download);
    const salt = await minionOn(await wireFrom(hub, `${MAIN}:4505`));

    const subjects = [
      ['node', 'n1'],
      ['proxy', MAIN],
      ['proxy-identity', MAIN],
      ['gateway', 'gateway'],
    ];
    const seen = subjects.map(() => new Set());
    const shown = new Set();
    while (seen.some(({ size }) => size < 3)) {
      for (const [index, [role, name]] of subjects.entries()) {
        const { state, fingerprint } = await lab.certificateStatus(role, name);
        expect(['valid', 'due', 'undelivered']).toContain(state);
        seen[index].add(fingerprint);
      }
      const [leaf] = await chainAt({ path: wires[MAIN], servername: MAIN, ca });
      shown.add(leaf.publicKey.export({ type: 'spki', format: 'pem' }));
      await setTimeout(2000);
    }

    await finish();
    expect(sha256(await finishDownload())).toBe(sha256(large));
    expect([salt.closed, await startedAt(), shown.size >= 3]).toEqual([false, since, true]);
    salt.destroy();
    await eventually(async () =>
      expect(fingerprintOf((await tarballOf(lab, MAIN)).httpd.server_crt)).toBe(await presented(MAIN, ca)),
    );
    for (const [role, name] of subjects) {
      const { parentExecution } = await lab.withTemporal((client) =>
        client.workflow.getHandle(`renewal/${role}/${name}`).describe(),
      );
      expect(parentExecution.workflowId).toMatch(/^renewCertificates-\d{4}-/);
    }
    expect((await log(n1)).match(/Working as n1/g)).toHaveLength(1);
    await lab.keepHistory('renew-proxy', `renewal/proxy/${MAIN}`);
  }, 600_000);

  test('a site that was cut off past its expiry returns, and a revoked one does not', async () => {
    for (const name of ['n2', 'n3'])
      expect(await lab.certificateStatus('node', name)).toMatchObject({ state: 'expired' });
    await expect(presented(AWAY, await roots())).rejects.toThrow('certificate has expired');
    await lab.json('cert', 'revoke', 'n3');
    const earlier = await log(n3);
    await Promise.all([n2.heal(), n3.run(['docker', 'start', 'beachhead-node'])]);

    await eventually(async () =>
      expect(await lab.certificateStatus('node', 'n2')).toMatchObject({ state: 'valid' }),
    );
    await isCurrent(AWAY);
    expect(await lab.json('node', 'status', 'n2')).toMatchObject({ state: 'ready' });
    await eventually(async () => expect(await log(n3)).toContain('This host is no longer n3'));
    expect((await log(n3)).slice(earlier.length)).not.toContain('Has a new certificate');
  });

  describe('and then a year', () => {
    beforeAll(async () => {
      const file = join(SERVER_DATA, 'settings.yaml');
      writeFileSync(file, stringify({ ...parse(readFileSync(file, 'utf8')), certificates: { every: '3s' } }));
      await killServer();
      await Promise.all(
        ['gateway', 'n1', 'n2', MAIN, AWAY, CHAINED].map((name) =>
          eventually(() => lab.json('cert', 'renew', name)),
        ),
      );
    });

    test('a container from an old tarball on a read-only mount brings itself up to date, and stays so offline', async () => {
      await sh(
        n3,
        `docker run -d --name proxy --network host --tmpfs /run -v cache:/var/cache/beachhead -v /etc/proxy:/etc/uyuni:ro ${(await ensureImages()).proxy.tag}`,
      );
      await isCurrent(CHAINED);
      await eventually(async () =>
        expect(await sh(n3, 'docker logs proxy 2>&1')).toContain('Managed through'),
      );
      await n3.cut();
      await sh(n3, 'docker restart proxy');
      await isCurrent(CHAINED);
      await n3.heal();
      await expect(sh(n3, 'docker exec proxy grep -rl "PRIVATE KEY" /var/cache/beachhead')).rejects.toThrow(
        'ended with 1',
      );
    });

    test('a certificate that fails its handshake is rolled back', async () => {
      const [before, rule] = [await lab.recordOf(MAIN), 'OUTPUT -o lo -p tcp --dport 443 -j REJECT'];
      await sh(n1, `iptables -I ${rule}`);
      const outcome = await lab.cli(['cert', 'renew', MAIN, '--role', 'proxy']);
      await sh(n1, `iptables -D ${rule}`);
      expect(outcome).toMatchObject({
        status: 1,
        stdout: expect.stringContaining('failed its handshake, so the old one stays'),
      });
      expect(await lab.recordOf(MAIN)).toEqual(before);
      await isCurrent(MAIN);
    });

    test('a serving rotation waits for approval, and a chained proxy follows its parent to the new root', async () => {
      const [old, since] = [await roots(), await startedAt()];
      await eventually(async () =>
        expect((await lab.json('proxy', 'show', CHAINED)).status.online).toBe(true),
      );
      const { id } = (await lab.json('cert', 'rotate-ca', 'serving', '--no-wait')).operation;
      await lab.reaches(id, { note: expect.stringContaining('operation approve') });
      await presented(MAIN, old);

      const finish = load(CHAINED, '/debian/Packages', await roots());
      await lab.json('operation', 'approve', id);
      expect((await lab.ended(id)).result.behind).toEqual({ count: 0, listed: [] });
      await finish();
      expect(await roots()).not.toContain(old);
      for (const fqdn of [MAIN, AWAY, CHAINED]) await isCurrent(fqdn);
      expect((await lab.json('proxy', 'show', CHAINED)).status).toMatchObject({
        parent: { reachable: true },
        problems: [],
      });

      await lab.json('proxy', 'set', MAIN, '--label', 'tier=one');
      expect(await startedAt()).toBe(since);
    });

    test('a fleet rotation finishes though the server is killed, and a site that is off throughout returns unaided', async () => {
      await n2.powerOff();
      const { id } = (await lab.json('cert', 'rotate-ca', 'fleet', '--no-wait')).operation;
      await lab.reaches(id, { label: 'Reissue from the new root' });
      await killServer();
      const { result } = await lab.ended(id);
      expect(result.behind.listed).toEqual(
        expect.arrayContaining([
          { role: 'node', name: 'n2' },
          { role: 'proxy-identity', name: AWAY },
        ]),
      );

      await n2.boot();
      wires[AWAY] = await wireFrom(n2, '127.0.0.1:443');
      await eventually(async () =>
        expect(
          (await lab.json('cert', 'list')).filter(({ oldRoot, state }) => oldRoot && state !== 'revoked'),
        ).toEqual([]),
      );
      for (const name of ['n1', 'n2'])
        await eventually(async () =>
          expect(await lab.json('node', 'status', name)).toMatchObject({ state: 'ready' }),
        );
    });

    test('`proxy set` replaces a brought certificate under load, and a placed one is warned of', async () => {
      const ca = certificate('/CN=Own CA');
      const [first, second] = [20, 25].map((days) =>
        certificate(`/CN=${MAIN}`, { issuer: ca, names: [MAIN], days }),
      );
      const since = await startedAt();
      const finish = load(MAIN, '/debian/Packages', (await roots()) + ca.certificate);
      for (const { crt, keyFile, certificate: pem } of [first, second]) {
        await lab.json('proxy', 'set', MAIN, '--cert', crt, '--key', keyFile, '--ca', ca.crt);
        expect(await presented(MAIN, ca.certificate)).toBe(fingerprintOf(pem));
      }
      await finish();
      expect(await startedAt()).toBe(since);
      await lab.keepHistory('update-proxy-certificate', await lab.lastOf('updateProxy'));

      const placed = certificate(`/CN=${CHAINED}`, { names: [CHAINED], days: 5 });
      await lab.json('proxy', 'set', CHAINED, '--tls', 'own');
      await sh(n3, `cp ${placed.keyFile} /etc/proxy/server.key; cp ${placed.crt} /etc/proxy/server.crt`);
      const notAfter = new Date(new X509Certificate(placed.certificate).validTo).toISOString();
      await eventually(async () => {
        await lab.json('proxy', 'show', CHAINED);
        expect(await lab.certificateStatus('proxy', CHAINED)).toMatchObject({ state: 'expiring', notAfter });
      });
    });

    test('a placed certificate that clients refuse does not replace one that works, even after a restart', async () => {
      const ca = certificate('/CN=Limited', { more: 'nameConstraints=critical,permitted;DNS:other.test' });
      const placed = certificate(`/CN=${AWAY}`, { issuer: ca, names: [AWAY] });
      const container = `beachhead-proxy-${AWAY}`;
      const { Source: folder } = (await inspect(n2, container)).Mounts.find(
        ({ Destination }) => Destination === '/etc/uyuni',
      );
      const isReported = () =>
        eventually(async () =>
          expect((await lab.json('proxy', 'show', AWAY)).status.problems).toContainEqual(
            expect.stringMatching(/is not in use.*permits only other\.test/),
          ),
        );
      await sh(
        n2,
        `cp ${placed.keyFile} ${folder}/server.key; cat ${placed.crt} ${ca.crt} >${folder}/server.crt`,
      );
      await isReported();
      await isCurrent(AWAY);
      await sh(n2, `docker restart ${container}`);
      await isReported();
      await isCurrent(AWAY);
    });
  });
});

/** Reads just fast enough that nginx does not give up. Returns what reads the rest. */
function trickle(download) {
  const chunks = [];
  const timer = setInterval(() => chunks.push(download.read(16384) ?? Buffer.alloc(0)), 125);
  return async () => {
    clearInterval(timer);
    expect(download.complete).toBe(false);
    return Buffer.concat([...chunks, await buffer(download)]);
  };
}

/** A subscriber that has finished ZeroMQ's handshake, which the broker therefore keeps. */
async function minionOn(path: string) {
  const socket = connect(path).resume();
  const greeting = Buffer.alloc(64);
  greeting.write('\xff\0\0\0\0\0\0\0\0\x7f\x03\0NULL', 'latin1');
  socket.write(
    Buffer.concat([greeting, Buffer.from('\x04\x19\x05READY\x0bSocket-Type\0\0\0\x03SUB', 'latin1')]),
  );
  await once(socket, 'data');
  return socket;
}
