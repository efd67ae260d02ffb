import { randomBytes } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { localEngine } from '../../../adapters/engine/connect';
import { packTar } from '../../../adapters/formats/archive';
import { eventually } from '../../support/conditions';
import { imageArchive } from '../../support/image-archives';
import { inspect, n2, n3, n4, paste, sh, type Lab } from '../../support/lab';
import {
  configsOn,
  formSwarm,
  isHealthy,
  isLeaderlessLongEnough,
  isOneSwarm,
  losesLeader,
  swarmId,
  tillRuns,
  write,
} from '../../support/swarm';
import { addFirstProxy } from './onboarding';

export function dockerHost(lab: Lab, step) {
  step('with userns-remap is refused by name, before anything is downloaded', async () => {
    const restartWith = async (settings: string, expected: string) => {
      await sh(n3, `echo '${settings}' >/etc/docker/daemon.json; kill $(cat /run/dockerd.service)`);
      await eventually(async () =>
        expect(await sh(n3, 'docker info | grep -c userns || docker version >/dev/null')).toBe(expected),
      );
    };
    await restartWith('{ "userns-remap": "default" }', '1');
    expect(await paste(n3, (await lab.invite('n3')).joinCommand)).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/^beachhead: This Docker has userns-remap on/),
    });
    await restartWith('{}', '0');
  });

  step('joins, and runs a proxy behind ufw', async () => {
    await sh(n2, 'ufw allow 4505/tcp; ufw --force enable');
    await lab.join(n2);
    expect(await addFirstProxy(lab, n2)).toContain('n2: Opened 80/tcp, 443/tcp, 4506/tcp in ufw');
    // Docker 29.5.1 cannot copy into a container that has a mount under /var/run.
    expect(
      JSON.stringify((await inspect(n2, 'beachhead-node')).Mounts.map((each) => each.Destination)),
    ).not.toContain('/var/run');
    // The swarm's ports are the operator's to open.
    await sh(n2, 'ufw disable');
  });

  step('does not keep an image that it could not unpack', async () => {
    const cut = (await packTar([{ name: 'file', mode: 0o644, content: randomBytes(9000) }])).subarray(
      0,
      3000,
    );
    const archive = createReadStream(
      await imageArchive('proxy', 'cut', process.arch === 'x64' ? 'amd64' : 'arm64', [cut]),
    );
    const { images } = localEngine(n2.pathOf('/run/docker.sock'));
    await expect(images.load('localhost/beachhead-proxy:cut', archive)).rejects.toThrow('unpack');
    expect(await images.has('localhost/beachhead-proxy:cut')).toBe(false);
  });

  step('forms a swarm with two others', async () => {
    await Promise.all([lab.join(n3), lab.join(n4)]);
    await formSwarm(lab, 'shop', [n2, n3, n4], n2);
    await isOneSwarm([n2, n3, n4]);
  });

  step('recovers that swarm alone, and takes the others back', async () => {
    const id = await swarmId(n2);
    await Promise.all([n3.cut(), n4.cut()]);
    await losesLeader(n2);
    await isLeaderlessLongEnough(n2);
    expect(await lab.json('cluster', 'recover', 'shop', '--lost', 'n3,n4', '--yes')).toMatchObject({
      state: 'recovered',
      generation: 2,
    });
    await write(n2, 'after');
    expect([await swarmId(n2), ...(await configsOn(n2))]).toEqual([id, 'after', 'greeting']);
    await tillRuns(n2);

    await Promise.all([n3.heal(), n4.heal()]);
    await isHealthy(lab, 'shop');
    await isOneSwarm([n2, n3, n4]);
  });
}
