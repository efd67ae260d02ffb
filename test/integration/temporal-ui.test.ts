import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { freePort } from '../../adapters/system/ports';
import { endOf } from '../../adapters/system/programs';
import { launchBrowser, signInAt, startInTemporalUi } from '../support/browser';
import { describeWithLab, eventually } from '../support/conditions';
import { listenersOf } from '../support/embedded-temporal';
import { stopEverything, TestServer } from '../support/server';

const parent = { server: 'up.example.com' };
const WORKFLOWS = '/namespaces/default/workflows';

// Chromium comes with the lab's programs.
describeWithLab('the Temporal UI', () => {
  let server: TestServer, browser, page, ui: string, rotation: string;
  const errors = [];

  const newPage = async (options = {}) => {
    const made = await browser.newPage({ viewport: { width: 1500, height: 1200 }, ...options });
    made.setDefaultTimeout(90_000);
    made.on('console', (message) => /Content Security/.test(message.text()) && errors.push(message.text()));
    return made;
  };
  const api = (path = '') => `${ui}/api/v1${WORKFLOWS}${path}`;
  const START = { workflowType: { name: 'probe' }, taskQueue: { name: 'beachhead' } };
  /** As one of the UI's own scripts would. */
  const startFrom = (from, url: string) =>
    from.evaluate(
      async ([address, body]) => (await fetch(address, { method: 'POST', body })).status,
      [url, JSON.stringify(START)],
    );
  const exists = async (id: string) => (await server.http('GET', `/operations/${id}`)).status === 200;
  const trailOf = async (name: string) =>
    (await server.json('audit', '--limit', '1000')).filter(({ token }) => token === name).reverse();

  beforeAll(async () => {
    [server, browser] = await Promise.all([new TestServer({ parent }).start(), launchBrowser()]);
    ui = server.local.info.temporalUi;
    page = await newPage();
  });
  afterAll(async () => {
    await browser?.close();
    await stopEverything();
  });

  test('has nothing for a browser that has not signed in, or for an uploader', async () => {
    const { token } = await server.json('token', 'create', 'cobbler', '--role', 'uploader');
    const statusOf = async (url: string, options = {}) =>
      (await fetch(url, { redirect: 'manual', ...options })).status;
    const headers = { authorization: `Bearer ${token}` };
    expect([
      await statusOf(ui),
      await statusOf(api()),
      await statusOf(api('/anonymous'), { method: 'POST', body: JSON.stringify(START) }),
      await statusOf(ui, { headers }),
      await statusOf(api(), { headers }),
    ]).toEqual([302, 401, 401, 403, 403]);
  });

  test('starts a workflow, after a sign-in that a link to its usual port leads to', async () => {
    const { token } = await server.json('token', 'create', 'alice');
    // The server has another port for this if the usual one is taken.
    const own = await listenersOf(server.local.child.pid);
    const answers = await Promise.all(
      own.map((address) => fetch(`http://${address}/`, { redirect: 'manual' }).catch(() => undefined)),
    );
    const usual = answers.find((answer) => answer?.status === 302).url;
    await signInAt(page, new URL(`${WORKFLOWS}/start-workflow`, usual).href, token);
    await startInTemporalUi(page, 'from/the ui', 'onboardProxy', { fqdn: 'ui.example.com' });
    await eventually(async () =>
      expect(await server.operation('from/the ui')).toMatchObject({ state: 'done' }),
    );

    await page.goto(`${(await server.operation('from/the ui')).temporalUrl}/user-metadata`);
    await eventually(async () => {
      const texts = await Promise.all(page.frames().map((frame) => frame.locator('body').textContent()));
      expect(texts.slice(1).join()).toContain('Issue its certificate (done)');
    });
  });

  test('shows a read-only token the workflows and lets it change nothing', async () => {
    rotation = (await server.json('cert', 'rotate-ca', 'serving', '--no-wait')).operation.id;
    await server.reaches(rotation, { note: expect.stringContaining('operation approve') });
    const viewer = await newPage();
    const { token } = await server.json('token', 'create', 'viewer', '--read-only');
    await signInAt(viewer, `${(await server.operation(rotation)).temporalUrl}/user-metadata`, token);
    await eventually(async () => {
      const texts = await Promise.all(viewer.frames().map((frame) => frame.locator('body').textContent()));
      expect(texts.join()).toContain('operation approve');
    });
    expect(await viewer.getByRole('button', { name: 'Request Cancellation' }).isDisabled()).toBe(true);
    for (const path of ['/by-a-viewer', `/${rotation}/signal/approve`, `/${rotation}/terminate`])
      expect(await startFrom(viewer, api(path))).toBe(403);
    expect(await trailOf('viewer')).toMatchObject([
      { operation: 'by-a-viewer', status: 403 },
      { operation: rotation, status: 403 },
      { operation: rotation, status: 403 },
    ]);

    await server.json('token', 'revoke', 'viewer');
    await viewer.evaluate((url) => void fetch(url), api());
    await viewer.getByLabel('API token').waitFor();
    await viewer.close();
  });

  test('does nothing for a page on another port of the host, though the browser is signed in', async () => {
    let cookie = '';
    const neighbour = createServer(({ headers }, response) => {
      cookie = headers.cookie;
      response.writeHead(200, { 'content-type': 'text/html' }).end('<p>Another program');
    });
    await once(neighbour.listen(0, '127.0.0.1'), 'listening');
    try {
      await page.goto(`http://127.0.0.1:${neighbour.address().port}/`);
      const outcomes = await page.evaluate(
        ([list, start, body]) =>
          Promise.all(
            [
              fetch(list, { credentials: 'include' }),
              fetch(start, { method: 'POST', body, credentials: 'include', mode: 'no-cors' }),
              fetch(start, {
                method: 'POST',
                body,
                credentials: 'include',
                headers: { 'beachhead-page': '1' },
              }),
            ].map((sent) => sent.then((response) => response.text()).catch(() => '')),
          ),
        [api(), api('/by-a-neighbour'), JSON.stringify(START)],
      );
      expect(outcomes).toEqual(['', '', '']);

      expect(cookie).toContain('beachhead-session-');
      const headers = { cookie, 'beachhead-page': '1' };
      expect((await fetch(api(), { headers })).status).toBe(401);
      for (const path of ['/_app/..%2Fapi/v1', '/temporal/api/v1', '//api/v1', '/%61pi/v1', '/api%2Fv1'])
        expect(await (await fetch(ui + path + WORKFLOWS, { headers })).text()).not.toContain('onboardProxy');
      expect(await exists('by-a-neighbour')).toBe(false);
    } finally {
      neighbour.close().closeAllConnections();
    }
  });

  test('approves a workflow, and both changes are in the audit trail', async () => {
    await page.goto((await server.operation(rotation)).temporalUrl);
    await page.getByRole('button', { name: 'More Actions' }).click();
    await page.getByRole('menuitem', { name: 'Send a Signal' }).click();
    const dialog = page.getByRole('dialog');
    await dialog.getByTestId('signal-select-button').click();
    await dialog.getByRole('option', { name: 'approve' }).click();
    await dialog.getByTestId('confirm-modal-button').click();
    expect(await server.ended(rotation)).toMatchObject({ state: 'done' });
    expect(await trailOf('alice')).toMatchObject([
      { action: 'Use the Temporal UI', subject: 'onboardProxy', operation: 'from/the ui', status: 200 },
      { request: `POST /temporal/api/v1${WORKFLOWS}/${rotation}/signal/approve`, status: 200 },
    ]);
    expect(errors).toEqual([]);
  });

  test('of an outside Temporal is behind the sign-in too, and so is one on an API with TLS', async () => {
    const [port, uiPort] = [await freePort(), await freePort()];
    const outside = spawn(
      process.env.TEST_TEMPORAL,
      `server start-dev --ip 127.0.0.1 --port ${port} --ui-port ${uiPort} --ui-public-path /temporal`.split(
        ' ',
      ),
      { stdio: 'ignore' },
    );
    const other = new TestServer({
      temporal: { address: `127.0.0.1:${port}`, uiAddress: `127.0.0.1:${uiPort}` },
    });
    try {
      await eventually(async () =>
        expect((await fetch(`http://127.0.0.1:${uiPort}/api/v1/namespaces/default`)).ok).toBe(true),
      );
      await other.start('--listen', '0.0.0.0:0', '--advertise', '127.0.0.1:7443');
      const { temporalUi } = other.local.info;
      expect(temporalUi).toMatch(/^https:/);
      const secure = await newPage({ ignoreHTTPSErrors: true });
      await signInAt(secure, `${temporalUi}/`, other.apiToken);
      await secure.getByText('default').filter({ visible: true }).first().waitFor();
      const url = `${temporalUi}/api/v1${WORKFLOWS}/outside`;
      // This request has the cookie, as a form on another port's page would, and not the header.
      expect((await secure.request.post(url, { data: START })).status()).toBe(401);
      expect(await startFrom(secure, url)).toBe(200);
      expect((await other.json('audit'))[0]).toMatchObject({ operation: 'outside', status: 200 });
      await other.stop();
    } finally {
      outside.kill();
      await endOf(outside);
    }
  });
});
