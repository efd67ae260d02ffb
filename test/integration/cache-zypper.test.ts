import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../adapters/system/ports';
import { saved } from '../support/certificates';
import { describeWithLab, eventually } from '../support/conditions';
import { LocalCache } from '../support/local-cache';
import { Repository } from '../support/repositories';
import { outcomeOf, removeScratch, scratch, succeeded } from '../support/shell';

afterAll(removeScratch);

describeWithLab('zypper, with HAProxy before the parent', () => {
  const cache = LocalCache.forTests();
  const { parent } = cache;
  let balancer;
  let repository: Repository;

  beforeAll(async () => {
    repository = new Repository('rpm').add('hello', '1.0');
    const address = `127.0.0.1:${await freePort()}`;
    const config = `listen parent
      mode http
      bind ${address}
      cookie NODE insert
      server a ${new URL(cache.parentUrl).host} cookie a\n`;
    balancer = spawn('haproxy', ['-db', '-f', saved(config)], { stdio: 'ignore' });
    await cache.stop();
    cache.parentUrl = `http://${address}`;
    await cache.start();
    await eventually(async () => expect((await fetch(cache.parentUrl)).headers.has('set-cookie')).toBe(true));
  });
  afterAll(() => balancer.kill());

  const install = async (url: string) => {
    const root = scratch();
    for (const words of [
      ['addrepo', '-G', url, 'test'],
      ['install', 'hello'],
    ])
      succeeded(await outcomeOf(['zypper', '-n', '--root', root, ...words]));
    return readFileSync(join(root, 'opt/hello'), 'latin1').split('\n')[0];
  };

  test.each([
    ['an open repository', '/open', undefined],
    ['one with a login, which it sends only when challenged', '/paid', 'ann:secret'],
  ])('installs from %s, and again with the parent away', async (_, root, login) => {
    parent.putFolder(root, repository.folder);
    for (const [path, file] of parent.files) if (path.startsWith(root)) file.login = login;
    const url = `http://${login ? `${login}@` : ''}127.0.0.1:${cache.port}${root}`;
    expect(await install(url)).toBe('1.0');
    parent.outage = 503;
    expect(await install(url)).toBe('1.0');
  });
});
