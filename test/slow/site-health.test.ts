import { ensureImages } from '../../adapters/engine/image-build';
import { Authority } from '../../adapters/pki/authority';
import { CERTIFICATES_DIRECTORY, CERTIFICATES_VOLUME, LABEL } from '../../model/sites/engine';
import { HOUR, MINUTE } from '../../model/values/quantities';
import { certificate } from '../support/certificates';
import { faketimeLibrary } from '../support/clock';
import { describeWithLab, eventually, thread } from '../support/conditions';
import { hub, Lab, n1, n2, n3, sh } from '../support/lab';
import { StandInParent } from '../support/parent';
import { scratch, succeeded } from '../support/shell';
import { plant } from '../support/trees';
import { socketOn } from '../support/wires';

const FQDN = 'proxy.n3.lab.test';

describeWithLab('each problem of a real site starts and ends', () => {
  const lab = Lab.with(3);
  const uyuni = new StandInParent('uyuni.n1.lab.test');
  const [disk, clock, proxy] = [thread('a node'), thread('another node'), thread('a proxy')];
  let root;

  const shows = (path, health, ...codes) =>
    eventually(async () => {
      const { body } = await lab.http('GET', path);
      expect([body.health, ...body.problems.map(({ code }) => code)]).toEqual([health, ...codes]);
      return body.problems[0];
    });

  beforeAll(async () => {
    root = certificate('/CN=Uyuni CA', { kind: 'rsa' });
    const own = certificate('/CN=uyuni', { issuer: root, names: [uyuni.hostname] });
    await uyuni.listen(await socketOn(n1, 443), own);
    succeeded(await lab.cli(['secret', 'set', 'uyuni'], uyuni.api.login.password));
    const login = ['--user', 'admin', '--password-secret', 'uyuni', '--ca', root.crt];
    await lab.json('uyuni', 'connect', uyuni.hostname, ...login);
    await lab.json('cert', 'import-ca', '--cert', root.crt, '--key', root.keyFile);
    const small = `-o type=tmpfs -o device=tmpfs -o o=size=20m --label ${LABEL.role}=certificates`;
    await sh(n1, `docker volume create ${small} ${CERTIFICATES_VOLUME}`);
    await Promise.all([n1, n2, n3].map((host) => lab.join(host)));
    await lab.json('proxy', 'add', FQDN, '--node', 'n3', '--tftp-from', 'sync', '--no-salt');
  });
  afterAll(() => uyuni.close());

  disk('whose disk fills up', async () => {
    await shows('/nodes/n1', 'ok');
    await sh(n1, `docker exec beachhead-node fallocate -l 19M ${CERTIFICATES_DIRECTORY}/filler`);
    expect(await shows('/nodes/n1', 'degraded', 'disk-nearly-full')).toMatchObject({
      reason: expect.stringContaining('of 20 MiB is free'),
      onHost: 'n1',
    });
    await sh(n1, `docker exec beachhead-node rm ${CERTIFICATES_DIRECTORY}/filler`);
    await shows('/nodes/n1', 'ok');
  });

  // Hosts share the machine's clock, so only the worker's is changed.
  clock('whose clock is ahead', async () => {
    const node = await sh(n2, `docker exec beachhead-node sh -c 'command -v node'`);
    const faking = 'LD_PRELOAD=/faketime.so FAKETIME=+150 FAKETIME_DONT_FAKE_MONOTONIC=1';
    await sh(
      n2,
      `set -e; docker cp -L ${faketimeLibrary()} beachhead-node:/faketime.so
      printf '#!/bin/sh\\n${faking} exec ${node}.real "$@"\\n' |
        docker exec -i beachhead-node sh -c 'mv ${node} ${node}.real && cat >${node} && chmod +x ${node}'
      docker restart beachhead-node`,
    );
    const { reason } = await shows('/nodes/n2', 'degraded', 'clock-adrift');
    expect(reason).toMatch(/^Its clock is 2m\d+s ahead of the server's/);
    await sh(n2, `docker exec beachhead-node mv ${node}.real ${node} && docker restart beachhead-node`);
    await shows('/nodes/n2', 'ok');
  });

  clock("whose proxy's certificate runs out", async () => {
    const [fqdn, ca] = ['proxy.n2.lab.test', await Authority.create('Own CA')];
    const lasting = async (lifetime) => {
      const own = await new Authority(ca.certificate, ca.key).issueServer([fqdn], {}, lifetime);
      return { certificate: own.certificate + ca.certificate, key: own.key };
    };
    const change = async (method, path, form) =>
      expect(await lab.ended((await lab.http(method, path, form)).body.operation.id)).toMatchObject({
        state: 'done',
      });
    await change('POST', '/proxies', { fqdn, node: 'n2', uyuni: false, ...(await lasting(HOUR)) });
    const { command } = await shows(`/proxies/${fqdn}`, 'degraded', 'certificate-overdue');
    expect(command).toBe(`beachhead proxy set ${fqdn} --cert FILE --key FILE`);
    await change('PATCH', `/proxies/${fqdn}`, await lasting(MINUTE));
    expect(await shows(`/proxies/${fqdn}`, 'down', 'certificate-overdue')).toMatchObject({
      reason: 'Its certificate has expired.',
    });
    await change('PATCH', `/proxies/${fqdn}`, await lasting(365 * 24 * HOUR));
    await shows(`/proxies/${fqdn}`, 'ok');
  });

  proxy('that Uyuni refuses, and then accepts though no client asks', async () => {
    await shows(`/proxies/${FQDN}`, 'ok');
    const system = uyuni.api.systems.get(FQDN);
    uyuni.api.systems.delete(FQDN);
    await sh(n3, `curl -sS --cacert ${root.crt} https://${FQDN}/cblr/svc/op/ks/system/a`);
    const { reason } = await shows(`/proxies/${FQDN}`, 'degraded', 'uyuni-refusing');
    expect(reason).toContain('Invalid System Credentials');
    uyuni.api.systems.set(FQDN, system);
    await shows(`/proxies/${FQDN}`, 'ok');
  });

  test('a proxy whose boot files wait for its window', async () => {
    const hour = (ahead) => new Date(Date.now() + ahead * HOUR).toISOString().slice(11, 16);
    await lab.json('proxy', 'set', FQDN, '--window', `${hour(2)}-${hour(3)} UTC`);
    await lab.cli(['cobbler', 'sync', '--tree', plant({ 'pxelinux.cfg/default': 'default local\n' })]);
    await eventually(async () =>
      expect((await lab.http('GET', `/proxies/${FQDN}`)).body.problems).toContainEqual({
        code: 'boot-files-behind',
        health: 'degraded',
        reason: expect.stringContaining('behind the newest sync'),
        since: expect.any(String),
      }),
    );
    await lab.json('proxy', 'set', FQDN, '--unset', 'window');
    await lab.json('cobbler', 'sync');
    await eventually(async () =>
      expect((await lab.http('GET', `/proxies/${FQDN}`)).body.problems).not.toContainEqual(
        expect.objectContaining({ code: 'boot-files-behind' }),
      ),
    );
  });

  test('a node and a proxy that lack the newest images, until the command that is shown has run', async () => {
    const [built, folder] = [await ensureImages(), scratch()];
    for (const role of ['node', 'proxy'])
      await sh(
        hub,
        `set -e; tag=localhost/beachhead-${role}:next; docker load -i ${built[role].archive}
        printf 'FROM ${built[role].tag}\\nENV NEXT=1\\n' | docker build -q -t $tag -
        docker save $tag >${folder}/image.tar; beachhead image push ${folder}/image.tar`,
      );
    const behind = async () =>
      (await lab.http('GET', '/status')).body.problems.filter(
        ({ code, name }) => code === 'image-behind' && name.includes('n3'),
      );
    const command = 'beachhead upgrade n3';
    expect(await behind()).toMatchObject([{ command }, { command }]);
    await sh(hub, command);
    await eventually(async () => expect(await behind()).toEqual([]));
  });
});
