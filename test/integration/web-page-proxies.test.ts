import { X509Certificate } from 'node:crypto';
import { unpackTarball } from '../../adapters/formats/archive';
import { Authority } from '../../adapters/pki/authority';
import { CLI } from '../../adapters/system/installation';
import { runProgram } from '../../adapters/system/programs';
import { SETTING_ENTRIES } from '../../model/proxies/setting-schemas';
import { isolatedEnvironment } from '../../scripts/src/local-server';
import { saved } from '../support/certificates';
import { describeWithLab, eventually } from '../support/conditions';
import { enginelessNode, imageOf } from '../support/engineless-node';
import { stopEverything, TestServer } from '../support/server';
import { outcomeOf, succeeded } from '../support/shell';
import { BareProxy } from '../support/site';
import { WebPage } from '../support/web-page';

const FQDN = 'proxy.shop1.example.com';
const NETWORK = 'Ports and network';

describeWithLab("the web page's proxies", () => {
  let server: TestServer, web: WebPage, page, node;

  const proxy = async (fqdn) => (await server.http('GET', `/proxies/${fqdn}`)).body;
  const file = (name, content) => ({
    name,
    mimeType: 'application/octet-stream',
    buffer: Buffer.from(content),
  });

  async function emptyForm() {
    await page.evaluate('sessionStorage.clear()');
    await web.open('add-proxy');
    await page.reload();
    await page.locator('h1:focus').waitFor();
  }

  beforeAll(async () => {
    server = await new TestServer({
      parent: { server: 'uyuni.example.com' },
      images: { proxy: imageOf('proxy') },
    }).start();
    [web, node] = await Promise.all([WebPage.signedInAt(server), enginelessNode(server, 'shop1')]);
    page = web.page;
  });
  afterEach(() => web.expectNoErrors());
  afterAll(async () => {
    await web?.close();
    await node?.switchOff();
    await stopEverything();
  });

  test('has a field for every setting that has a flag, and those of the chosen TLS alone', async () => {
    await emptyForm();
    const names = () => page.locator('form [name]').evaluateAll((all) => all.map((each) => each.name));
    const flagged = SETTING_ENTRIES.filter(([, { flag }]) => flag).map(([name]) => name);
    expect(await names()).toEqual(expect.arrayContaining([...flagged, 'subject.country']));
    expect(await names()).not.toContain('certificate');
    await web.fitsAPhone('add-proxy');
    await web.field('Use my own certificate').check();
    await web.shows('you replace it');
    expect((await names()).filter((name) => /^(subject|certificate|key|ca$|password)/.test(name))).toEqual([
      'certificate',
      'key',
      'ca',
      'password',
    ]);
  });

  test("puts each fault at its field, on the screen and in the form's words", async () => {
    await emptyForm();
    await web.submit();
    expect(await web.faultAt('FQDN')).toBe('This is required.');

    await web.unfold('Subject of the certificate');
    await web.fill({ FQDN: 'shop1', 'Other names': 'a.example.com, b', Country: 'Germany' });
    await web.unfold('Subject of the certificate');
    await web.submit();
    await web.shows('is not fully qualified');
    expect(await web.faultAt('FQDN')).toBe(
      '"shop1" is not fully qualified; add the domain, as in shop1.example.com.',
    );
    await web.fitsAPhone('faults');
    expect(await web.text('form')).not.toMatch(/cnames|subject\./);

    await web.fill({ FQDN });
    await web.submit();
    expect(await web.faultAt('Other names')).toMatch(/^"b" is not fully qualified/);
    await web.fill({ 'Other names': '' });
    await web.submit();
    expect(await web.faultAt('Country')).toMatch(/^"Germany" must be a code of two letters/);

    await web.unfold(NETWORK);
    await web.fill({ Country: '', 'HTTPS port': '80' });
    await web.submit();
    expect(await web.faultAt('HTTPS port')).toBe('Must differ from “HTTP port”, 80.');
    await web.fill({ 'HTTPS port': '', Node: 'nowhere' });
    await web.submit();
    expect(await web.faultAt('Node')).toBe(
      'There is no node named nowhere. Add it with Add node, or see Nodes.',
    );
  });

  test('refuses an empty file, names no flag, and takes a PFX whose password has spaces at its ends', async () => {
    const root = await Authority.create('Own CA');
    const { certificate, key } = await new Authority(root.certificate, root.key).issueServer([
      'own.example.com',
    ]);
    const pfx = saved('');
    await runProgram([
      'openssl',
      'pkcs12',
      '-export',
      '-in',
      saved(certificate),
      '-inkey',
      saved(key),
      '-passout',
      'pass: hush ',
      '-out',
      pfx,
    ]);
    await emptyForm();
    await web.fill({ FQDN: 'own.example.com' });
    await web.field('Use my own certificate').check();
    await web.field('Certificate').setInputFiles(file('empty.crt', ''));
    await web.submit();
    expect(await web.faultAt('Certificate')).toBe('empty.crt is empty.');

    await web.field('Certificate').setInputFiles(pfx);
    await web.submit();
    await web.shows('give its password with “Password of the key”.');
    await web.fill({ 'Password of the key': ' hush ' });
    await web.submit();
    await web.shows('Add it with “Intermediates and root”.');
    await web.field('Intermediates and root').setInputFiles(file('our root.crt', root.certificate));

    for (const choice of ['No TLS', 'Generate a certificate', 'Use my own certificate'])
      await web.field(choice).check();
    expect(await web.command()).toMatch(
      /^beachhead proxy add own.example.com --tls own --cert \S+ --ca 'our root.crt' --password-file FILE$/,
    );
    await web.fitsAPhone('own-certificate');
    await web.submit();
    await web.shows('Go to the proxy');
    expect((await server.certificateStatus('proxy', 'own.example.com')).issuer).toContain('Own CA');
  });

  test('adds one by the keyboard alone, and says what comes next', async () => {
    await emptyForm();
    await page.keyboard.press('Tab');
    await page.keyboard.type('bare\n');
    await web.faultAt('FQDN');
    await page.keyboard.type('.example.com\n');

    await web.shows('Make bare.example.com resolve to the host that runs it');
    expect(await web.field('Commands to run it').innerText()).toContain('tar -xzf bare.example.com.tar.gz');
    await web.fitsAPhone('next-steps');
    const tarball = await web.download('Download the tarball');
    expect([tarball.name, (await unpackTarball(tarball.content))[0].name]).toEqual([
      'bare.example.com.tar.gz',
      'config.yaml',
    ]);
    const ca = new X509Certificate((await web.download("Download the CA's certificate")).content);
    expect(ca.subject).toContain(
      (await server.certificateStatus('proxy', 'bare.example.com')).issuer.split(/[\n,]/)[0],
    );
    expect(String((await web.download('Download the script')).content)).toContain(
      'Points this machine at bare.example.com',
    );
    expect(await web.field('Steps').last().innerText()).toMatch(/Issue its certificate[^]*Record the result/);
    expect(await page.getByRole('link', { name: 'Temporal UI' }).getAttribute('href')).toContain(
      `${server.local.info.temporalUi}/namespaces/default/workflows/onboardProxy-`,
    );

    await web.open('add-proxy');
    expect(await web.field('FQDN').inputValue()).toBe('');
  });

  test('keeps what was typed across a reload, a new sign-in and a busy port, and stores no password', async () => {
    const typed = {
      FQDN,
      Node: 'shop1',
      'Other names': 'till.example.com',
      Labels: 'region=north, tier=test',
    };
    const httpProxy = 'http://ann:hush@squid.example.com:3128';
    const held = async () =>
      Promise.all([...Object.keys(typed), 'HTTP proxy'].map((label) => web.field(label).inputValue()));
    await emptyForm();
    await web.fill(typed);
    await page.reload();
    await web.unfold(NETWORK);
    await web.fill({ 'HTTP proxy': httpProxy });
    expect(await page.evaluate('JSON.stringify([sessionStorage, localStorage])')).not.toContain('hush');
    expect(await web.command()).toContain('--http-proxy http://ann:PASSWORD@squid.example.com:3128');

    await page.context().clearCookies();
    await web.shows('Your session has ended');
    await web.signIn(server.apiToken);
    expect(await held()).toEqual([...Object.values(typed), httpProxy]);

    node.host.busyPort = 443;
    await web.submit();
    await web.shows('Back to the form');
    expect(await web.text()).not.toContain('--https-port');
    await web.fitsAPhone('failed-operation');
    await web.follow('Back to the form');
    expect(await web.faultAt('HTTPS port')).toMatch(
      /Port 443 on shop1 is in use.*choose another with “HTTPS port”\.$/,
    );
    expect(await held()).toEqual([...Object.values(typed), httpProxy]);
    await web.fill({ 'HTTPS port': '8443' });
    await web.submit();
    await web.shows(`Make ${FQDN}, till.example.com resolve to shop1's address`);
  });

  test("shows a proxy's names, ports, HTTP proxy and expiry", async () => {
    await web.follow('Go to the proxy');
    await web.shows('Certificate expires');
    const settings = await web.card('Settings').innerText();
    for (const fact of [
      `${FQDN}, till.example.com`,
      '80 (HTTP), 8443 (HTTPS)',
      'squid.example.com:3128',
      'in 365 days',
    ])
      expect(settings).toContain(fact);
    expect(settings).not.toContain('hush');
  });

  test("reads a proxy's log from its node", async () => {
    node.host.log.push('GET /debian/Release');
    const [request] = await Promise.all([page.waitForRequest(/logs/), web.follow('Logs')]);
    await web.shows('GET /debian/Release');
    expect(request.url()).toContain(`/nodes/shop1/logs?proxy=${FQDN}`);
  });

  test('sends only what was changed, and its command does the same in a shell', async () => {
    await web.follow('Change');
    for (const group of [NETWORK, 'Cache and link', 'Subject of the certificate']) await web.unfold(group);
    await web.fill({
      Labels: 'region=south',
      'Other names': '',
      'HTTP proxy': '',
      Window: '22:00-05:00 Europe/Berlin',
      Organisation: `O'Neil's "$HOME" \`id\``,
    });
    await web.field('Firewall').selectOption('Off');
    const command = await web.command();
    const [request] = await Promise.all([
      page.waitForRequest((each) => each.method() === 'PATCH'),
      web.submit(),
    ]);
    await web.shows('It is changed.');
    const changes = {
      cnames: [],
      firewall: false,
      window: '22:00-05:00 Europe/Berlin',
      subject: { organisation: `O'Neil's "$HOME" \`id\`` },
    };
    expect(request.postDataJSON()).toEqual({
      ...changes,
      httpProxy: null,
      labels: { region: 'south', tier: null },
    });

    await server.execute('onboardProxy', {
      fqdn: 'twin.example.com',
      cnames: ['other.example.com'],
      labels: { tier: 'test' },
      httpProxy: 'http://squid.example.com:3128',
    });
    const script = `beachhead() { "${process.execPath}" "${CLI}" "$@"; }; ${command.replace(FQDN, 'twin.example.com')}`;
    succeeded(await outcomeOf(['sh', '-c', script], { env: isolatedEnvironment(server.data) }));
    for (const each of await Promise.all([FQDN, 'twin.example.com'].map(proxy))) {
      expect(each).toMatchObject(changes);
      expect([each.labels, each.httpProxy]).toEqual([{ region: 'south' }, undefined]);
    }
  });

  test('says that a form holds an earlier draft, and discards it', async () => {
    await web.open(`change-proxy/${FQDN}`);
    await web.fill({ Parent: 'elsewhere.example.com' });
    await page.reload();
    await web.press('Discard it');
    await page.reload();
    expect([await web.field('Parent').inputValue(), await web.command()]).toEqual([
      'https://uyuni.example.com',
      `beachhead proxy set ${FQDN}`,
    ]);
  });

  test('warms and purges a cache, and shows the results', async () => {
    const container = await BareProxy.enrol(await BareProxy.accessOf(server, 'bare.example.com'));
    const answer = async (result) => {
      for (;;) {
        const task = await container.poll();
        if (task.taskToken.length === 0) continue;
        const isProbe = task.activityType.name === 'answer';
        await container.complete(task, isProbe ? null : result);
        if (!isProbe) return;
      }
    };
    await web.open('proxy/bare.example.com');
    await web.press('Warm');
    await web.submit();
    expect(await web.faultAt('Repositories')).toMatch(/^Must name a repository/);
    await web.fill({ Repositories: '/debian/dists/trixie' });
    await web.field('Only state the bytes').check();
    expect(await web.command()).toBe(
      'beachhead proxy warm bare.example.com --repo /debian/dists/trixie --dry-run',
    );
    await web.submit();
    await answer({ files: 9, bytes: 2048, missingFiles: 1, missingBytes: 1024, fits: true, failures: [] });
    await web
      .card('Result')
      .getByRole('row', { name: /bare.example.com incomplete 9 2 KiB .*1 KiB/ })
      .waitFor();

    await web.follow('Go to the proxy');
    await web.press('Purge');
    await web.fill({ 'Type purge to confirm': 'purge' });
    await web.submit();
    await answer({ files: 7, bytes: 4096 });
    await web.card('Result').getByRole('row', { name: 'bare.example.com purged 7 4 KiB' }).waitFor();
  });

  test('labels a selection of nodes and proxies, and tells of each', async () => {
    await web.open('systems');
    for (const name of ['shop1', 'own.example.com']) await web.field(`Select ${name}`).check();
    await web.fitsAPhone('selection');
    await page.keyboard.press('Enter');
    await page.locator('button:focus', { hasText: 'Label' }).press('Enter');
    await web.fill({ Labels: 'wave=2' });
    expect(await web.command()).toBe(
      'beachhead node set shop1 --label wave=2\nbeachhead proxy set own.example.com --label wave=2',
    );
    await web.submit();
    await web.dialog.getByRole('row', { name: 'shop1 done' }).waitFor();
    await web.dialog.getByRole('row', { name: 'own.example.com Started' }).waitFor();
    await web.press('Close');
    await web.fill({ Search: 'wave=2' });
    await eventually(async () =>
      expect((await web.names()).sort()).toEqual(['own.example.com', FQDN, 'shop1']),
    );
  });

  test('removes one only once it is named, by the keyboard alone', async () => {
    await web.open('proxy/own.example.com');
    await page.getByRole('button', { name: 'Remove' }).focus();
    await page.keyboard.press('Enter');
    await web.shows('Remove own.example.com');
    await web.fitsAPhone('remove');
    await page.keyboard.type('own\n');
    expect(await web.faultAt('Type own.example.com to confirm')).toBe('Must be own.example.com, exactly.');
    await page.keyboard.press('Escape');
    await page.locator('button:focus', { hasText: 'Remove' }).waitFor();
    await web.dialog.waitFor({ state: 'detached' });
    expect((await proxy('own.example.com')).state).toBe('ready');

    await page.keyboard.press('Enter');
    await page.locator('dialog input:focus').waitFor();
    await page.keyboard.type('own.example.com\n');
    await web.shows('Result');
    expect((await proxy('own.example.com')).error.code).toBe('NotFound');
  });

  test('drops all that it showed of a proxy that someone else removes', async () => {
    await web.open('proxy/twin.example.com');
    await web.shows('Settings');
    await server.execute('removeProxy', { fqdn: 'twin.example.com' });
    await web.shows('There is no proxy named twin.example.com');
    expect([
      await web.text('h1 .state'),
      await page.locator('main :is(.good, button, .facts)').count(),
    ]).toEqual(['not found', 0]);
  });
});
