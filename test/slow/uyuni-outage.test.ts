import { certificate } from '../support/certificates';
import { eventually } from '../support/conditions';
import { StandInParent } from '../support/parent';
import { stopEverything, TestServer } from '../support/server';
import { succeeded } from '../support/shell';
import { pythonCall } from '../support/uyuni-clients';

const NAME = 'shop.example.com';
const uyuni = new StandInParent('localhost');

afterAll(async () => {
  uyuni.close();
  await stopEverything();
});

test("calls of Uyuni's API that cannot finish are cancelled with their cause, and change nothing", async () => {
  const root = certificate('/CN=Uyuni CA');
  const tls = certificate('/CN=uyuni', { issuer: root, names: ['localhost'] });
  const { port } = (await uyuni.listen({ port: 0, host: '127.0.0.1' }, tls)).address();
  const server = await new TestServer().start();
  succeeded(await server.cli(['secret', 'set', 'uyuni'], uyuni.api.login.password));
  const login = ['--user', 'admin', '--password-secret', 'uyuni', '--ca', root.crt];
  await server.json('uyuni', 'connect', `localhost:${port}`, ...login);

  const rpc = (method: string, ...words: unknown[]) =>
    pythonCall(`${server.apiUrl}/rpc/api`, '', method, ...words);
  const { result: session } = await rpc('auth.login', 'admin', server.apiToken);
  const configure = () => {
    const { certificate: pem, key } = certificate('/CN=shop', { issuer: root, names: [NAME] });
    return rpc(
      'proxy.container_config',
      session,
      NAME,
      8022,
      'localhost',
      100,
      '',
      root.certificate,
      [],
      pem,
      key,
    );
  };
  const records = () => server.recordFiles().filter((file) => !file.includes('/store/revocation'));

  const before = records();
  uyuni.outage = 503;
  const first = configure();
  await eventually(async () =>
    expect((await server.http('GET', `/proxies/${NAME}`)).body.state).toBe('onboarding'),
  );
  const behindItsLock = configure();
  expect((await first).fault).toMatch(
    /was cancelled .*Get its system id from Uyuni.*503.*Nothing has changed/,
  );
  expect(await behindItsLock).toEqual({ fault: expect.any(String) });
  expect(records()).toEqual(before);

  uyuni.outage = undefined;
  expect(await configure()).toEqual({ result: expect.any(Buffer) });
});
