import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { proxyView } from '../../model/views';
import { PROXY_SETTINGS, proxyHost } from '../support/proxy-host';
import { stopEverything, TestServer } from '../support/server';
import type { WorkingNode } from '../support/working-node';

describe('a node with 200 proxies', () => {
  let server: TestServer, host: WorkingNode;
  const recordOf = (fqdn: string) => join(server.data, 'store/proxies', fqdn);

  beforeAll(async () => {
    server = await new TestServer(PROXY_SETTINGS).start();
    host = await proxyHost(server, 'full');
    await server.json('proxy', 'add', 'p0.example.com', '--node', 'full');
    await server.json('proxy', 'add', 'elsewhere.example.com');
    // Copies of a record, since 199 more onboardings would take minutes.
    const record = JSON.parse(server.file('store/proxies/p0.example.com'));
    for (let number = 1; number < 200; number++) {
      const fqdn = `p${number}.example.com`;
      writeFileSync(recordOf(fqdn), JSON.stringify({ ...record, fqdn }));
      host.running.set(fqdn, record.current);
    }
  });
  afterAll(async () => {
    await host.switchOff();
    await stopEverything();
  });

  test('is refused one more, new or moved, and nothing changes', async () => {
    const records = async () => (await server.json('proxy', 'list')).map((each) => proxyView.parse(each));
    const before = await records();
    for (const [verb, fqdn] of [
      ['add', 'one-more.example.com'],
      ['set', 'elsewhere.example.com'],
    ])
      expect((await server.cli(['proxy', verb, fqdn, '--node', 'full'])).stderr).toMatch(
        /full has 200 proxies, which is the limit\. Choose another node/,
      );
    expect(await records()).toEqual(before);
  });

  test('still checks in with more, as release 1 may have given it', async () => {
    host.running.set('p200.example.com', { incarnation: 'aaaaaaaa' });
    expect(await host.checkIn()).toEqual([]);
  });

  test('has room again when one is gone', async () => {
    rmSync(recordOf('p1.example.com'));
    expect(await server.json('proxy', 'add', 'one-more.example.com', '--node', 'full')).toMatchObject({
      state: 'ready',
    });
  });
});
