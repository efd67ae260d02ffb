import { join } from 'node:path';
import { Authority } from '../../adapters/pki/authority';
import { describeWithLab, eventually } from '../support/conditions';
import { inspect, Lab, n1 } from '../support/lab';
import { restoreLab } from '../support/lost-server';
import { scratch } from '../support/shell';

const [GENERATED, SUPPLIED] = ['proxy.n1.lab.test', 'own.n1.lab.test'];
const LIFETIME = 45_000;

describeWithLab('a backup whose certificates have expired', () => {
  const lab = Lab.with(1, { certificates: { proxyLifetime: `${LIFETIME / 1000}s`, every: '30d' } });
  const containerOf = async (fqdn: string) => {
    const { Id, State } = await inspect(n1, `beachhead-proxy-${fqdn}`);
    return [Id, State.StartedAt];
  };

  beforeAll(async () => {
    await lab.join(n1);
    await lab.json('proxy', 'add', GENERATED, '--node', 'n1');
    const ca = await Authority.create('Own CA');
    const own = await new Authority(ca.certificate, ca.key).issueServer([SUPPLIED], {}, LIFETIME);
    const allExpiredAt = Date.now() + LIFETIME + 1000;
    const form = { fqdn: SUPPLIED, node: 'n1', httpPort: 8080, httpsPort: 8443 };
    const { body } = await lab.http('POST', '/proxies', {
      ...form,
      certificate: own.certificate + ca.certificate,
      key: own.key,
    });
    expect(await lab.ended(body.operation.id)).toMatchObject({ state: 'done' });

    const backup = join(scratch(), 'backup');
    await lab.json('server', 'backup', backup, '--unencrypted');
    await lab.json('cert', 'renew', GENERATED, '--role', 'proxy');
    await restoreLab(lab, backup);
    await eventually(() => expect(Date.now()).toBeGreaterThan(allExpiredAt));
    await eventually(async () => expect(await lab.json('node', 'list')).toMatchObject([{ state: 'ready' }]));
  }, 600_000);

  test('`proxy set` issues a new one, which clients accept', async () => {
    const { status, stdout, stderr } = await lab.cli(['proxy', 'set', GENERATED]);
    expect([status, stderr]).toEqual([0, expect.stringContaining('✓ Issue its certificate\n')]);
    expect(stdout).not.toContain('Nothing to change');
    await lab.serves(GENERATED);
  });

  test('a change of label then says that it kept the certificate, the image and the container', async () => {
    const { stderr } = await lab.cli(['proxy', 'set', GENERATED, '--label', 'a=b']);
    expect(stderr).toMatch(/– Issue its certificate[^]*– Get the image[^]*– Start the container/);
  });

  test('a change that needs a new container says so', async () => {
    const { stdout } = await lab.cli(['proxy', 'set', GENERATED, '--max-cache', '1GB']);
    expect(stdout).toContain('Its container was replaced.');
  });

  test('one that the user supplied is named, and its container is left alone', async () => {
    const before = await containerOf(SUPPLIED);
    const { status, stderr } = await lab.cli(['proxy', 'set', SUPPLIED, '--max-cache', '1GB']);
    expect([status, stderr]).toEqual([
      1,
      expect.stringContaining(`that you supplied for ${SUPPLIED} expired`),
    ]);
    expect(stderr).not.toContain('Undo');
    expect(await containerOf(SUPPLIED)).toEqual(before);
  });
});
