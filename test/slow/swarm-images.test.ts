import { createReadStream, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ensureImages } from '../../adapters/engine/image-build';
import { logIndexIn } from '../../adapters/formats/cluster-archive';
import { describeWithLab, eventually, thread } from '../support/conditions';
import { hub, inspect, Lab, n1, n2, sh } from '../support/lab';
import { scratch } from '../support/shell';
import {
  archivesOn,
  configsOn,
  configurationFile,
  isHealthy,
  isLeaderlessLongEnough,
  write,
} from '../support/swarm';

/** How release 1 named the image. An engine takes "localhost" for a registry on port 80 or 443 of its own host. */
const PULLABLE = 'localhost/beachhead-node:0.1.0';

describeWithLab("a swarm's worker image, where a registry answers on the hosts' port 80", () => {
  const [lab, step, folder] = [Lab.with(2), thread('a swarm'), scratch()];
  let built;

  const idOf = (host, image) => sh(host, `docker image inspect -f {{.Id}} ${image}`);
  const pullsOn = (host) =>
    readFileSync(join(folder, `${host.name}.log`), 'utf8').match(/"GET \/v2\/beachhead-node\/\S+/g) ?? [];
  const serviceImage = () =>
    sh(n1, 'docker service inspect -f {{.Spec.TaskTemplate.ContainerSpec.Image}} beachhead-node');
  const keeperOn = (host) =>
    eventually(async () => inspect(host, await sh(host, 'docker ps -q -f name=beachhead-node\\\\.')));

  /** The registry has another image under the worker's name, as a proxy's parent might. */
  async function startRegistry(host) {
    const settings = `version: 0.1\nstorage: {filesystem: {rootdirectory: ${folder}}}\nhttp: {addr: "127.0.0.1:80"}\n`;
    writeFileSync(join(folder, 'registry.yml'), settings);
    await sh(host, `setsid -f docker-registry serve ${folder}/registry.yml >${folder}/${host.name}.log 2>&1`);
    await eventually(() => sh(host, 'curl -sSf http://localhost/v2/'));
  }

  step('is not pulled when it has a name that the registry answers for', async () => {
    built = (await ensureImages()).node;
    await Promise.all([n1, n2].map(startRegistry));
    await sh(
      n1,
      `set -e; tar -c -C /etc hostname | docker import - ${PULLABLE}; docker push ${PULLABLE}; docker rmi ${PULLABLE}`,
    );
    await sh(
      hub,
      `set -e; docker load -i ${built.archive}; docker tag ${built.tag} ${PULLABLE}
      docker save ${PULLABLE} >${folder}/image.tar; beachhead image push ${folder}/image.tar`,
    );
    await lab.createCluster(
      'shop',
      'swarm',
      'n1',
      configurationFile({ recoverAfter: '3s', backup: { every: 0 } }),
    );
    await lab.join(n1, 'n1', '--cluster', 'shop');

    const id = await idOf(hub, PULLABLE);
    await eventually(async () =>
      expect(await sh(n1, 'docker service ps --format {{.CurrentState}} beachhead-node')).toMatch(
        /Running|Failed|Rejected/,
      ),
    );
    expect([pullsOn(n1), await idOf(n1, PULLABLE)]).toEqual([[], id]);
    expect((await keeperOn(n1)).Image).toBe(id);
  });

  step('is named by its id in a service that release 1 left, as soon as a newer worker starts', async () => {
    // No task may start under that name here, or it would be the registry's image that the host has.
    await sh(
      n1,
      `set -e; docker node update --availability pause n1
      docker service update -d --no-resolve-image --image ${PULLABLE} --label-add io.beachhead.source=${PULLABLE} beachhead-node`,
    );
    expect(await serviceImage()).toBe(PULLABLE);
    await sh(n1, 'docker restart beachhead-node');
    await eventually(async () => expect(await serviceImage()).toBe(await idOf(hub, PULLABLE)));
    await sh(n1, 'docker node update --availability active n1');
  });

  step('is not pulled under the name that it is built with, by a host that joins the swarm', async () => {
    await lab.json('image', 'push', built.archive);
    // Swarm pauses the service's update at a node that lacks the new name.
    await Promise.all([
      sh(n1, `docker tag ${PULLABLE} ${built.tag}`),
      sh(n2, `docker load -i ${built.archive}`),
    ]);
    await sh(n2, (await sh(n1, 'docker swarm join-token worker')).split('\n').at(-1));
    await eventually(() => lab.json('node', 'status', 'n2'));
    expect(await lab.json('node', 'wait', 'n2')).toMatchObject({ state: 'ready' });
    await isHealthy(lab, 'shop');

    expect(await serviceImage()).toBe(built.tag);
    await eventually(async () => expect((await keeperOn(n2)).Config.Image).toBe(built.tag));
    expect([pullsOn(n1), pullsOn(n2)]).toEqual([[], []]);
  });

  step('is not pulled by the tasks that a recovery starts again', async () => {
    await lab.json('cluster', 'promote', 'shop', 'n2');
    await n2.cut();
    await isLeaderlessLongEnough(n1);
    expect(await lab.json('cluster', 'recover', 'shop', '--lost', 'n2', '--yes')).toMatchObject({
      generation: 2,
      warnings: [expect.stringMatching(/^Still away: n2/)],
    });

    // Release 1 recorded no index, so for its backups the server must read the same one out of the archive.
    const [name] = /\S+-g1-recovery-\S+/.exec(await archivesOn(n1));
    await sh(n1, `docker cp beachhead-node:/var/lib/beachhead/cluster/archives/${name} ${folder}/`);
    const backups = await lab.json('cluster', 'backups', 'shop');
    expect(backups).toMatchObject([{ occasion: 'recovery', node: 'n1', index: expect.any(Number) }]);
    expect(await logIndexIn(createReadStream(join(folder, name)))).toBe(backups[0].index);

    await n2.heal();
    await isHealthy(lab, 'shop');
    await lab.json('cluster', 'demote', 'shop', 'n2');
    await keeperOn(n1);
    expect([pullsOn(n1), pullsOn(n2)]).toEqual([[], []]);
  });

  step('comes back with the swarm from its latest backup', async () => {
    const first = await lab.json('cluster', 'backup', 'shop');
    await write(n1, 'greeting');
    const second = await lab.json('cluster', 'backup', 'shop');
    expect(second.index).toBeGreaterThan(first.index);

    await n1.wipe();
    const { joinCommand, operation } = await lab.invite('n1', '--replace');
    await sh(n1, joinCommand);
    await lab.reaches(operation.id, { label: expect.stringMatching(/^Wait, because no manager/) });
    expect(await lab.json('cluster', 'recover', 'shop', '--from-backup', 'latest', '--yes')).toMatchObject({
      plan: { backup: second.id },
      warnings: [],
    });
    expect(await configsOn(n1)).toEqual(['greeting']);
    expect((await keeperOn(n1)).Config.Image).toBe(built.tag);
  });
});
