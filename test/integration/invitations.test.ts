import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { keyDigest, newPrivateKey } from '../../adapters/pki/keys';
import { parseToken } from '../../model/nodes/join-token';
import { CertificatesVolume } from '../../node/join/certificates-volume';
import { JOIN_TIMING, Joining } from '../../node/join/joining';
import { tokenIn } from '../../scripts/src/api';
import { cloudInitCommand } from '../../scripts/src/tools';
import { saved } from '../support/certificates';
import { describeWithLab, describeWithS3, eventually } from '../support/conditions';
import { beachhead, startTwoServers, stopEverything, type TestServer } from '../support/server';
import { outcomeOf, scratch, succeeded } from '../support/shell';
import { enrol } from '../support/site';
import { WorkingNode } from '../support/working-node';

describeWithS3('an invitation, with two servers on one Temporal and one bucket', () => {
  let first: TestServer, second: TestServer, root: string;

  beforeAll(async () => {
    [first, second] = await startTwoServers();
    root = (await first.json('cert', 'root', 'fleet')).pem;
  });
  afterAll(stopEverything);

  const invite = async (name, terms = {}) =>
    (await first.http('POST', '/invitations', { name, ...terms })).body;
  /** The token as the join script hands it to the worker of a host of that name. */
  const textFor = ({ joinCommand }, name) => tokenIn(joinCommand).replace('/@/', `/${name}/`);
  const hostOf = async (invitation, name, server = first, key?: string) => {
    key ??= await newPrivateKey();
    const token = { ...parseToken(textFor(invitation, name))!, gateways: server.local.info.gateway };
    return {
      key,
      shown: keyDigest(key).slice(0, 16),
      ask: () => enrol(token, root, key).catch((error) => error),
    };
  };
  const waitingAs = async (name) =>
    (await second.http('GET', '/join-requests')).body.filter((each) => each.name === name);
  const listed = async (name) =>
    (await second.http('GET', '/invitations')).body.find((each) => each.name === name);
  const WAITS = { code: 'AwaitingApproval' };

  /** The worker's own loop over a volume. */
  function boot(volume: CertificatesVolume) {
    const stop = new AbortController();
    const quiet = () => undefined;
    const log = { info: quiet, warn: quiet, error: quiet };
    const running = new Joining({
      volume,
      log,
      timing: JOIN_TIMING,
      isWorking: () => false,
      onNewIdentity: quiet,
    })
      .run(stop.signal)
      .catch(quiet);
    return () => (stop.abort(), running);
  }
  const reports = ({ directory }, status) =>
    eventually(() =>
      expect(JSON.parse(readFileSync(join(directory, 'join-status.json'), 'utf8'))).toMatchObject(status),
    );

  test('gives a host nothing until it is approved, and then a node with its labels', async () => {
    const invitation = await first.json('node', 'invite', 'spring', '--uses', '3', '--label', 'Region=North');
    const node = new WorkingNode('shop1');
    writeFileSync(join(node.volume.directory, 'join-token'), textFor(invitation, 'Shop1'));
    let powerOff = boot(node.volume);
    await reports(node.volume, WAITS);
    const [request] = await first.json('node', 'requests');
    expect(request).toMatchObject({ name: 'shop1', invitation: 'spring', labels: { region: 'north' } });
    await reports(node.volume, { message: expect.stringContaining(request.key) });
    expect([await node.held(), await first.json('node', 'list')]).toEqual([undefined, []]);

    expect((await first.cli(['node', 'list'])).stderr).toContain('Waiting for approval: 1 host.');
    const waiting = async () =>
      (await second.http('GET', '/status')).body.problems.filter(({ code }) => code === 'hosts-waiting');
    expect(await waiting()).toMatchObject([{ since: request.askedAt, command: 'beachhead node requests' }]);

    await powerOff();
    const { hosts } = await second.json('node', 'approve', 'shop1');
    expect(await waiting()).toEqual([]);
    expect(await first.json('node', 'list')).toMatchObject([
      { state: 'joining', labels: { region: 'north' } },
    ]);
    // A fleet file that lists the node must not start another join, which would void the approval.
    expect((await first.json('plan', '-f', saved('Node\nshop1\n'))).unjoined).toEqual([]);
    powerOff = boot(node.volume);
    await reports(node.volume, { state: 'joined' });
    await powerOff();
    await node.switchOn();
    expect(await first.json('node', 'wait', 'shop1')).toMatchObject({ state: 'ready' });
    await node.switchOff();
    expect(await first.json('invitation', 'list')).toMatchObject([{ state: 'open', used: 1, waiting: 0 }]);
    await first.keepHistory('approve-node', hosts[0].operation.id);
    await first.keepHistory('ask-to-join', await first.lastOf('askToJoin'));
    const secret = parseToken(textFor(invitation, 'any'))!.secret;
    expect(JSON.stringify([await first.allHistories(), await first.json('audit')])).not.toContain(secret);
  });

  test('is used as often as it says, by twelve hosts that race at both servers', async () => {
    const invitation = await invite('race', { uses: 5 });
    const hosts = await Promise.all(
      Array.from({ length: 12 }, (_, i) => hostOf(invitation, `racer${i}`, i % 2 ? first : second)),
    );
    const askAll = async () =>
      (await Promise.all(hosts.map(({ ask }) => ask()))).map(({ message }) => message);
    const answers = await askAll();
    expect(answers.filter((each) => each.includes('has asked to join'))).toHaveLength(5);
    expect(answers.filter((each) => each.includes('is used up: it was for 5 hosts'))).toHaveLength(7);

    // Temporal counts a workflow some time after its start, so a count from before could still grow.
    const later = `WorkflowType = 'askToJoin' AND StartTime > '${new Date().toISOString()}'`;
    expect(await askAll()).toEqual(answers);
    expect(await listed('race')).toMatchObject({ state: 'used-up', used: 5, waiting: 5 });
    expect(await first.withTemporal((client) => client.workflow.count(later))).toMatchObject({ count: 0 });
  });

  test('never takes a name that exists, whether its host has joined or not', async () => {
    const invitation = await invite('taking');
    const late = await hostOf(invitation, 'late');
    expect(await late.ask()).toMatchObject(WAITS);
    const { operation } = await first.invite('late');
    for (const host of [late, await hostOf(invitation, 'shop1')])
      expect(await host.ask()).toMatchObject({
        code: 'SecretUsed',
        message: expect.stringContaining('is taken'),
      });
    expect((await first.cli(['node', 'approve', 'late'])).stderr).toContain('No host is waiting');

    // The workflow refuses too, as it must when the name is taken between the API's check and its start.
    const id = parseToken(textFor(invitation, 'any'))!.secret.slice(0, 16);
    const approve = () =>
      first
        .execute('approveNode', { name: 'late', invitation: id, keyDigest: keyDigest(late.key) })
        .catch((error) => error.cause.message);
    expect(await approve()).toContain('Another operation is adding or changing a node named late');
    expect(await first.operation(operation.id)).toMatchObject({ state: 'running' });
    await first.json('operation', 'cancel', operation.id);
    await first.ended(operation.id);
    expect(await approve()).toContain('an invitation never takes over a node');
    expect(await listed('taking')).toMatchObject({ used: 1, waiting: 0 });
  });

  test('lists clones apart, approves only the one that is named, and tells the other', async () => {
    const invitation = await invite('clones', { uses: 2 });
    const [one, other] = [await hostOf(invitation, 'clone'), await hostOf(invitation, 'clone', second)];
    expect([await one.ask(), await other.ask()]).toMatchObject([WAITS, WAITS]);
    expect(await waitingAs('clone')).toMatchObject([{ key: one.shown }, { key: other.shown }]);
    expect(await first.cli(['node', 'approve', 'clone'])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('2 hosts ask to join as clone'),
    });

    await first.json('node', 'approve', 'clone', '--key', other.shown);
    expect((await one.ask()).message).toContain('Give this host a host name of its own');
    expect(keyDigest((await other.ask()).certificate)).toBe(keyDigest(other.key));
    // The invitation is used up, and the renamed host needs no further use.
    expect(await (await hostOf(invitation, 'renamed', first, one.key)).ask()).toMatchObject(WAITS);
    expect(await listed('clones')).toMatchObject({ used: 2, waiting: 1 });

    await first.json('node', 'remove', 'clone');
    expect((await other.ask()).message).toContain('has been approved once');
    expect(await waitingAs('clone')).toEqual([]);
  });

  test('tells a host that it is rejected, and the worker then drops the line', async () => {
    const invitation = await invite('doubt');
    const volume = new CertificatesVolume(scratch());
    writeFileSync(join(volume.directory, 'join-token'), textFor(invitation, 'stranger'));
    const powerOff = boot(volume);
    await reports(volume, WAITS);
    expect(await second.cli(['node', 'reject', 'nobody', 'stranger'])).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/^stranger, with the key \w+, is rejected.\nnobody is left as it was/),
    });
    await reports(volume, { state: 'refused', message: expect.stringContaining('was rejected') });
    await powerOff();
    expect(existsSync(join(volume.directory, 'join-token'))).toBe(false);
    const renamed = await hostOf(invitation, 'friend', first, await volume.pendingKey());
    expect((await renamed.ask()).message).toContain('was rejected');
    expect((await first.cli(['node', 'approve', 'stranger'])).status).toBe(2);
  });

  test('that has expired takes no new host, and one that is revoked turns away those that wait', async () => {
    const key = await newPrivateKey();
    const invitation = await invite('brief', { ttl: '10s' });
    const early = await hostOf(invitation, 'early', second, key);
    expect(await early.ask()).toMatchObject(WAITS);
    await second.restart('SIGKILL');
    await eventually(async () => expect(await listed('brief')).toMatchObject({ state: 'expired' }));
    expect((await (await hostOf(invitation, 'tardy')).ask()).message).toContain('brief expired at');
    await first.execute('collectGarbage', {});
    expect(await early.ask()).toMatchObject(WAITS);

    expect(await first.json('invitation', 'revoke', 'brief')).toEqual({
      name: 'brief',
      turnedAway: ['early'],
    });
    await invite('brief');
    expect((await early.ask()).message).toContain('has been revoked');
    expect(await waitingAs('early')).toEqual([]);
  });

  test('refuses a secret that is altered, and gives its own line again only on the same terms', async () => {
    const { joinCommand } = await invite('again', { uses: 7, labels: { a: 'b' } });
    expect((await invite('again')).joinCommand).toBe(joinCommand);
    for (const terms of [{ uses: 8 }, { ttl: '1h' }, { labels: { a: 'c' } }])
      expect((await invite('again', terms)).error.code).toBe('Conflict');
    const token = parseToken(textFor({ joinCommand }, 'guess'))!;
    const secret = token.secret.slice(0, 16).padEnd(43, 'x');
    await expect(enrol({ ...token, secret }, root)).rejects.toThrow('not a current secret');
  });

  test("of a caller with a selector carries that region's labels, and no other's can be seen or decided", async () => {
    const { token } = await first.json('token', 'create', 'south', '--selector', 'region=south');
    const asSouth = async (...words) => {
      const env = { BEACHHEAD_URL: first.apiUrl, BEACHHEAD_TOKEN: token };
      const answer = JSON.parse((await beachhead([...words, '--json'], env)).stdout);
      return answer.error?.code ?? answer;
    };
    await (await hostOf(await invite('spring'), 'northern')).ask();
    const own = await asSouth('node', 'invite', 'southern');
    expect(own.labels).toEqual({ region: 'south' });
    await (await hostOf(own, 'southern')).ask();
    expect(
      await Promise.all([
        asSouth('node', 'invite', 'abroad', '--label', 'region=north'),
        asSouth('node', 'invite', 'spring'),
        asSouth('invitation', 'revoke', 'spring'),
        asSouth('node', 'approve', 'northern'),
        asSouth('node', 'reject', 'northern'),
        asSouth('invitation', 'list'),
        asSouth('node', 'requests'),
      ]),
    ).toMatchObject([
      ...['Refused', 'Conflict', 'NotFound', 'NotFound', 'NotFound'],
      [{ name: 'southern' }],
      [{ name: 'southern' }],
    ]);
    await asSouth('node', 'approve', 'southern');
    expect(await asSouth('node', 'list')).toMatchObject([{ name: 'southern' }]);
  });

  // cloud-init comes with the lab's programs.
  describeWithLab('as user data', () => {
    test("passes cloud-init's schema check, and has the line in it", async () => {
      // With no network, since some versions look for a cloud's metadata service.
      const check = async (text) =>
        outcomeOf([
          'unshare',
          '--net',
          ...(await cloudInitCommand()),
          'schema',
          '--config-file',
          saved(text),
        ]);
      const text = succeeded(await first.cli(['node', 'invite', 'booting', '--cloud-init']));
      expect(await check(text)).toMatchObject({ status: 0, stdout: expect.stringContaining('Valid') });
      expect(await check(text.replace('  - ', '  line: '))).toMatchObject({ status: 1 });
      expect(parse(text).runcmd).toEqual([expect.stringContaining((await invite('booting')).joinCommand)]);
    });
  });
});
