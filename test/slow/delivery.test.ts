import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { ensureImages } from '../../adapters/engine/image-build';
import { ROOT } from '../../adapters/system/installation';
import { runProgram } from '../../adapters/system/programs';
import { SAMPLE_FILE } from '../../scripts/src/sample-parent';
import { helmProgram } from '../../scripts/src/tools';
import { describeWithLab, eventually } from '../support/conditions';
import { Lab, n1, paste, sh } from '../support/lab';
import { outcomeOf, scratch } from '../support/shell';

const FQDN = 'proxy.n1.lab.test';
const UNIT = join(ROOT, 'infra/beachhead-proxy.service');
const CHART = join(ROOT, 'infra/helm/beachhead-proxy');

describeWithLab('delivery from the tarball alone', () => {
  const lab = Lab.with(1);
  const folder = scratch();

  beforeAll(async () => {
    await lab.json('proxy', 'add', FQDN);
    await lab.json('proxy', 'config', FQDN, '-o', join(folder, 'proxy.tar.gz'));
    await runProgram(['tar', '-xzf', join(folder, 'proxy.tar.gz'), '-C', folder]);
  });

  test('the unit passes systemd-analyze verify', async () => {
    expect(await paste(n1, `systemd-analyze verify ${UNIT}`)).toEqual({ status: 0, stdout: '', stderr: '' });
  });

  test("the unit's own commands serve a package, report to the server, and keep the cache across a restart", async () => {
    const { tag, archive } = (await ensureImages()).proxy;
    // A lab host has no systemd and cannot raise its limits, so Podman is told that, and the lines run in a shell.
    await sh(
      n1,
      `mkdir -p /etc/beachhead/proxy /etc/containers && tar -xzf ${folder}/proxy.tar.gz -C /etc/beachhead/proxy
       printf '[storage]\\ndriver="overlay"\\ngraphroot="${n1.folder}/podman"\\nrunroot="/run/containers"\\n' >/etc/containers/storage.conf
       printf '[engine]\\ncgroup_manager="cgroupfs"\\nruntime="runc"\\nevents_logger="file"\\nlock_type="file"\\n' >/etc/containers/containers.conf
       podman load <${archive}`,
    );
    const unit = readFileSync(UNIT, 'utf8').replaceAll('\\\n', ' ');
    const options = `--ulimit nofile=4096 --ulimit nproc=4096 --cgroup-parent /${n1.namespace}`;
    const exec = (name: string) =>
      sh(
        n1,
        `IMAGE=${tag} PODMAN_OPTIONS='${options}'\n${new RegExp(`^Exec${name}=(.*)`, 'm').exec(unit)![1]}`,
      );
    const download = async () =>
      (await lab.curl(`https://${FQDN}/debian/${SAMPLE_FILE}`, '-fo', '/dev/null', '-D', '-')).stdout;

    for (const expected of [/x-cache-status: MISS/i, /x-cache-status: HIT/i]) {
      await exec('Start');
      await eventually(() => lab.serves(FQDN));
      expect(await download()).toMatch(expected);
      await eventually(async () =>
        expect((await lab.json('proxy', 'show', FQDN)).status).toMatchObject({ online: true }),
      );
      await exec('Stop');
      await exec('StopPost');
    }
  });

  test('the chart passes helm lint, and carries the files unchanged to one replica', async () => {
    const helm = await helmProgram();
    const files = ['config', 'httpd', 'ssh', 'beachhead'].flatMap((name) => [
      '--set-file',
      `global.${name}=${folder}/${name}.yaml`,
    ]);
    for (const values of [[], files])
      expect(await runProgram([helm, 'lint', '--strict', CHART, ...values])).toContain('0 chart(s) failed');
    expect((await outcomeOf([helm, 'template', CHART])).stderr).toContain(
      'add --set-file global.config=config.yaml',
    );

    const rendered = await runProgram([
      helm,
      'template',
      'shop',
      CHART,
      ...files,
      '--set',
      'cache.size=10Gi,tlsSecret=shop-tls',
    ]);
    const objects = Object.fromEntries(
      parseAllDocuments(rendered).map((each) => [each.get('kind'), each.toJS()]),
    );
    expect(Object.keys(objects).sort()).toEqual(['Deployment', 'PersistentVolumeClaim', 'Secret', 'Service']);
    for (const name of ['config.yaml', 'httpd.yaml', 'beachhead.yaml'])
      expect(atob(objects.Secret.data[name])).toBe(readFileSync(join(folder, name), 'utf8'));
    expect(objects.Deployment.spec).toMatchObject({ replicas: 1, strategy: { type: 'Recreate' } });
    expect(objects.Service.spec.ports.map(({ port }) => port)).toEqual([80, 443, 4505, 4506, 8022, 69]);
  });
});
