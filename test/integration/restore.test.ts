import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventually } from '../support/conditions';
import { PROXY_SETTINGS, proxyHost } from '../support/proxy-host';
import { stopEverything, TestServer } from '../support/server';
import { scratch, succeeded } from '../support/shell';
import { BareProxy, connectAs, postAs, tarballOf } from '../support/site';
import type { WorkingNode } from '../support/working-node';

const [KEPT, MOVED, REMOVED, ADDED, REMOTE] = ['kept', 'moved', 'removed', 'added', 'remote'].map(
  (name) => `${name}.example.com`,
);
const ON_HOLD = { code: 'Unavailable', message: expect.stringMatching(/on hold/) };

// One story: each test goes on from the state that the last one left.
describe('a restore from a backup that the fleet has moved on from', () => {
  const file = join(scratch(), 'backup');
  const hosts: Record<string, WorkingNode> = {};
  const tokens: Record<string, string> = {};
  let old: TestServer, heir: TestServer, oldList: string, accessOfKept, tarballOfAdded, movedBefore;

  const listOf = (name: string) => join(hosts[name].volume.directory, 'revocation-list.json');
  const check = async (name: string) =>
    (await heir.http('GET', '/doctor')).body.find((each) => each.check === name);
  const trial = async (name: string) => postAs(await hosts[name].held(), '/v1/identity/trial', {});
  const unknown = async () => (await heir.http('GET', '/unknown')).body.map(({ command }) => command).sort();

  async function statusWith(token: string) {
    const headers = { authorization: `Bearer ${token}`, connection: 'close' };
    return (await fetch(`${heir.apiUrl}/api/v1/nodes`, { headers })).status;
  }

  async function restore() {
    heir = new TestServer(PROXY_SETTINGS);
    await heir.json('server', 'restore', file);
    await heir.start('--gateway', old.local.info.gateway[0]);
  }

  beforeAll(async () => {
    old = await new TestServer(PROXY_SETTINGS).start();
    for (const name of ['a', 'b', 'stolen']) hosts[name] = await proxyHost(old, name);
    for (const fqdn of [KEPT, MOVED, REMOVED]) await old.json('proxy', 'add', fqdn, '--node', 'a');
    accessOfKept = await BareProxy.accessOf(old, KEPT);
    movedBefore = hosts.a.running.get(MOVED);
    for (const name of ['stays', 'leaves']) tokens[name] = (await old.json('token', 'create', name)).token;
    for (const name of ['stays', 'leaves']) await old.json('node', 'invite', name);
    tokens.local = old.apiToken;
    await old.json('server', 'backup', file, '--unencrypted');

    await hosts.stolen.checkIn();
    oldList = readFileSync(listOf('stolen'), 'utf8');
    await old.json('cert', 'revoke', 'stolen');
    for (const kind of ['token', 'invitation']) await old.json(kind, 'revoke', 'leaves');
    await old.json('proxy', 'set', MOVED, '--node', 'b');
    await old.json('proxy', 'remove', REMOVED);
    succeeded(await old.cli(['secret', 'set', 'exit'], 'password'));
    await old.json(
      'proxy',
      'add',
      ADDED,
      '--node',
      'b',
      '--label',
      'tier=new',
      '--http-proxy',
      'http://user@exit.example.com:3128',
      '--http-proxy-secret',
      'exit',
    );
    tarballOfAdded = await tarballOf(old, ADDED);
    hosts.late = await proxyHost(old, 'late');
    await old.json('proxy', 'add', REMOTE, '--node', 'late');

    for (const name of ['a', 'b', 'late']) await hosts[name].checkIn();
    for (const host of Object.values(hosts)) await host.switchOff();
    await old.stop();
    await restore();
  }, 15 * 60_000);

  afterAll(async () => {
    for (const host of Object.values(hosts)) await host.switchOff();
    await stopEverything();
  });

  test('has left with each node a list that names nothing in the clear', () => {
    const { version, sealed } = JSON.parse(readFileSync(listOf('a'), 'utf8'));
    expect(version.number).toBeGreaterThan(JSON.parse(oldList).version.number);
    expect(Buffer.from(sealed, 'base64').includes('stolen')).toBe(false);
  });

  test("accepts only the new server's own token", async () => {
    expect(await statusWith(heir.apiToken)).toBe(200);
    expect(await statusWith(tokens.local)).toBe(401);
    expect(await statusWith(tokens.stays)).toBe(503);
    expect(await statusWith(tokens.leaves)).toBe(503);
    expect(await check('restore')).toMatchObject({
      state: 'failed',
      message: expect.stringMatching(/0 of 3 nodes.*needs 2.*server resume/),
    });
  });

  test('gives no site a task, a secret or a join line', async () => {
    const held = await hosts.stolen.held();
    const connection = connectAs(held);
    const poll = { namespace: 'default', taskQueue: { name: 'node/stolen' } };
    await expect(connection.workflowService.pollActivityTaskQueue(poll)).rejects.toThrow(/UNAVAILABLE/);
    await connection.close();
    for (const path of ['/v1/rejoin', '/v1/cluster/check-in', '/v1/proxy-tls'])
      await expect(postAs(held, path, {})).rejects.toMatchObject(ON_HOLD);
    await expect(BareProxy.enrol(accessOfKept)).rejects.toMatchObject(ON_HOLD);
    expect((await heir.cli(['node', 'add', 'another'])).stderr).toMatch(/on hold/);
  });

  test('is not ended by a stolen host, with an old list or a forged one', async () => {
    await hosts.stolen.checkIn();
    const { sealed } = JSON.parse(oldList);
    const forged = { version: { number: 999, digest: 'f'.repeat(16) }, sealed: `AAAA${sealed.slice(4)}` };
    writeFileSync(listOf('stolen'), JSON.stringify(forged));
    await hosts.stolen.checkIn();
    expect((await check('restore')).message).toMatch(/0 of 3 nodes/);

    writeFileSync(listOf('stolen'), oldList);
    await hosts.stolen.checkIn();
    expect((await check('restore')).message).toMatch(/1 of 3 nodes/);
  });

  test('learns from one node what was revoked, and no longer counts the stolen host', async () => {
    expect(await hosts.b.checkIn()).toEqual([]);
    await expect(trial('stolen')).rejects.toMatchObject({ code: 'Revoked' });
    expect(await statusWith(tokens.leaves)).toBe(401);
    expect((await heir.json('invitation', 'list')).map(({ name }) => name)).toEqual(['stays']);
    expect((await check('restore')).message).toMatch(/1 of 2 nodes/);
  });

  test('holds through a restart, and ends when enough nodes have checked in', async () => {
    await heir.restart();
    expect(await statusWith(tokens.stays)).toBe(503);
    expect(await hosts.a.checkIn()).toEqual([]);

    expect(await check('restore')).toBeUndefined();
    expect(await statusWith(tokens.stays)).toBe(200);
    expect(await statusWith(tokens.leaves)).toBe(401);
    await expect(trial('stolen')).rejects.toMatchObject({ code: 'Revoked' });
    await BareProxy.enrol(accessOfKept);
    expect((await heir.json('audit')).map(({ action }) => action)).toEqual(
      expect.arrayContaining(['Restore the fleet', 'Recover revocations', 'End the hold after a restore']),
    );
  });

  test('leaves running what was added or moved since, and names the commands that adopt it', async () => {
    expect([...(await hosts.a.checkIn()), ...(await hosts.b.checkIn())]).toEqual([]);
    await expect(hosts.late.checkIn()).rejects.toThrow(/beachhead node adopt late/);
    expect(await unknown()).toEqual([
      'beachhead node adopt late',
      `beachhead proxy adopt ${ADDED}`,
      `beachhead proxy adopt ${MOVED}`,
    ]);

    const listed = await heir.cli(['proxy', 'list']);
    expect(listed.stdout).toMatch(/added\.example\.com +unknown +unknown +b/);
    expect(listed.stderr).toContain(`beachhead proxy adopt ${ADDED}`);
    expect((await heir.cli(['node', 'list'])).stdout).toMatch(/late +unknown/);
    expect(await heir.json('proxy', 'list')).toMatchObject([
      { fqdn: KEPT, state: 'ready' },
      { fqdn: MOVED, state: 'pending', node: 'a' },
      { fqdn: REMOVED, state: 'pending' },
    ]);
    expect(await heir.cli(['doctor'])).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/proxy adopt added.*a does not have removed/s),
    });
  });

  test('adopts a proxy with the settings, the keys and the secret that it has', async () => {
    await hosts.b.switchOn();
    expect(await heir.json('proxy', 'adopt', ADDED)).toMatchObject({
      state: 'ready',
      node: 'b',
      labels: { tier: 'new' },
    });
    expect(await tarballOf(heir, ADDED)).toEqual(tarballOfAdded);
    await BareProxy.enrol(tarballOfAdded.gateway);
    await heir.keepHistory('adopt-proxy', await heir.lastOf('adoptProxy'));
  });

  test('adopts a moved proxy where it runs now', async () => {
    await hosts.a.switchOn();
    expect(await heir.json('proxy', 'adopt', MOVED)).toMatchObject({ state: 'ready', node: 'b' });
    expect(await hosts.b.checkIn()).toEqual([]);
    expect((await BareProxy.accessOf(heir, MOVED)).identity).toContain(
      hosts.b.running.get(MOVED).incarnation,
    );
    // Had its old node been cut off during the move, it would drop the old one now.
    hosts.a.running.set(MOVED, movedBefore);
    await hosts.a.checkIn();
    expect(hosts.a.running.has(MOVED)).toBe(false);
  });

  test('adopts a node, and then its proxy, but never a revoked host', async () => {
    await expect(hosts.stolen.checkIn()).rejects.toMatchObject({ code: 'Revoked' });
    expect((await heir.cli(['node', 'adopt', 'stolen'])).stderr).toMatch(/No unknown host/);

    await heir.json('node', 'adopt', 'late');
    await heir.keepHistory('adopt-node', await heir.lastOf('adoptNode'));
    await hosts.late.switchOn();
    await eventually(async () => expect(await unknown()).toEqual([`beachhead proxy adopt ${REMOTE}`]));
    await heir.json('proxy', 'adopt', REMOTE);
    await heir.json('proxy', 'remove', REMOVED);
    await hosts.a.checkIn();
    expect(await check('records')).toMatchObject({ state: 'ok' });
  });

  test('removes an adopted proxy when it is told to', async () => {
    await heir.json('proxy', 'remove', ADDED);
    expect([...hosts.b.running.keys()]).toEqual([MOVED]);
  });

  test('ends by "server resume", and still takes a list that comes later', async () => {
    for (const host of Object.values(hosts)) await host.switchOff();
    await heir.stop();
    await restore();
    expect(await heir.json('server', 'resume')).toEqual({
      resumed: true,
      warnings: [expect.stringMatching(/0 of 3 nodes.*may work again/)],
    });
    expect(await statusWith(tokens.leaves)).toBe(200);

    // This node is not in the backup, and its list counts all the same.
    await expect(hosts.late.checkIn()).rejects.toThrow(/node adopt late/);
    expect(await statusWith(tokens.leaves)).toBe(401);
    await expect(trial('stolen')).rejects.toMatchObject({ code: 'Revoked' });
    expect(await heir.json('server', 'resume')).toEqual({ resumed: false, warnings: [] });
  });
});
