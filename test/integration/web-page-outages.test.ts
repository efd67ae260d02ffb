import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { describeWithLab, eventually } from '../support/conditions';
import { temporalOf } from '../support/embedded-temporal';
import { startS3, stopEverything, TestServer } from '../support/server';
import { BareProxy, REPORT } from '../support/site';
import { WebPage } from '../support/web-page';

const FQDN = 'proxy.shop1.example.com';

/** A way to the store that can be cut. */
async function linkTo(endpoint: string) {
  const sockets = new Set();
  let isCut = false;
  const relay = createServer((client) => {
    if (isCut) return void client.destroy();
    const store = connect(Number(new URL(endpoint).port), '127.0.0.1');
    for (const socket of [client, store]) sockets.add(socket.on('error', () => socket.destroy()));
    client.pipe(store).pipe(client);
  });
  await once(relay.listen(0, '127.0.0.1').unref(), 'listening');
  return {
    endpoint: `http://127.0.0.1:${relay.address().port}`,
    cut(cut: boolean) {
      isCut = cut;
      for (const socket of sockets) socket.destroy();
    },
  };
}

describeWithLab('the web page in an outage', () => {
  let server: TestServer, web: WebPage, page, link, proxy: BareProxy;

  const banner = () => page.locator('.outage');
  const isGreen = () =>
    page.locator('.notice.good .icon').evaluate((icon) => {
      const [red, green, blue] = getComputedStyle(icon).color.match(/\d+/g).map(Number);
      return green > red && green > blue;
    });

  beforeAll(async () => {
    const s3 = await startS3();
    link = await linkTo(s3.endpoint);
    server = await new TestServer({
      s3: { ...s3, endpoint: link.endpoint },
      parent: { server: 'up.example.com' },
    }).start();
    await server.execute('onboardProxy', { fqdn: FQDN });
    proxy = await BareProxy.enrol(await BareProxy.accessOf(server, FQDN));
    web = await WebPage.signedInAt(server);
    page = web.page;
  });
  // Otherwise it would count as silent in a test that starts three minutes later.
  beforeEach(() => eventually(() => proxy.post('/v1/proxy-check-in', REPORT)));
  afterEach(() => web.expectNoErrors());
  afterAll(async () => {
    await web?.close();
    await stopEverything();
  });

  test('says that the server is away, shows nothing green, and goes on by itself after a restart', async () => {
    await web.open(`proxy/${FQDN}`);
    expect(await isGreen()).toBe(true);
    await server.stop();
    await banner().getByText('The server does not answer.').waitFor();
    expect([await isGreen(), await web.text('h1 .state')]).toEqual([false, 'unknown']);
    expect(await web.card('Settings').innerText()).toContain('up.example.com');
    await web.fitsAPhone('outage');

    await web.open('add-proxy');
    await web.fill({ FQDN: 'later.example.com' });
    await web.submit();
    await page.locator('form').getByText('The server does not answer.').waitFor();
    await server.startInPlace();
    await banner().waitFor({ state: 'detached' });
    await web.submit();
    await web.shows('Make later.example.com resolve');
  });

  test('says that the store is away, and signs nobody out for that, even at a reload', async () => {
    await web.open('systems');
    await web.shows(FQDN);
    link.cut(true);
    try {
      await banner().getByText(/store/).waitFor();
      expect(await web.names()).toContain(FQDN);
      await page.reload();
      await banner().waitFor();
      expect(await web.field('API token').count()).toBe(0);
    } finally {
      link.cut(false);
    }
    await web.shows(FQDN);
  });

  test('shows health while Temporal hangs, and says why it has no operations', async () => {
    const temporal = await temporalOf(server);
    process.kill(temporal, 'SIGSTOP');
    try {
      await web.open('');
      await web.shows('1 of 2 systems needs attention');
      await web.card('Running now').getByRole('alert').getByText('Temporal').waitFor();
      expect(await banner().count()).toBe(0);
    } finally {
      process.kill(temporal, 'SIGCONT');
    }
    await web.shows('No operation is running');
  });

  test('signs out while the server is away, and ends the session once it is back', async () => {
    const [{ name, value }] = await page.context().cookies();
    const headers = {
      cookie: `${name}=${value}`,
      'beachhead-page': await page.evaluate("localStorage.getItem('beachhead-page-key')"),
    };
    const status = async () => (await fetch(`${server.apiUrl}/api/v1/tokens`, { headers })).status;
    expect(await status()).toBe(200);
    await server.stop();
    await web.press('Sign out');
    await web.shows('You are signed out here');
    await server.startInPlace();
    await eventually(async () => expect(await status()).toBe(401));
    await web.signIn(server.apiToken);
  });
});
