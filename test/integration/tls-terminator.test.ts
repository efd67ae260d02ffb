import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { freePort } from '../../adapters/system/ports';
import { certificate, saved } from '../support/certificates';
import { describeWithLab, eventually } from '../support/conditions';
import { LocalCache } from '../support/local-cache';
import { install, Repository } from '../support/repositories';
import { outcomeOf, removeScratch, succeeded } from '../support/shell';

afterAll(removeScratch);

const CHANNELS = { apt: 'debs', dnf: 'rpms', zypper: 'rpms' };
const THIS_MACHINE = { command: (words: string[]) => words };

describeWithLab('a proxy with no certificate, behind HAProxy as its TLS terminator', () => {
  const cache = LocalCache.forTests();
  const { parent } = cache;
  let terminator, root, url: string;

  const curl = async (path: string, ...flags: string[]) =>
    succeeded(await outcomeOf(['curl', '-sS', '--cacert', root.crt, ...flags, url + path]));

  beforeAll(async () => {
    root = certificate('/CN=root');
    const own = certificate('/CN=proxy', { issuer: root, names: ['localhost'] });
    const port = await freePort();
    url = `https://localhost:${port}`;
    const config = `listen proxy
      mode http
      bind 127.0.0.1:${port} ssl crt ${saved(own.certificate + own.key)} alpn h2,http/1.1
      option forwardfor
      server proxy 127.0.0.1:${cache.port}\n`;
    terminator = spawn('haproxy', ['-db', '-f', saved(config)], { stdio: 'ignore' });
    parent.putFolder('/rhn/manager/download/rpms', new Repository('rpm').add('hello', '1.0').folder);
    parent.putFolder('/rhn/manager/download/debs', new Repository('deb').add('hello', '1.0').folder);
    await eventually(() => curl('/.beachhead/health'));
  });
  afterAll(() => terminator.kill());

  test.each(Object.entries(CHANNELS))(
    '%s installs with its token, and not without',
    async (client, channel) => {
      const installWith = (token: string) =>
        install(THIS_MACHINE, client, {
          url: `${url}/rhn/manager/download/${channel}`,
          ca: root.certificate,
          name: 'hello',
          token,
        });
      expect(succeeded(await installWith(parent.grant([channel])))).toBe('1.0\n');
      expect((await installWith(parent.grant(['another']))).status).not.toBe(0);
    },
  );

  test("logs the client's own address, and not one that the client claims", async () => {
    parent.put('/pub/a.rpm', 2000);
    await curl(
      '/pub/a.rpm',
      '-o',
      '/dev/null',
      '--interface',
      '127.0.0.7',
      '-H',
      'X-Forwarded-For: 10.9.9.9',
    );
    await eventually(() =>
      expect(readFileSync(cache.accessLog, 'utf8')).toMatch(/^127\.0\.0\.7 .*"\/pub\/a\.rpm"/m),
    );
  });

  test('keeps a client on HTTPS when its parent redirects', async () => {
    parent.put('/pub/moved/', '', { redirect: `${cache.parentUrl}/pub/new/` });
    parent.put('/pub/new/', 'here');
    expect(await curl('/pub/moved/', '--location', '--proto-redir', '=https')).toBe('here');
  });
});
