import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ensureImages } from '../../adapters/engine/image-build';
import { certificate, saved } from '../support/certificates';
import { describeWithLab, eventually } from '../support/conditions';
import { Lab, n1, n2, paste, sh } from '../support/lab';
import { StandInParent } from '../support/parent';
import { scratch } from '../support/shell';
import { LabClient, socketOn } from '../support/wires';

const FQDN = 'proxy.n1.lab.test';
const MiB = 1024 * 1024;
const DISK = 100 * MiB;

describeWithLab('a container with the default cache size, on a small disk', () => {
  Lab.with(2);
  const parent = new StandInParent('uyuni.n2.lab.test');
  const disk = scratch();
  let client: LabClient;

  const free = async () => Number(await sh(n1, `df -B1 --output=avail ${disk} | tail -1`));

  beforeAll(async () => {
    const root = certificate('/CN=Uyuni CA');
    await parent.listen(
      await socketOn(n2, 443),
      certificate('/CN=uyuni', { issuer: root, names: [parent.hostname] }),
    );
    const own = certificate('/CN=proxy', { issuer: root, names: [FQDN] });
    const tarball = await parent.api.containerConfig(
      FQDN,
      parent.hostname,
      102400,
      '',
      root.certificate,
      [],
      own.certificate,
      own.key,
    );
    const config = scratch();
    writeFileSync(join(config, 'beachhead.yaml'), 'format: 1\nallow_paths: [/]\n');
    const { tag, archive } = (await ensureImages()).proxy;
    await sh(
      n1,
      `set -e; tar -xpzf ${saved(tarball)} -C ${config}; docker load -i ${archive}
       mount -t tmpfs -o size=${DISK} disk ${disk}; mkdir ${disk}/cache
       docker run -d --network host -v ${config}:/etc/uyuni:ro -v ${disk}/cache:/var/cache/beachhead ${tag}`,
    );
    client = await LabClient.on(n2, FQDN, root.certificate);
    await eventually(async () => expect((await client.get('/.beachhead/health')).text).toBe('ok\n'));
  });
  afterAll(() => parent.close());

  test("its parent never hears of a request for one of our images, not even from the host's engine", async () => {
    const paths = [
      '/v2/beachhead-node/manifests/1',
      '//v2/./Beachhead%2dproxy/blobs/sha256:00?ns=localhost',
      '/x/../v2/library/beachhead-node/tags/list',
    ];
    for (const path of paths) {
      parent.put(path, 'not ours');
      for (const method of ['GET', 'HEAD', 'POST'])
        expect((await client.get(path, {}, method)).status).toBe(404);
    }
    const pull = await paste(n1, 'docker pull localhost/beachhead-node:1');
    expect(parent.asked('eachhead')).toEqual([]);
    expect(pull.stderr).toContain("Beachhead's own images");

    parent.put('/v2/shop/manifests/1', 'theirs');
    expect((await client.get('/v2/shop/manifests/1')).text).toBe('theirs');
  });

  test('the cache leaves a fifth of the disk free, and gives way when others grow', async () => {
    for (let index = 0; index < 20; index++) {
      parent.put(`/${index}.rpm`, 6 * MiB);
      await client.get(`/${index}.rpm`);
    }
    expect(await free()).toBeGreaterThanOrEqual(DISK / 5);
    expect(await free()).toBeLessThan(DISK / 5 + 7 * MiB);

    // No request comes meanwhile.
    for (const name of ['a', 'b', 'c', 'd']) {
      await sh(n1, `head -c ${15 * MiB} /dev/zero >${disk}/${name}`);
      await eventually(async () => expect(await free()).toBeGreaterThanOrEqual(DISK / 5));
    }
    expect((await client.get('/19.rpm')).cache).toBe('HIT');
  });

  test('with no room left it passes files through, and caches again when there is some', async () => {
    await sh(n1, `head -c ${19 * MiB} /dev/zero >${disk}/e`);
    await eventually(async () => expect(await free()).toBeGreaterThanOrEqual(DISK / 5));
    await sh(n1, `head -c ${5 * MiB} /dev/zero >${disk}/f`);
    const content = parent.put('/late.rpm', MiB);
    expect(await client.get('/late.rpm')).toMatchObject({ cache: 'BYPASS', body: content });

    await sh(n1, `rm ${disk}/?`);
    expect((await client.get('/late.rpm')).cache).toBe('MISS');
    await eventually(async () => expect((await client.get('/late.rpm')).cache).toBe('HIT'));
  });
});
