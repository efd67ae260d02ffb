import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describeWithLab, eventually } from '../support/conditions';
import { stopEverything, TestServer } from '../support/server';
import { BareProxy, REPORT } from '../support/site';
import { PHONE, DESKTOP, WebPage } from '../support/web-page';

const FQDN = 'proxy.shop1.example.com';
const MARKUP = '<img src=x onerror="document.title=1">';

// Chromium comes with the lab's programs.
describeWithLab('the web page', () => {
  let server: TestServer, web: WebPage, page;

  const tokenFor = async (name, rights) =>
    (await server.http('POST', '/tokens', { name, ...rights })).body.token;
  const lists = (names) => eventually(async () => expect(await web.names()).toEqual(names));

  beforeAll(async () => {
    server = await new TestServer({ parent: { server: 'uyuni.example.com' } }).start();
    web = await WebPage.of(server);
    page = web.page;
  });
  afterEach(() => web.expectNoErrors());
  afterAll(async () => {
    await web?.close();
    await stopEverything();
  });

  test('is behind a sign-in, whose cookie no script can read and no other site can use', async () => {
    await page.goto(server.apiUrl);
    await web.field('API token').fill('wrong');
    await web.press('Sign in');
    await web.shows('This is no token of this fleet');
    expect(await web.text()).not.toContain('single sign-on');
    await web.fitsAPhone('sign-in');
    await web.signIn(server.apiToken);
    await web.shows('Nothing yet');

    const [{ name, value, httpOnly, sameSite }] = await page.context().cookies();
    expect([httpOnly, sameSite, value.includes(server.apiToken)]).toEqual([true, 'Strict', false]);
    const pageKey = await page.evaluate("localStorage.getItem('beachhead-page-key')");
    const statusWith = async (headers) =>
      (await fetch(`${server.apiUrl}/api/v1/tokens`, { headers: { cookie: `${name}=${value}`, ...headers } }))
        .status;
    expect([await statusWith({ 'beachhead-page': pageKey }), await statusWith({})]).toEqual([200, 401]);

    await web.press('Sign out');
    await eventually(async () => expect(await statusWith({ 'beachhead-page': pageKey })).toBe(401));
    await web.signIn(server.apiToken);
  });

  test('sends its script compressed, and only once', async () => {
    const { headers } = await fetch(`${server.apiUrl}/main.js`);
    const again = await fetch(`${server.apiUrl}/main.js`, {
      headers: { 'if-none-match': headers.get('etag') },
    });
    expect([headers.get('content-encoding'), again.status]).toEqual(['gzip', 304]);
  });

  test('moves the focus as a page appears, and not later, when a field may have it', async () => {
    const focused = await page.evaluate(`new Promise((resolve) => {
      const look = () => document.querySelector('[name=ttl]') && resolve(document.activeElement.matches('h1'));
      new MutationObserver(look).observe(document.body, { childList: true, subtree: true });
      location.hash = '#/add-node';
    })`);
    expect(focused).toBe(true);
  });

  test("shows on the overview, by itself, what is wrong and what was saved, with a site's words as text", async () => {
    await web.open('');
    await web.shows('Nothing yet');
    for (const [fqdn, labels, cnames] of [
      [FQDN, { rack: '1', region: 'north' }, ['till.example.net']],
      ['proxy.shop10.example.com', { rack: '10', region: 'south' }, []],
    ])
      await server.execute('onboardProxy', { fqdn, labels, cnames });
    const proxy = await BareProxy.enrol(await BareProxy.accessOf(server, FQDN));
    await proxy.post('/v1/proxy-check-in', { ...REPORT, problems: [MARKUP] });

    await web.shows('2 of 2 systems need attention.');
    await web.card('Needs attention').getByText(MARKUP).waitFor();
    expect(await page.getByRole('navigation', { name: 'Health' }).innerText()).toMatch(
      /Down\s+0\s+Unknown\s+1\s+Degraded\s+1\s+OK\s+0/,
    );

    const saved = async (selector) => {
      await web.fill({ Selector: selector });
      await page.keyboard.press('Enter');
    };
    await saved('region=south');
    await web.shows('No client fetched anything');
    await saved('region=north');
    await web.shows('75% of the 4 MiB that clients got');
    await web.fitsAPhone('overview');
    await web.field('Range').selectOption('Last month');
    await web.shows('No client fetched anything');
    expect(web.place).toBe('?selector=region%3Dnorth&range=last-month');
  });

  test("has a proxy's traffic, clients, boot files, events and history", async () => {
    await web.open(`proxy/${FQDN}`);
    for (const text of [MARKUP, 'TFTP is off', 'Bytes saved, by day']) await web.shows(text);
    expect(await web.text('h1 .state')).toBe('degraded');
    const plots = await page
      .getByRole('img')
      .evaluateAll((all) => all.map((each) => each.getAttribute('aria-label')));
    expect(plots).toEqual([
      expect.stringMatching(/^Hit rate.*: 75%$/),
      expect.stringMatching(/^Bytes saved.*: 3 MiB$/),
    ]);
    await web.fitsAPhone('proxy');
    const tab = (name) =>
      page.getByRole('navigation', { name: 'Sections' }).getByRole('link', { name }).click();
    await tab('Clients');
    await lists(['192.0.2.7']);
    await tab('Events');
    await page.locator('td', { hasText: MARKUP }).waitFor();
    await web.fitsAPhone('events');
    await tab('Operations');
    await lists([`Onboard ${FQDN}`]);
  });

  test.each([
    ['rack=1', [FQDN]],
    ['rack != 1', ['proxy.shop10.example.com']],
    ['region=north,rack=1', [FQDN]],
    ['region=south rack=1', []],
    ['till.example.net', [FQDN]],
    ['https://Proxy.Shop10.example.com:8443/debian/Release?x=1', ['proxy.shop10.example.com']],
  ])('finds by the search "%s" just what it names', async (search, names) => {
    await web.open('systems');
    await web.shows('2 in all');
    await web.fill({ Search: search });
    await lists(names);
  });

  test('lists certificates by expiry, and renews those that are selected', async () => {
    await web.open('certificates');
    await web.shows(FQDN);
    const expiries = await page
      .locator('td[data-label=Expires] time')
      .evaluateAll((all) => all.map((each) => each.dateTime));
    expect([expiries.length > 3, expiries]).toEqual([true, expiries.toSorted()]);
    await web.fitsAPhone('certificates');

    const before = await server.certificateStatus('proxy', 'proxy.shop10.example.com');
    await web.field('Select proxy.shop10.example.com (proxy)').check();
    await web.press('Renew');
    expect(await web.command()).toBe('beachhead cert renew proxy.shop10.example.com --role proxy');
    await web.submit();
    await web.card('Result').getByText('The certificate of proxy.shop10.example.com').waitFor();
    expect((await server.certificateStatus('proxy', 'proxy.shop10.example.com')).serial).not.toBe(
      before.serial,
    );
  });

  test('makes a token with a role, a selector and a lifetime, and shows it once', async () => {
    await web.follow('Tokens');
    await web.press('Make a token');
    await web.fill({ Name: 'north', 'Only for sites with': 'region=north', 'Lasts for': 'soon' });
    await web.field('Operator').check();
    await web.submit();
    expect(await web.faultAt('Lasts for')).toContain('"soon"');
    await web.fill({ 'Lasts for': '30d' });
    expect(await web.command()).toBe(
      'beachhead token create north --role operator --selector region=north --ttl 30d',
    );
    await web.fitsAPhone('token');
    await web.submit();
    const token = await web.field('Token').innerText();
    await web.press('Close');
    await web.shows('in 30 days');
    expect(await web.text()).not.toContain(token);
    await web.fitsAPhone('tokens');

    await web.signInAnew(token);
    await web.shows('You are signed in as operator for region=north');
    await web.open('systems');
    await lists([FQDN]);
    await web.shows('Add proxy');
    expect(await web.text('body')).not.toMatch(/Add node|Tokens/);
    await web.open(`proxy/${FQDN}?tab=set-up`);
    await web.shows('Only an admin can download the tarball');
  });

  test('shows what an operator may not change at its field, and in the audit trail who changed what, before and after', async () => {
    await web.open(`change-proxy/${FQDN}`);
    await web.fill({ Parent: 'elsewhere.example.com' });
    await web.submit();
    expect(await web.faultAt('Parent')).toMatch(/admin/);
    await web.fill({ Parent: 'https://uyuni.example.com', Labels: 'region=north, rack=2' });
    await web.submit();
    await web.shows('It is changed.');
    expect(await web.card('Details').innerText()).toMatch(/Started by\s+north/);

    await web.signInAnew(server.apiToken);
    await web.open('audit');
    await web.fill({ Who: 'north' });
    await page.keyboard.press('Enter');
    await lists(['Change a proxy', 'Change a proxy']);
    expect(await page.locator('td .state').allInnerTexts()).toEqual(['done', 'refused']);
    expect([await web.text('del'), await web.text('ins'), web.place]).toEqual([
      '1',
      '2',
      'audit?actor=north',
    ]);
    await web.open('audit');
    await web.shows('Make an API token');
    await web.fitsAPhone('audit');
  });

  test('offers a viewer nothing that would be refused, even by its address', async () => {
    await web.signInAnew(await tokenFor('viewer', { role: 'viewer' }));
    const places = {
      '': 'Needs attention',
      systems: FQDN,
      [`proxy/${FQDN}?do=remove`]: 'Settings',
      certificates: FQDN,
      upgrades: 'History',
      'tokens?do=create': 'north',
      invitations: 'None waits',
      'add-proxy': 'Not allowed',
      'add-node': 'Not allowed',
      [`change-proxy/${FQDN}`]: 'Not allowed',
    };
    for (const [place, text] of Object.entries(places)) {
      await web.open(place);
      await web.shows(text);
      const offered = await page
        .locator('main :is(button, .button, form, [type=checkbox]):not(.filters *)')
        .allInnerTexts();
      expect([place, offered]).toEqual([place, []]);
    }
  });

  test('revokes a token, leaves a page that polls nothing once its token is revoked, and saves no refusal as a tarball', async () => {
    const downloads = [];
    page.on('download', (each) => downloads.push(each.suggestedFilename()));
    await web.signInAnew(await tokenFor('first', { role: 'admin' }));
    await web.open('tokens');
    await web.press('Revoke the token viewer');
    await web.submit();
    await web.shows('viewer is revoked.');
    expect((await server.http('GET', '/tokens')).body.map(({ name }) => name)).not.toContain('viewer');
    await web.open('add-node');
    await server.http('DELETE', '/tokens/first');
    await web.shows('Your session has ended');

    await web.signIn(await tokenFor('second', { role: 'admin' }));
    await web.open(`proxy/${FQDN}?tab=set-up`);
    await page.route('**/config', async (route) => {
      await server.http('DELETE', '/tokens/second');
      await route.continue();
    });
    await web.press('Download the tarball');
    await web.shows('Your session has ended');
    expect(downloads).toEqual([]);
    await web.signIn(server.apiToken);
  });

  test('has more operations than fit a page, with filters in its address', async () => {
    await server.withTemporal(async (client) => {
      const start = (index) =>
        client.workflow.start('removeProxy', {
          taskQueue: 'nobody',
          workflowId: `idle-${index}`,
          args: [{}],
          memo: { summary: `Idle ${index}` },
        });
      await Promise.all(Array.from({ length: 52 }, (_, index) => start(index)));
    });
    await eventually(async () =>
      expect((await server.http('GET', '/operations?type=removeProxy&limit=99')).body).toHaveLength(52),
    );
    await web.open('operations');
    await web.field('State').selectOption('Running');
    await page.getByRole('link', { name: 'Older' }).and(page.locator('[href]')).waitFor();
    await eventually(async () => expect(await web.names()).toHaveLength(50));
    const first = await web.names();
    await web.follow('Older');
    await page.reload();
    await eventually(async () => expect(await web.names()).toHaveLength(2));
    expect(new Set([...first, ...(await web.names())]).size).toBe(52);

    await web.field('State').selectOption('Done');
    await web.field('Type').selectOption('Change a proxy');
    await lists([`Change ${FQDN}`]);
    expect(web.place).toBe('operations?state=done&type=updateProxy');
    await web.fitsAPhone('operations');
  });

  test('shows the run that was opened, and not a later one with its id', async () => {
    const run = (fqdn, node) =>
      server.withTemporal((client) =>
        client.workflow.execute('onboardProxy', {
          taskQueue: 'beachhead',
          workflowId: 'twice',
          args: [{ fqdn, node }],
        }),
      );
    await expect(run('first.example.com', 'nowhere')).rejects.toThrow();
    await run('second.example.com', undefined);
    await web.open('operations?state=failed');
    await web.follow('Onboard first.example.com');
    await web.shows('There is no node named nowhere');
    expect(await web.text('h1')).toBe('Onboard first.example.com failed');
  });

  describe('with ten thousand systems', () => {
    beforeAll(async () => {
      await server.http('POST', '/nodes', { name: 'shop1' });
      const record = JSON.parse(server.file('store/nodes/shop1'));
      // A running server that listed the folder midway would keep that list for ten minutes.
      await server.stop();
      for (let index = 0; index < 9996; index++) {
        const name = `n${String(index).padStart(4, '0')}`;
        const joinedAt = index >= 5000 ? `202${index === 7000 ? 0 : 1}-01-01T00:00:00Z` : undefined;
        writeFileSync(join(server.data, 'store/nodes', name), JSON.stringify({ ...record, name, joinedAt }));
      }
      await server.startInPlace();
    });

    test('groups half of them, which are down, in one line of the overview, and fetches little', async () => {
      const sizes = [];
      page.on(
        'response',
        (response) =>
          /\/(systems|status)\b/.test(response.url()) && sizes.push(response.headers()['content-length']),
      );
      await web.open('');
      await web.shows('4,999 of 10,000 systems need attention');
      expect(await web.card('Needs attention').locator('li').first().innerText()).toMatch(
        /^down\s+4,996 nodes such as n7000\s+It has stopped checking in.*\s+[\d,]+ days ago$/,
      );
      expect(Math.max(...sizes.map(Number))).toBeLessThan(5000);
      await web.follow('4,996 nodes');
      await web.shows('4,996 in all');
    });

    test('holds a hundred rows, with what needs attention first, and its page in the address', async () => {
      await web.open('systems');
      await web.shows('10,000 in all; 4,999 in need of attention.');
      expect([(await web.names())[0], (await web.names()).length]).toEqual(['n5000', 100]);
      await web.fitsAPhone('systems');
      await web.follow('Next');
      await page.reload();
      await web.shows('101 to 200 of 10,000');
      await web.field('Kind').selectOption('Proxies');
      await web.shows('3 in all');
      expect([web.place, (await web.names()).length]).toEqual(['systems?kind=proxy', 3]);
    });

    test('selects all that match, beyond its page, and names them before it removes any', async () => {
      await web.open('systems?search=n0');
      await web.shows('1,000 in all');
      await web.field('Select all on this page').check();
      await web.press('Select all 1,000');
      await web.shows('1,000 selected');
      await web.press('Remove');
      expect(await web.dialog.innerText()).toMatch(
        /^Remove 1,000 systems[^]*n0000, n0001[^]*n0999[^]*Type 1000 systems/,
      );
      await web.fitsAPhone('remove-many');
      await web.press('Cancel');
      await web.press('Clear');
    });
  });

  test('has its menu behind a button on a phone', async () => {
    await page.setViewportSize(PHONE);
    expect(await page.getByRole('link', { name: 'Events' }).count()).toBe(0);
    await web.press('Menu');
    await web.follow('Events');
    await web.shows('Problems that started or ended');
    await eventually(async () => expect(await page.getByRole('link', { name: 'Events' }).count()).toBe(0));
    await page.setViewportSize(DESKTOP);
  });
});
