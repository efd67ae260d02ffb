import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { unpackTarball } from '../../adapters/formats/archive';
import { PARENT_FOLDER, S3_PORT, SERVER_DATA } from '../../scripts/src/lab/hub';
import {
  aptInstallScript,
  packageRequests,
  SAMPLE_FILE,
  SAMPLE_GREETING,
} from '../../scripts/src/sample-parent';
import { launchBrowser, signInAt, startInTemporalUi } from '../support/browser';
import { describeWithLab, eventually } from '../support/conditions';
import { hub, inspect, Lab, n1, n2, n3, paste, sh, thingsOn } from '../support/lab';
import { outcomeOf, scratch } from '../support/shell';

const FQDN = 'proxy.n1.lab.test';
/** As apt spells it. */
const PACKAGE_PATH = `/debian/./${SAMPLE_FILE}`;
const CONTAINER = `beachhead-proxy-${FQDN}`;

// One story: each test goes on from the state that the last one left.
describeWithLab('the main job', () => {
  const lab = Lab.with(3);
  const planted: string[] = [];
  const ports = (base: number) => ['--http-port', `${base}0`, '--https-port', `${base}1`];

  test('a bare host joins with one pasted line, whose secret shows in no process list', async () => {
    const { joinCommand, token, operation } = await lab.invite('n1');
    planted.push(token.secret);
    expect(joinCommand).not.toContain('\n');

    const seen = new Set<string>();
    const read = (path: string) => {
      try {
        seen.add(readFileSync(path, 'latin1'));
      } catch {
        // The process has ended.
      }
    };
    const watcher = setInterval(() => {
      for (const pid of readdirSync('/proc').filter(Number))
        for (const file of ['cmdline', 'environ']) read(`/proc/${pid}/${file}`);
    }, 100);
    const pasted = await paste(n1, joinCommand).finally(() => clearInterval(watcher));

    expect(pasted).toMatchObject({ status: 0, stdout: 'This host has joined as n1.\n' });
    expect([...seen].join()).toContain('node.js\0install');
    expect([...seen].join()).not.toContain(token.secret);
    expect(await lab.json('node', 'wait', 'n1')).toMatchObject({
      name: 'n1',
      state: 'ready',
      address: n1.address,
    });
    await lab.keepHistory('join', operation.id);
  });

  test('adding an FQDN starts a proxy there, from a tarball fetched straight from S3', async () => {
    const { operation } = await lab.json('proxy', 'add', FQDN, '--node', 'n1', '--no-wait');
    expect((await lab.ended(operation.id)).result).toMatchObject({
      fqdn: FQDN,
      state: 'ready',
      tarballFrom: 'bucket',
      warnings: [],
    });
    await lab.serves(FQDN);
    await lab.keepHistory('onboard-onto-a-node', operation.id);
  });

  test('apt installs a package through it over verified TLS, and the second download does not reach the parent', async () => {
    const install = async (host, ca: string) =>
      outcomeOf(host.command(['sh', '-c', aptInstallScript(`https://${FQDN}`)]), {
        input: (await lab.json('cert', 'root', ca)).pem,
      });

    expect(await install(n2, 'fleet')).toMatchObject({
      status: 100,
      stderr: expect.stringMatching(/certificate/i),
    });
    for (const client of [n2, n3]) {
      expect(await install(client, 'serving')).toMatchObject({ status: 0, stdout: `${SAMPLE_GREETING}\n` });
      expect(await packageRequests(PARENT_FOLDER)).toBe(1);
    }
  });

  test('plain HTTP shares the cache', async () => {
    const { stdout } = await lab.curl(`http://${FQDN}${PACKAGE_PATH}`, '-o', '/dev/null', '-D', '-');
    expect(stdout).toContain('X-Cache-Status: HIT');
    expect(await packageRequests(PARENT_FOLDER)).toBe(1);
  });

  test('the same request again changes nothing', async () => {
    const before = await inspect(n1, CONTAINER);
    expect(await lab.json('proxy', 'add', FQDN, '--node', 'n1')).toMatchObject({ changed: false });
    expect(await inspect(n1, CONTAINER)).toMatchObject({
      Id: before.Id,
      State: { StartedAt: before.State.StartedAt },
    });
  });

  test('the node says what it runs', async () => {
    const { host, ...status } = await lab.json('node', 'status', 'n1');
    expect(status).toMatchObject({ state: 'ready', proxies: [FQDN] });
    expect(host.containers.map(({ name, state }) => `${name} ${state}`).sort()).toEqual([
      `beachhead-holder-${FQDN} running`,
      'beachhead-node running',
      `${CONTAINER} running`,
    ]);
    expect((await lab.json('node', 'images', 'n1')).map(({ role }) => role).sort()).toEqual([
      'node',
      'proxy',
    ]);
    expect((await lab.json('node', 'certs', 'n1')).map(({ subject }) => subject)).toEqual([
      'CN=n1',
      `CN=${FQDN}`,
    ]);
    expect((await lab.cli(['node', 'logs', 'n1'])).stdout).toContain('This host has joined as n1.');
    expect((await lab.cli(['node', 'logs', 'n1', '--proxy', FQDN])).stdout).toMatch(
      new RegExp(`${n3.address} .*${SAMPLE_FILE}" 200 \\d+ HIT`),
    );
  });

  test('a port in use is named at once, and nothing is left half made', async () => {
    const before = await thingsOn(n1);
    const second = await lab.cli(['proxy', 'add', 'second.n1.lab.test', '--node', 'n1']);
    expect(second.status).toBe(1);
    expect(second.stderr).toContain(
      `Step "Check that its ports are free on n1" failed: Port 80 on n1 is in use by the container ${CONTAINER}.`,
    );
    expect(await lab.json('proxy', 'list')).toMatchObject([{ fqdn: FQDN }]);

    await sh(
      n1,
      'setsid -f socat TCP-LISTEN:9443,fork EXEC:true >/dev/null 2>&1; until ss -ltn | grep -q :9443; do sleep 0.1; done',
    );
    const record = await lab.recordOf(FQDN);
    const { operation } = await lab.json('proxy', 'set', FQDN, '--https-port', '9443', '--no-wait');
    expect((await lab.ended(operation.id)).error).toEqual({
      code: 'PortInUse',
      message: expect.stringContaining('Port 9443 on n1 is in use by a program on the host'),
    });
    expect(await lab.recordOf(FQDN)).toEqual(record);
    expect(await thingsOn(n1)).toEqual(before);
    await lab.serves(FQDN);
    await lab.keepHistory('update-failed', operation.id);
  });

  test('a change exchanges the container and keeps the cache', async () => {
    const { operation } = await lab.json('proxy', 'set', FQDN, '--cname', 'alias.n1.lab.test', '--no-wait');
    expect(await lab.ended(operation.id)).toMatchObject({ state: 'done' });
    expect((await lab.curl(`https://alias.n1.lab.test${PACKAGE_PATH}`, '-I')).stdout).toContain(
      'X-Cache-Status: HIT',
    );
    expect(await thingsOn(n1, FQDN)).toEqual([
      `container beachhead-holder-${FQDN}`,
      `container ${CONTAINER}`,
      `volume ${CONTAINER}_cache`,
      expect.stringContaining('_config-'),
      `volume ${CONTAINER}_logs`,
    ]);
    await lab.keepHistory('update', operation.id);
  });

  test('onboarding starts from the Temporal UI, which shows its summary, steps and search attributes', async () => {
    const fqdn = 'ui.n1.lab.test';
    const browser = await launchBrowser();
    try {
      const page = await browser.newPage({ viewport: { width: 1500, height: 1200 } });
      page.setDefaultTimeout(60_000);
      const workflows = `${lab.apiUrl}/temporal/namespaces/default/workflows`;
      await signInAt(page, `${workflows}/start-workflow`, lab.apiToken);
      await startInTemporalUi(page, 'from-the-ui', 'onboardProxy', { fqdn, server: hub.fqdn });
      await eventually(async () =>
        expect(await lab.operation('from-the-ui')).toMatchObject({ state: 'done', result: { fqdn } }),
      );

      const { temporalUrl } = await lab.operation('from-the-ui');
      const run = `${workflows}/from-the-ui/${temporalUrl.split('/').at(-1)}`;
      const shows = async (tab: string, ...texts: string[]) => {
        await page.goto(`${run}/${tab}`);
        const everything = async () =>
          (await Promise.all(page.frames().map((frame) => frame.locator('body').textContent()))).join();
        for (const text of texts) await eventually(async () => expect(await everything()).toContain(text));
      };
      await shows(
        'timeline',
        'Validate the request',
        'Issue its certificate',
        'Put its tarball in the store',
      );
      await shows('user-metadata', `Onboard ${fqdn}`, 'Issue its certificate (done)');
      await shows('search-attributes', 'BeachheadProxy');
    } finally {
      await browser.close();
    }
  });

  test('a node that cannot reach the bucket gets its tarball through the gateway', async () => {
    await n1.run(['iptables', '-A', 'OUTPUT', '-p', 'tcp', '--dport', String(S3_PORT), '-j', 'DROP']);
    const result = await lab.json('proxy', 'set', 'ui.n1.lab.test', '--node', 'n1', ...ports(700));
    expect(result).toMatchObject({ state: 'ready', tarballFrom: 'gateway' });
    await lab.serves('ui.n1.lab.test', 7001);
  });

  test('a parent that cannot be verified is a warning and a 502', async () => {
    const result = await lab.json(
      'proxy',
      'add',
      'lone.n1.lab.test',
      '--server',
      'other.hub.lab.test',
      '--node',
      'n1',
      ...ports(800),
    );
    expect(result.warnings).toEqual([expect.stringContaining('cannot reach or verify its parent')]);
    expect((await lab.curl('https://lone.n1.lab.test:8001/debian/Packages', '-I')).stdout).toContain('502');

    const { operation } = await lab.json('proxy', 'remove', 'lone.n1.lab.test', '--no-wait');
    expect((await lab.ended(operation.id)).result).toMatchObject({ state: 'removed', warnings: [] });
    expect(await thingsOn(n1, 'lone')).toEqual([]);
    await lab.keepHistory('remove-proxy', operation.id);
  });

  test('the image serves from an unpacked tarball alone, run by hand', async () => {
    const [{ image }, folder] = [await lab.recordOf(FQDN), scratch()];
    await lab.json('proxy', 'add', 'own.n1.lab.test');
    await lab.json('proxy', 'config', 'own.n1.lab.test', '-o', join(folder, 'proxy.tar.gz'));
    await sh(n1, `cd ${folder} && mkdir config && tar -xzf proxy.tar.gz -C config`);
    await sh(n1, `docker run -d --name own -p 6443:443 -v ${folder}/config:/etc/uyuni:ro ${image}`);
    await eventually(() => lab.serves('own.n1.lab.test', 6443));
    await sh(n1, 'docker stop own');
    expect((await inspect(n1, 'own')).State.ExitCode).toBe(0);
  });

  test('joining the same fleet again keeps the certificate and the running proxies', async () => {
    const [certificates, before] = [await lab.json('node', 'certs', 'n1'), await inspect(n1, CONTAINER)];
    const { token, operation } = await lab.join(n1);
    planted.push(token.secret);
    expect(await lab.json('node', 'certs', 'n1')).toEqual(certificates);
    expect(await inspect(n1, CONTAINER)).toMatchObject({
      Id: before.Id,
      State: { StartedAt: before.State.StartedAt },
    });
    await lab.keepHistory('join-again-with-proxies', operation.id);
  });

  test('no secret is in any history, log or `docker inspect`', async () => {
    const tarball = join(scratch(), 'config.tar.gz');
    await lab.json('proxy', 'config', FQDN, '-o', tarball);
    const files = Object.fromEntries(
      (await unpackTarball(readFileSync(tarball))).map(({ name, content }) => [name, parse(String(content))]),
    );
    const nodeKey = JSON.parse(
      await sh(n1, 'docker exec beachhead-node cat /var/lib/beachhead/identity.json'),
    ).key;
    const secrets = [
      ...planted,
      ...[files['httpd.yaml'].httpd.server_key, nodeKey].map((pem) => pem.split('\n')[10]),
      files['beachhead.yaml'].gateway.enrolment_key,
      ...[join(SERVER_DATA, 'master.key'), join(hub.folder, 's3/secret-key')].map((file) =>
        readFileSync(file, 'utf8').trim(),
      ),
      lab.apiToken,
      'X-Amz-Signature',
      'PRIVATE KEY',
    ];
    const logsOf = ({ folder }) =>
      readdirSync(join(folder, 'log')).map((name) => readFileSync(join(folder, 'log', name), 'utf8'));
    const places = {
      histories: await lab.allHistories(),
      services: [hub, n1].flatMap(logsOf).join(),
      containers: await sh(n1, 'for id in $(docker ps -aq); do docker logs $id 2>&1; done'),
      inspect: await sh(n1, 'docker inspect $(docker ps -aq) $(docker volume ls -q)'),
    };

    // Each place was really read, down to the payloads.
    expect(places.histories).toContain(`"fqdn":"${FQDN}"`);
    expect(places.services).toContain('Beachhead is ready');
    expect(places.containers).toContain('Cannot use the bucket');
    expect(places.inspect).toContain(CONTAINER);
    for (const [place, text] of Object.entries(places)) {
      expect({ place, found: secrets.filter((secret) => text.includes(secret)) }).toEqual({
        place,
        found: [],
      });
    }
  });

  test('`uninstall` needs no server, and touches only what carries our label', async () => {
    const { image } = await lab.recordOf(FQDN);
    await sh(
      n1,
      `docker create --name beachhead-theirs ${image} && docker volume create beachhead-their-data`,
    );
    await n1.cut();
    await sh(n1, 'beachhead uninstall');
    expect(await thingsOn(n1)).toEqual(['container beachhead-theirs', 'volume beachhead-their-data']);
    expect(await sh(n1, "docker images --format '{{.Repository}}:{{.Tag}}'")).toBe(image);
  });

  test('a node is removed while it is offline, and its proxies lose their keys', async () => {
    const before = await lab.recordOf(FQDN);
    expect(await lab.json('node', 'status', 'n1')).toMatchObject({ state: 'offline' });
    const { operation } = await lab.json('node', 'remove', 'n1', '--no-wait');
    expect((await lab.ended(operation.id)).result.warnings).toContainEqual(
      expect.stringContaining(`${FQDN} has new keys and no node`),
    );
    expect(await lab.json('node', 'list')).toEqual([]);

    const after = await lab.recordOf(FQDN);
    expect(after.node).toBeUndefined();
    expect(after.fingerprint).not.toBe(before.fingerprint);
    await lab.keepHistory('remove-node', operation.id);
  });
});
