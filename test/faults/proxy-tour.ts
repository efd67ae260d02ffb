import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Authority } from '../../adapters/pki/authority';
import { LabCobbler } from '../support/cobbler';
import { hub, type Lab, n1, n2, sh } from '../support/lab';
import { failThenRenew } from '../support/renewals';
import { scratch, succeeded } from '../support/shell';
import { UyuniApi } from '../support/uyuni';
import { daemonOn } from '../support/wires';

export const FQDN = 'proxy.n1.lab.test';

function saved(content) {
  const path = join(scratch(), 'file');
  writeFileSync(path, content);
  return path;
}

/** n1 runs the proxies. n2 is joined over SSH, and runs Cobbler. */
export async function proxyTour(lab: Lab) {
  await Promise.all([lab.join(n1), joinOverSsh(lab)]);
  await Promise.all([onboard(lab), startCobbler(lab)]);
  await change(lab);
  await takeOver(lab);

  expect(await lab.execute('warmProxies', { fqdns: [FQDN], repos: ['/debian'] })).toMatchObject({
    ready: true,
  });
  expect((await lab.json('proxy', 'purge', FQDN)).proxies).toMatchObject([{ state: 'purged' }]);
  expect((await lab.json('cobbler', 'sync', '--url', `http://${n2.fqdn}`)).proxies).toMatchObject([
    { state: 'current' },
  ]);
  await lab.execute('catchUpBootFiles', { fqdn: FQDN });
  expect(await sh(n2, `curl -sS tftp://${FQDN}/pxelinux.cfg/default`)).toBe(
    await sh(n2, 'cat /srv/tftpboot/pxelinux.cfg/default'),
  );

  // These steps have too few attempts to meet all three faults at one time.
  for (let round = 0; round < 3; round++) {
    expect((await lab.json('proxy', 'show', FQDN)).status).toMatchObject({ online: true });
    expect(await lab.json('node', 'status', 'n1')).toMatchObject({ state: 'ready' });
    expect(succeeded(await lab.cli(['node', 'logs', 'n1']))).toContain('Working as n1');
    expect(await lab.cli(['proxy', 'add', 'clash.n1.lab.test', '--node', 'n1'])).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/port/i),
    });
  }
  await lab.serves(FQDN);
}

async function joinOverSsh(lab: Lab) {
  const folder = scratch();
  const login = await sh(
    n2,
    `set -e; cd ${folder}; for key in host client; do ssh-keygen -q -t ed25519 -N '' -f $key; done
    mkdir /run/sshd; usermod -p '*' root
    $(command -v sshd) -f /dev/null -h $PWD/host -o AuthorizedKeysFile=$PWD/client.pub -o StrictModes=no -o UsePAM=no
    cat client; echo ${n2.fqdn} $(cat host.pub)`,
  );
  succeeded(await lab.cli(['secret', 'set', 'ssh'], login));
  await lab.invite('n2', '--engine', `ssh://root@${n2.fqdn}`, '--engine-secret', 'ssh');
  await lab.json('node', 'wait', 'n2');
}

async function onboard(lab: Lab) {
  const hourAgo = Date.now() - 3_600_000;
  const window = [hourAgo, hourAgo + 4 * 3_600_000]
    .map((time) => new Date(time).toISOString().slice(11, 16))
    .join('-');
  await lab.json('proxy', 'add', FQDN, '--node', 'n1', '--tftp', '--window', `${window} UTC`);

  await sh(n1, 'docker stop beachhead-node');
  const { operation } = await lab.json('proxy', 'set', FQDN, '--max-cache', '900', '--no-wait');
  await lab.reaches(operation.id, { note: expect.stringMatching(/^waiting for n1/) });
  const queued = await lab.json('proxy', 'set', FQDN, '--cname', 'other.n1.lab.test', '--no-wait');
  await lab.reaches(queued.operation.id, { label: expect.stringContaining(`which holds proxy/${FQDN}`) });
  await failThenRenew(lab, n1, FQDN);
  await sh(n1, 'docker start beachhead-node');
  for (const { id } of [operation, queued.operation])
    expect(await lab.ended(id)).toMatchObject({ state: 'done' });
  await lab.serves('other.n1.lab.test');
}

async function change(lab: Lab) {
  await lab.json('proxy', 'show', FQDN);
  for (const name of [FQDN, 'n1', 'gateway'])
    for (const { state } of (await lab.json('cert', 'renew', name)).outcomes) expect(state).toBe('renewed');
  expect(await lab.execute('renewOne', { role: 'cluster', name: 'none', reason: 'asked' })).toMatchObject({
    state: 'failed',
  });

  const file = saved('nodes: [{ name: n1, labels: { region: north } }]\nproxies: [far.example.com]');
  expect((await lab.json('apply', '-f', file)).entries).toMatchObject([{ state: 'done' }, { state: 'done' }]);
  await lab.json('cert', 'revoke', 'far.example.com');
}

async function takeOver(lab: Lab) {
  const [fqdn, ca] = ['stock.n2.lab.test', await Authority.create('Uyuni')];
  const { certificate, key } = await new Authority(ca.certificate, ca.key).issueServer([fqdn]);
  const tarball = await new UyuniApi(hub.fqdn).containerConfig(
    fqdn,
    hub.fqdn,
    500,
    '',
    ca.certificate,
    [],
    certificate,
    key,
  );
  const elsewhere = ['--node', 'n2', '--http-port', '81', '--https-port', '444'];
  await lab.json('proxy', 'import', saved(tarball), ...elsewhere);
  await lab.json('proxy', 'remove', fqdn);
  await lab.json('proxy', 'add', 'own.n2.lab.test', '--tls', 'own', ...elsewhere);
  await lab.json('proxy', 'remove', 'own.n2.lab.test');
}

async function startCobbler(lab: Lab) {
  daemonOn(hub, ['socat', 'TCP-LISTEN:7481,fork,reuseaddr', 'TCP:127.0.0.1:7480']);
  await new LabCobbler(n2).start(`BEACHHEAD_URL=http://${hub.fqdn}:7481\nBEACHHEAD_TOKEN=${lab.apiToken}`);
  succeeded(await lab.cli(['secret', 'set', 'cobbler'], 'cobbler'));
}
