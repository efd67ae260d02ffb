import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { prepareLab } from '../../scripts/src/lab';
import { PARENT_FOLDER } from '../../scripts/src/lab/hub';
import { prepareProduction } from '../../scripts/src/lab/production';
import { composeProgram } from '../../scripts/src/tools';
import { describeWithLab, eventually } from '../support/conditions';
import { hub, inspect, Lab, n1, n2, n3, paste, sh } from '../support/lab';
import { outcomeOf, scratch, succeeded } from '../support/shell';

// n1 runs the Compose file, and n2 and n3 are its sites. The hub is the parent, and the operator's own machine.
describeWithLab('the production set-up', () => {
  let images: string, token: string;
  const ca = join(scratch(), 'fleet-ca.crt');
  beforeAll(async () => {
    images = await prepareProduction();
  }, 45 * 60_000);
  Lab.with(3, {}, { kinds: { n1: 'docker' } });

  const [FIRST, SECOND] = [7480, 7482].map((port) => `https://${n1.fqdn}:${port}`);
  const parent = ['--server', hub.fqdn, '--server-ca', `${PARENT_FOLDER}/ca.crt`];
  const compose = (words: string) => sh(n1, `cd /root/production; docker compose ${words} </dev/null`);
  const up = () => compose('up --detach --no-build --wait server-1 server-2');
  const json = async (server: string, ...words: string[]) => {
    const settings = [`BEACHHEAD_URL=${server}`, `BEACHHEAD_CA=${ca}`, `BEACHHEAD_TOKEN=${token}`];
    const command = hub.command(['env', ...settings, 'beachhead', ...words, '--json']);
    return JSON.parse(succeeded(await outcomeOf(command)));
  };
  const serves = async (fqdn: string) =>
    expect(await sh(hub, `curl -sS http://${fqdn}/debian/Packages`)).toContain('Package: beachhead-hello');

  test("starts by the manual's steps", async () => {
    await sh(n1, 'cp -r /opt/beachhead/infra/production /root; mkdir -p /root/.docker/cli-plugins');
    copyFileSync(await composeProgram(), n1.pathOf('/root/.docker/cli-plugins/docker-compose'));
    copyFileSync(images, n1.pathOf('/root/images.tar.gz'));
    await sh(n1, `docker load -i /root/images.tar.gz && /root/production/prepare.sh ${n1.fqdn} </dev/null`);
    await up();
    token = await compose('exec -T server-1 beachhead token create me');
    writeFileSync(ca, await compose('exec -T server-1 beachhead cert root fleet'));
    await json(FIRST, 'image', 'push', ...(await prepareLab()).archives);
  }, 900_000);

  test('joins hosts through either server', async () => {
    for (const [host, server] of [
      [n2, FIRST],
      [n3, SECOND],
    ]) {
      await sh(host, (await json(server, 'node', 'add', host.name)).joinCommand);
      expect(await json(server, 'node', 'wait', host.name)).toMatchObject({ state: 'ready' });
    }
  });

  test('finishes an onboarding through the death of a server and a restart of PostgreSQL', async () => {
    const fqdn = `proxy.${n2.fqdn}`;
    // With its site cut off, the operation is sure to be under way at both faults.
    await n2.cut();
    const { operation } = await json(FIRST, 'proxy', 'add', fqdn, '--node', 'n2', ...parent, '--no-wait');
    await compose('kill server-1');
    await compose('restart --no-deps postgres');
    await n2.heal();
    await eventually(async () =>
      expect(await json(SECOND, 'operation', 'show', operation.id)).toMatchObject({ state: 'done' }),
    );
    await serves(fqdn);
  });

  test('runs, renews and removes a proxy whose name has 253 characters', async () => {
    const fqdn = `${`${'a'.repeat(63)}.`.repeat(3)}${'b'.repeat(49)}.${n3.fqdn}`;
    expect(fqdn).toHaveLength(253);
    await json(SECOND, 'proxy', 'add', fqdn, '--node', 'n3', ...parent);
    await serves(fqdn);
    expect((await json(SECOND, 'cert', 'renew', fqdn)).outcomes.map(({ state }) => state)).toEqual([
      'renewed',
      'renewed',
    ]);
    await json(SECOND, 'proxy', 'remove', fqdn);
  });

  test('answers a burst of lists beside a large apply, within the connections that PostgreSQL allows', async () => {
    const file = join(scratch(), 'fleet.csv');
    const names = Array.from({ length: 40 }, (_, index) => `shop${index}.example.com,${hub.fqdn}`);
    writeFileSync(file, ['fqdn,server', ...names].join('\n'));
    const options = `-sS --parallel -o /dev/null -w '%{http_code}\\n' --cacert ${ca} -H 'Authorization: Bearer ${token}'`;
    const [, statuses] = await Promise.all([
      json(SECOND, 'apply', '--file', file, '--concurrency', '40'),
      sh(hub, `curl ${options} '${SECOND}/api/v1/operations?limit=[1-100]'`),
    ]);
    expect(statuses.split('\n')).toEqual(Array(100).fill('200'));
    expect(await compose('logs postgres')).not.toContain('too many clients');
    const count = "select count(*) from pg_stat_activity where backend_type = 'client backend'";
    expect(Number(await compose(`exec -T postgres psql -U temporal -Atc "${count}"`))).toBeLessThanOrEqual(
      81,
    );
  });

  test("keeps Temporal from the machine's own users", async () => {
    const { Networks } = (await inspect(n1, 'beachhead-temporal-1')).NetworkSettings;
    const probe = `timeout 3 bash -c '</dev/tcp/${Networks.beachhead_backend.IPAddress}/7233'`;
    await compose(`exec -T server-2 ${probe}`);
    expect((await paste(n1, probe)).status).not.toBe(0);
  });

  test('comes back after a power cut, and takes its own steps again', async () => {
    await up();
    await n1.reboot();
    await eventually(async () => expect((await json(FIRST, 'node', 'status', 'n2')).host).toBeDefined());
    await sh(n1, `/root/production/prepare.sh ${n1.fqdn} </dev/null`);
    await up();
    expect(await json(SECOND, 'proxy', 'list')).toHaveLength(41);
  }, 600_000);
});
