import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { readClusterFile } from '../../adapters/formats/cluster-file';
import { clusterConfiguration } from '../../model/clusters/configuration';
import { BeachheadError } from '../../model/errors';
import { parseToken } from '../../model/nodes/join-token';
import { CertificatesVolume } from '../../node/join/certificates-volume';
import { redeem } from '../../node/join/enrolment';
import { tokenIn } from '../../scripts/src/api';
import { cluster, holding, leading, member } from '../support/clusters';
import { describeWithLab, eventually } from '../support/conditions';
import { enginelessNode, imageOf } from '../support/engineless-node';
import { withToken } from '../support/operator';
import { stopEverything, TestServer } from '../support/server';
import { scratch } from '../support/shell';
import { NEVER } from '../support/site';
import { WebPage } from '../support/web-page';

const KUBEADM =
  'apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\ncontrolPlaneEndpoint: api.example.com\n';

/** A node that says this counts as one that does not answer, and is not waited for. */
const HANG = new BeachheadError('Unavailable', 'The engine has not answered.', { part: 'engine' });

describeWithLab("the web page's nodes and clusters", () => {
  let server: TestServer, web: WebPage, page;
  const nodes = new Map();

  const nodeView = async (name) => (await server.http('GET', `/nodes/${name}`)).body;
  const joined = async (name, invitation?, steps?) => {
    invitation ??= withToken((await server.http('POST', '/nodes', { name })).body);
    nodes.set(name, await enginelessNode(server, name, invitation, steps));
  };
  const store = (folder, name, record) => {
    mkdirSync(join(server.data, 'store', folder), { recursive: true });
    writeFileSync(join(server.data, 'store', folder, name), JSON.stringify(record));
  };

  async function add(values) {
    await web.open('add-node');
    await web.fill(values);
    await page.keyboard.press('Enter');
  }

  beforeAll(async () => {
    server = await new TestServer().start();
    web = await WebPage.signedInAt(server);
    page = web.page;
  });
  afterEach(() => web.expectNoErrors());
  afterAll(async () => {
    await web?.close();
    await Promise.all([...nodes.values()].map((node) => node.switchOff()));
    await stopEverything();
  });

  test("shows a new node's command with the API's warnings, and follows its join", async () => {
    await add({ Name: 'Shop1' });
    const joinCommand = await web.field('Join command').innerText();
    await web.card('Join').getByText('beachhead image push').waitFor();
    await web.fitsAPhone('join');
    await joined('shop1', withToken({ joinCommand, operation: (await nodeView('shop1')).operation }));
    await web.shows('shop1 has joined.');
    expect(await web.field('Join command').count()).toBe(0);
  });

  test('refuses the name of a live node, starts no join, and leads to its replacement', async () => {
    const before = (await nodeView('shop1')).operation.id;
    await add({ Name: 'SHOP1' });
    expect(await web.faultAt('Name')).toMatch(/^shop1 has joined already/);
    expect((await nodeView('shop1')).operation.id).toBe(before);
    await web.follow('Replace the host');
    await web.dialog.getByText('Replace the host of shop1').waitFor();
    await web.press('Cancel');
  });

  test('takes back a command that has expired or was cancelled, and starts no join unasked', async () => {
    await add({ Name: 'slow', 'The command lasts for': '1s' });
    await web.shows('That command works no more');
    expect(await web.field('Join command').count()).toBe(0);

    await add({ Name: 'unwanted' });
    await web.field('Join command').waitFor();
    const { id } = (await nodeView('unwanted')).operation;
    await add({ Name: 'unwanted', 'The command lasts for': '2h' });
    expect(await web.faultAt('Name')).toMatch(/^unwanted waits for its host already/);
    await web.open('node/unwanted');
    await web.follow('Open the operation');
    await web.press('Cancel the operation');
    await web.submit();
    await page.locator('h1 .state', { hasText: 'cancelled' }).waitFor();
    await web.open('node/unwanted');
    await web.shows('That command works no more');
    expect([await web.field('Join command').count(), (await nodeView('unwanted')).operation.id]).toEqual([
      0,
      id,
    ]);

    await web.press('Get a join command');
    await web.submit();
    expect(await web.field('Join command').innerText()).toBe(
      (await server.http('POST', '/nodes/unwanted/token', {})).body.joinCommand,
    );
  });

  test("changes a node's labels and limits", async () => {
    await web.open('node/shop1');
    await web.press('Change');
    await web.fill({ Labels: 'rack=1, spare', Bandwidth: '2Mbit' });
    await web.submit();
    expect(await web.faultAt('Labels')).toMatch(/^spare: "" must be/);
    await web.fill({ Labels: 'rack=1' });
    await web.submit();
    await web.card('Host').getByText('rack=1').waitFor();
    expect(await nodeView('shop1')).toMatchObject({ labels: { rack: '1' }, bandwidth: '2Mbit' });
    await web.fitsAPhone('node');
  });

  test('reads a log as text, and follows it with no line twice', async () => {
    const { log } = nodes.get('shop1').host;
    log.push('first <b>line</b>');
    await web.follow('Logs');
    await web.shows('first <b>line</b>');
    await web.field('Follow').check();
    log.push('second');
    await web.shows('second');
    expect([await web.field('Log').innerText(), await web.command()]).toEqual([
      'first <b>line</b>\nsecond\n',
      'beachhead node logs shop1 --follow',
    ]);
    await web.fitsAPhone('log');
  });

  test('runs a sweep, and lists what it renewed and why', async () => {
    rmSync(join(server.data, 'store/certificates/node/shop1'));
    await web.open('certificates');
    await web.press('Renew all that are due');
    await web.submit();
    await web.card('Result').waitFor();
    expect(await web.card('Result').innerText()).toMatch(
      /The identity of shop1\s+It was due because there is none on record.\s+renewed/,
    );
  });

  test('invites hosts, and approves or rejects each by its key', async () => {
    await web.follow('Invitations');
    await web.press('Invite hosts');
    await web.fill({ Name: 'spring', 'How many hosts': '3', Labels: 'region=north' });
    expect(await web.command()).toBe('beachhead node invite spring --uses 3 --label region=north');
    await web.submit();
    const line = await web.field('Join command').innerText();
    expect(await web.field('User data').innerText()).toMatch(/^#cloud-config/);
    await web.press('Close');

    const ask = (name, volume) =>
      redeem(parseToken(tokenIn(line).replace('/@/', `/${name}/`)), volume, NEVER);
    const [wanted, stranger] = [new CertificatesVolume(scratch()), new CertificatesVolume(scratch())];
    await expect(ask('till', wanted)).rejects.toThrow();
    await expect(ask('stranger', stranger)).rejects.toThrow();
    await web.open('');
    await web.follow('2 hosts');
    await web.shows('2 of 3');
    await web.fitsAPhone('invitations');
    await web.press('Reject stranger');
    expect(await web.command()).toMatch(/^beachhead node reject stranger --key [\da-f]{16}$/);
    await web.submit();
    await web.press('Approve till');
    await web.submit();
    await web.shows('None waits');
    expect([await ask('till', wanted), (await nodeView('till')).labels]).toEqual([true, { region: 'north' }]);
    await expect(ask('stranger', stranger)).rejects.toThrow();

    await web.press('Revoke the invitation spring');
    await web.submit();
    await web.shows('There are none');

    await web.press('Invite hosts');
    await web.fill({ Name: 'walled', 'HTTP proxy': 'http://shop:secret@squid.test:3128' });
    await web.submit();
    expect(await web.faultAt('HTTP proxy')).toMatch(/password/);
    await web.fill({ 'HTTP proxy': 'http://squid.test:3128' });
    await web.submit();
    expect(
      parseToken(tokenIn(await web.field('Join command').innerText()).replace('/@/', '/x/')),
    ).toMatchObject({
      httpProxy: 'http://squid.test:3128',
    });
    await web.press('Close');
  });

  test('starts an upgrade of a selection, and shows its waves as they go', async () => {
    let release;
    const held = new Promise((resolve) => (release = resolve));
    server.configure({ images: { node: imageOf('node') } });
    await server.stop();
    await server.startInPlace();
    await Promise.all([
      joined('u1'),
      joined('u2'),
      joined('u3', undefined, { prefetchImages: () => held.then(() => true) }),
    ]);

    await web.open('systems?search=u&kind=node');
    for (const name of ['u1', 'u2', 'u3']) await web.field(`Select ${name}`).check();
    await web.press('Upgrade');
    await web.fill({ Canary: 'u1' });
    expect(await web.command()).toBe('beachhead upgrade u1 u2 u3 --canary u1');
    await web.submit();
    await web.card('The canary').getByText('1 of 1').waitFor();
    await web.card('A wave of 2 nodes').getByText('1 of 2').waitFor();
    await web.fitsAPhone('waves');
    release();
    await web.card('Result').getByRole('row', { name: 'u3 upgraded' }).waitFor();
    await web.follow('Upgrades');
    await web.shows('Upgrade the fleet');
    await web.fitsAPhone('upgrades');
  });

  test.each([
    ['Upgrade all', {}, '--all'],
    ['Upgrade by labels', { Labels: 'rack=1' }, '--selector rack=1'],
  ])('lists what "%s" would do', async (button, values, flags) => {
    await web.open('upgrades');
    await web.press(button);
    await web.fill(values);
    await web.field('Only list what is behind').check();
    expect(await web.command()).toBe(`beachhead upgrade ${flags} --dry-run`);
    await web.submit();
    await web.card('Result').getByRole('row', { name: 'shop1 outdated' }).waitFor();
  });

  test('saves a support bundle', async () => {
    await web.open('node/shop1');
    // A bundle has no log until the node has found the restarted server.
    await eventually(async () => {
      const { name, content } = await web.download('Download a support bundle');
      expect(name).toBe('shop1-support.tar.gz');
      expect(String(gunzipSync(content))).toContain('first <b>line</b>');
    });
  });

  test('replaces a host once it is named, and then removes the node', async () => {
    await nodes.get('u1').switchOff();
    nodes.delete('u1');
    await web.open('node/u1');
    await web.press('Replace');
    await web.fill({ 'Type u1 to confirm': 'u1' });
    expect(await web.command()).toBe('beachhead node add u1 --replace');
    await web.submit();
    await web.field('Join command').waitFor();
    expect((await nodeView('u1')).joinedAt).toBeUndefined();

    await web.press('Remove');
    await web.fill({ 'Type u1 to confirm': 'u1' });
    await web.submit();
    await web.shows('Result');
    await page.goBack();
    await web.shows('There is no node named u1');
    expect(await page.locator('main :is(.good, button, dialog, pre)').count()).toBe(0);
  });

  // The managers' reports are the test's. Real recoveries are in the lab's scenarios.
  describe.each([
    ['swarm', {}, 'has committed entry 41'],
    ['kubeadm', readClusterFile(Buffer.from(KUBEADM), 'file'), 'has applied entry 41'],
  ])('a %s cluster', (driver, configuration, evidence) => {
    const [a, b] = [`${driver}-a`, `${driver}-b`];
    const components =
      driver === 'kubeadm' ? [{ name: 'kubelet', version: 'v1.34.3', healthy: true }] : undefined;
    let report;

    beforeAll(async () => {
      const status = () => ({ name: driver, membership: 'member', generation: 1, components, ...report });
      await joined(a, undefined, {
        describeHost: () => ({
          hostname: a,
          version: '1',
          engine: '1',
          containers: [],
          images: [],
          cluster: status(),
        }),
        examineMember: () => ({
          ...report,
          addresses: ['192.0.2.1'],
          progress: { commit: 41, term: 2, index: 41 },
        }),
      });
      await joined(b, undefined, {
        describeHost: () => Promise.reject(HANG),
        examineMember: () => Promise.reject(HANG),
      });
      const changes = {
        name: driver,
        driver,
        initNode: a,
        configuration: clusterConfiguration.parse(configuration),
      };
      store('clusters', driver, cluster([member(a), member(b)], changes));
    });

    async function look(found) {
      report = found;
      await web.open('events');
      await web.open(`cluster/${driver}`);
    }

    test('shows its quorum and its nodes, and offers no recovery while it has quorum', async () => {
      await look(leading(a, { [a]: 'leader', [b]: 'reachable' }));
      await web.shows('Yes; it can lose no manager');
      expect(await web.card('Nodes').innerText()).toContain(
        components ? 'kubelet v1.34.3' : 'Manager, leader',
      );
      expect(await web.card('Recovery').count()).toBe(0);
      await web.fitsAPhone(driver);
      await web.press('Back up');
      await web.submit();
      await web.card('Details').waitFor();
      expect(await web.text('h1')).toContain(`Back up ${driver}`);
    });

    test('offers no recovery that would be refused, and says why', async () => {
      await look(holding(a, 'manager', { leaderlessFor: 1000 }));
      await web.shows('A recovery can be planned in');
      expect(await web.card('Recovery').getByRole('button').count()).toBe(0);
    });

    test('shows a plan as a warning, with a button in place of a command, and has it in its history', async () => {
      await look(holding(a, 'manager', { leaderlessFor: 3_600_000 }));
      await web.press('Plan a recovery');
      expect(await web.command()).toBe(`beachhead cluster recover ${driver} --lost ${b}`);
      await web.submit();
      await web.shows('Approve');
      const plan = page.locator('.notice.warning', { has: web.field('Plan') });
      expect(await plan.innerText()).toMatch(new RegExp(`${evidence}[^]*Any write after entry 41 is lost`));
      expect(await web.card('Steps').innerText()).not.toMatch(/is lost/);
      expect(await web.text()).not.toMatch(/beachhead|--\w/);
      await web.fitsAPhone('recovery');
      await web.press('Approve');
      await web.submit();
      await web.shows(`Archive the state of ${a}`);

      await web.open(`cluster/${driver}?tab=operations`);
      await eventually(async () =>
        expect((await web.names()).sort()).toEqual([`Back up ${driver}`, `Recover ${driver}`]),
      );
    });
  });

  test('says why a node is offline and since when, and names its cluster', async () => {
    store('nodes', 'far', {
      ...JSON.parse(server.file('store/nodes/u2')),
      name: 'far',
      joinedAt: '2020-01-01T00:00:00Z',
    });
    store('clusters', 'remote', cluster([member('far')], { name: 'remote', initNode: 'far' }));
    await web.open('node/far');
    await web.card('Host').getByRole('link', { name: 'remote' }).waitFor();
    expect(await web.field('Problems').innerText()).toMatch(
      /It has stopped checking in.*\s+It began [\d,]+ days ago/,
    );
  });
});
