import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { unpackTarball } from '../../adapters/formats/archive';
import { Authority } from '../../adapters/pki/authority';
import { launchBrowser } from '../support/browser';
import { saved } from '../support/certificates';
import { cluster, holding, member } from '../support/clusters';
import { describeWithLab, eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { BareProxy, REPORT } from '../support/site';
import { WorkingNode } from '../support/working-node';

const FQDN = 'proxy.shop1.example.com';
const MARKUP = '<img src=x onerror="document.title=1">';

// Chromium comes with the lab's programs.
describeWithLab('the web page', () => {
  let server: TestServer, browser, page;
  const [requests, errors] = [[], []];

  const shows = (text) => page.getByText(text).first().waitFor();
  const follow = (name) => page.getByRole('link', { name }).first().click();
  const picture = (name) =>
    process.env.SCREENSHOTS && page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
  const signIn = async (token) => {
    await page.getByLabel('API token').fill(token);
    await page.keyboard.press('Enter');
  };

  beforeAll(async () => {
    [server, browser] = await Promise.all([
      new TestServer({ parent: { server: 'uyuni.example.com' } }).start(),
      launchBrowser(),
    ]);
    page = await (await browser.newContext({ viewport: { width: 1200, height: 760 } })).newPage();
    page.setDefaultTimeout(60_000);
    page.on('request', (request) => requests.push(request.url()));
    page.on('pageerror', (error) => errors.push(error.message));
    page.on('console', (message) => /Content Security/.test(message.text()) && errors.push(message.text()));
  });
  afterAll(async () => {
    await browser?.close();
    await stopEverything();
  });

  test('is behind a sign-in, whose cookie no script can read and no other site can use', async () => {
    await page.goto(server.apiUrl);
    await signIn('wrong');
    await shows('This is no token of this fleet');
    await signIn(server.apiToken);
    await shows('Nothing yet');

    const [{ name, value, httpOnly, sameSite }] = await page.context().cookies();
    expect([httpOnly, sameSite, value.includes(server.apiToken)]).toEqual([true, 'Strict', false]);
    const pageKey = await page.evaluate("localStorage.getItem('beachhead-page-key')");
    const statusWith = async (headers) =>
      (await fetch(`${server.apiUrl}/api/v1/tokens`, { headers: { cookie: `${name}=${value}`, ...headers } }))
        .status;
    expect([await statusWith({ 'beachhead-page': pageKey }), await statusWith({})]).toEqual([200, 401]);

    await page.getByRole('button', { name: 'Sign out' }).click();
    await page.getByLabel('API token').waitFor();
    expect(await statusWith({ 'beachhead-page': pageKey })).toBe(401);
    await signIn(server.apiToken);
    await shows('Nothing yet');
  });

  test('shows only the fields and the explanation of the chosen TLS', async () => {
    await follow('Add proxy');
    const shown = [];
    for (const choice of ['No TLS', 'Use my own certificate', 'Generate a certificate']) {
      await page.getByLabel(choice).check();
      shown.push(
        [
          await page.locator('fieldset p').innerText(),
          ...(await page.locator('fieldset .field label').allInnerTexts()),
        ].join('|'),
      );
    }
    expect(shown).toEqual([
      expect.stringMatching(/^It serves plain HTTP[^|]*$/),
      expect.stringMatching(
        /you replace it.*\|Certificate\|Private key\|Intermediates and root\|Password of the key$/,
      ),
      expect.stringMatching(/renews it.*\|Further names\|Organisation\|Country$/),
    ]);
    await picture('add-proxy');
  });

  test('adds a proxy by the keyboard alone, and gives its steps, its tarball and its run', async () => {
    await page.reload();
    await page.locator('h1:focus').waitFor();
    await page.keyboard.press('Tab');
    await page.keyboard.type('proxy\n');
    await shows('is not fully qualified');
    await page.keyboard.type('.shop1.example.com');
    for (let stops = 0; stops < 8; stops++) await page.keyboard.press('Tab');
    for (const key of ['Space', 'Enter']) await page.keyboard.press(key);

    const [download] = await Promise.all([
      page.waitForEvent('download'),
      page.getByRole('button', { name: 'Download the tarball' }).click(),
    ]);
    const files = await unpackTarball(readFileSync(await download.path()));
    expect([download.suggestedFilename(), files[0].name]).toEqual([`${FQDN}.tar.gz`, 'config.yaml']);
    expect(await page.getByRole('list', { name: 'Steps' }).innerText()).toMatch(
      /Issue its certificate[^]*Record the result/,
    );
    expect(await page.getByRole('link', { name: 'Temporal UI' }).getAttribute('href')).toContain(
      `${server.local.info.temporalUi}/namespaces/default/workflows/onboardProxy-`,
    );
    expect(await server.json('proxy', 'list')).toMatchObject([{ fqdn: FQDN, tftp: true, tls: 'generated' }]);
    await picture('operation');
  });

  test("has a proxy's clients, traffic, boot files and history, with the site's words as text", async () => {
    const proxy = await BareProxy.enrol(await BareProxy.accessOf(server, FQDN));
    await proxy.post('/v1/proxy-check-in', { ...REPORT, problems: [MARKUP] });
    await follow('Go to the proxy');
    for (const text of [MARKUP, '192.0.2.7', 'No sync has run', `Onboard ${FQDN}`]) await shows(text);
    expect(await page.locator('h1 .state').innerText()).toBe('degraded');
    await shows(`beachhead proxy show ${FQDN}`);
    const plots = await page
      .getByRole('img')
      .evaluateAll((all) => all.map((each) => each.getAttribute('aria-label')));
    expect(plots).toEqual([
      expect.stringMatching(/^Hit rate.*: 75%$/),
      expect.stringMatching(/^Bytes saved.*: 3 MiB$/),
    ]);
    await picture('proxy');
  });

  test('takes a certificate of your own', async () => {
    const root = await Authority.create('Own CA');
    const { certificate, key } = await new Authority(root.certificate, root.key).issueServer([
      'own.example.com',
    ]);
    await page.goto(`${server.apiUrl}/#/add-proxy`);
    await page.getByLabel('FQDN').fill('own.example.com');
    await page.getByLabel('Use my own certificate').check();
    for (const [label, text] of Object.entries({
      Certificate: certificate,
      'Private key': key,
      'Intermediates and root': root.certificate,
    }))
      await page.getByLabel(label, { exact: true }).setInputFiles(saved(text));
    await page.getByRole('button', { name: 'Add proxy' }).click();
    await shows('Go to the proxy');
    expect((await server.certificateStatus('proxy', 'own.example.com')).issuer).toContain('Own CA');
  });

  test('moves the focus as a page appears, and not later, when a field may have it', async () => {
    const focused = await page.evaluate(`new Promise((resolve) => {
      const look = () => document.querySelector('[name=ttl]') && resolve(document.activeElement.matches('h1'));
      new MutationObserver(look).observe(document.body, { childList: true, subtree: true });
      location.hash = '#/add-node';
    })`);
    expect(focused).toBe(true);
  });

  test("shows a new node's join command", async () => {
    await page.goto(`${server.apiUrl}/#/add-node`);
    await page.getByLabel('Name').fill('Shop1');
    await page.keyboard.press('Enter');
    expect(await page.getByLabel('Join command').inputValue()).toBe(
      (await server.json('node', 'token', 'shop1')).joinCommand,
    );
    await picture('node');
  });

  test('holds a hundred rows of ten thousand, with what needs attention first', async () => {
    const record = JSON.parse(server.file('store/nodes/shop1'));
    for (let index = 0; index < 9997; index++) {
      const name = `n${String(index).padStart(4, '0')}`;
      writeFileSync(
        join(server.data, 'store/nodes', name),
        JSON.stringify({ ...record, name, joinedAt: index === 7000 ? '2020-01-01T00:00:00Z' : undefined }),
      );
    }
    await follow('Systems');
    await shows('10,000 in all; 3 in need of attention.');
    const names = () => page.locator('tbody a').allInnerTexts();
    expect([(await names()).slice(0, 3), (await names()).length]).toEqual([
      ['n7000', 'own.example.com', FQDN],
      100,
    ]);
    await picture('systems');

    await page.getByRole('button', { name: 'Next' }).click();
    await eventually(async () => expect((await names())[0]).toBe('n0097'));
    await page.getByLabel('Search').fill('example');
    await eventually(async () => expect(await names()).toEqual(['own.example.com', FQDN]));
  });

  test.each(['?search=example', 'add-proxy', `proxy/${FQDN}`, 'node/shop1'])(
    'fits a phone at #/%s',
    async (place) => {
      await page.setViewportSize({ width: 360, height: 740 });
      await page.goto(`${server.apiUrl}/#/${place}`);
      await page.locator('td, fieldset').first().waitFor();
      expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(360);
      await picture(`phone-${place.replace(/\W/g, '')}`);
    },
  );

  // Its one manager that answers is played by the test. Real recoveries are in the lab's scenarios.
  test("shows a cluster's quorum, and a recovery plan to approve", async () => {
    const stranded = holding('a', 'manager', { leaderlessFor: 90_000 });
    const node = await WorkingNode.join(server, 'a', undefined, {
      describeHost: () => ({
        hostname: 'a',
        version: '1',
        engine: '1',
        containers: [],
        images: [],
        cluster: { name: 'shop', membership: 'member', generation: 1, ...stranded },
      }),
      examineMember: () => ({
        ...stranded,
        addresses: ['192.0.2.1'],
        progress: { commit: 41, term: 2, index: 41 },
      }),
    });
    mkdirSync(join(server.data, 'store/clusters'));
    writeFileSync(
      join(server.data, 'store/clusters/shop'),
      JSON.stringify(cluster(['a', 'b', 'c'].map((name) => member(name)))),
    );
    await page.setViewportSize({ width: 1200, height: 760 });
    try {
      await page.goto(`${server.apiUrl}/#/cluster/shop`);
      for (const name of ['b', 'c']) await page.getByLabel(`${name} is lost`).check();
      expect(await page.locator('dl').innerText()).toMatch(/^Quorum\nNo\n/);
      await picture('cluster');
      await page.getByRole('button', { name: 'Plan a recovery' }).click();
      await shows('a has committed entry 41');
      await picture('recovery');
      await page.getByRole('button', { name: 'Approve' }).click();
      await shows('Archive the state of a');
    } finally {
      await node.switchOff();
    }
    await page.goto(`${server.apiUrl}/#/node/shop1`);
  });

  test('shows the renewal of a node that is cut off as failed', async () => {
    await (await WorkingNode.join(server, 'away')).switchOff();
    const { operation } = await server.json('cert', 'renew', 'away', '--no-wait');
    await page.goto(`${server.apiUrl}/#/operation/${operation.id}`);
    await shows('The identity of away: offline');
    expect(await page.locator('h1').innerText()).toMatch(/failed$/);
    expect(await page.locator('.steps .failed').first().innerText()).toContain('away');
    await page.goto(`${server.apiUrl}/#/node/shop1`);
  });

  test('offers a read-only token nothing to change, and signs it out when it is revoked', async () => {
    await page.getByRole('button', { name: 'Sign out' }).click();
    await signIn((await server.json('token', 'create', 'viewer', '--read-only')).token);
    await shows('Download a support bundle');
    expect(await page.getByText('Join command').count()).toBe(0);
    await server.json('token', 'revoke', 'viewer');
    await page.getByLabel('API token').waitFor();
  });

  test('has loaded nothing from outside, and has had no error', () => {
    expect([requests.filter((url) => !url.startsWith(server.apiUrl)), errors]).toEqual([[], []]);
    expect(requests.length).toBeGreaterThan(20);
  });
});
